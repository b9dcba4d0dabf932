// A transposed store under a condition, which each thread takes element by element.
// inputs: 64x16xf16 16x64xf16 40x64xf32
func.func @main(%a: memref<64x16xf16>, %b: memref<16x64xf16>, %c: memref<40x64xf32>) {
  %z = arith.constant 0.0 : f32
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c40 = arith.constant 40 : index
  %c64 = arith.constant 64 : index
  scf.forall (%blk) in (1) {
    %s = memref.alloc() : memref<64x64xf32>
    linalg.fill ins(%z : f32) outs(%s : memref<64x64xf32>)
    linalg.matmul ins(%a, %b : memref<64x16xf16>, memref<16x64xf16>) outs(%s : memref<64x64xf32>)
    scf.parallel (%i, %j) = (%c0, %c0) to (%c64, %c64) step (%c1, %c1) {
      %v = memref.load %s[%i, %j] : memref<64x64xf32>
      %in = arith.cmpi slt, %j, %c40 : index
      scf.if %in {
        memref.store %v, %c[%j, %i] : memref<40x64xf32>
      }
    }
  } {mapping = [#gpu.block<x>]}
  return
}
