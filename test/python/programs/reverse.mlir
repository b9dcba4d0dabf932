// Reverses each row through a 64 KiB buffer, which needs dynamic shared memory.
func.func @reverse(%a: memref<2x16384xf32>) {
  %last = arith.constant 16383 : index
  scf.forall (%row) in (2) {
    %tile = memref.alloc() : memref<16384xf32>
    scf.forall (%i) in (16384) {
      %value = memref.load %a[%row, %i] : memref<2x16384xf32>
      memref.store %value, %tile[%i] : memref<16384xf32>
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (16384) {
      %mirror = arith.subi %last, %i : index
      %value = memref.load %tile[%mirror] : memref<16384xf32>
      memref.store %value, %a[%row, %i] : memref<2x16384xf32>
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}
