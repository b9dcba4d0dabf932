// Blocks whose loop has no trips must not write back the sums.
// inputs: 16x16xf32 16x16xf32 16x16xf32
func.func @main(%a: memref<16x16xf32>, %x: memref<16x16xf32>, %c: memref<16x16xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  scf.forall (%b) in (4) {
    %first = arith.cmpi eq, %b, %c0 : index
    %n = arith.select %first, %c2, %c0 : index
    scf.for %k = %c0 to %n step %c1 {
      linalg.matmul ins(%a, %x : memref<16x16xf32>, memref<16x16xf32>) outs(%c : memref<16x16xf32>)
    }
  } {mapping = [#gpu.block<x>]}
  return
}
