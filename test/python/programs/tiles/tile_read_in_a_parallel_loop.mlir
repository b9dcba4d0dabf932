// A buffer that an op inside a parallel loop uses is no tile.
// inputs: 32x32xf32 32x32xf32 32x32xf32
func.func @main(%a: memref<32x32xf32>, %x: memref<32x32xf32>, %c: memref<32x32xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %z = arith.constant 0.0 : f32
  scf.forall (%b) in (1) {
    %t = memref.alloc() : memref<32xf32>
    linalg.fill ins(%z : f32) outs(%t : memref<32xf32>)
    linalg.reduce {arith.addf} ins(%x : memref<32x32xf32>) outs(%t : memref<32xf32>) dimensions=[1]
    scf.parallel (%i) = (%c0) to (%c32) step (%c1) { %q = memref.subview %c[%i,0][1,32][1,1] : memref<32x32xf32> to memref<32xf32, strided<[1], offset: ?>>
      linalg.copy ins(%t : memref<32xf32>) outs(%q : memref<32xf32, strided<[1], offset: ?>>) }
  } {mapping = [#gpu.block<x>]}
  return
}
