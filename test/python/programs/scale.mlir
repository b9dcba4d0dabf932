// Dynamic sizes, a dynamic stride, a scalar, and arguments that must not overlap.
!rows = memref<?x?xf32, strided<[?, 1]>>

func.func @scale(%factor: f32, %in: !rows {llvm.noalias}, %out: memref<?x?xf32> {llvm.noalias}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = memref.dim %in, %c0 : !rows
  %cols = memref.dim %in, %c1 : !rows
  scf.forall (%i) in (%rows) {
    scf.forall (%j) in (%cols) {
      %value = memref.load %in[%i, %j] : !rows
      %scaled = arith.mulf %value, %factor : f32
      memref.store %scaled, %out[%i, %j] : memref<?x?xf32>
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}
