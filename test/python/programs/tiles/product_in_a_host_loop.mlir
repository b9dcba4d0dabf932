// A parallel loop of the host is none of the tile program.
// inputs: 16x16xf32 16x16xf32 2x16x16xf32
func.func @main(%a: memref<16x16xf32>, %x: memref<16x16xf32>, %c: memref<2x16x16xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  scf.parallel (%p) = (%c0) to (%c2) step (%c1) {
    scf.forall (%b) in (1) {
      %s = memref.subview %c[%p,0,0][1,16,16][1,1,1] : memref<2x16x16xf32> to memref<16x16xf32, strided<[16, 1], offset: ?>>
      linalg.matmul ins(%a, %x : memref<16x16xf32>, memref<16x16xf32>) outs(%s : memref<16x16xf32, strided<[16, 1], offset: ?>>)
    } {mapping = [#gpu.block<x>]}
  }
  return
}
