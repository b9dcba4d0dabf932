// Returns a new buffer, and a scalar that the host reads from it after the kernel.
func.func @squares(%count: index) -> (memref<?xi64>, i64) {
  %c1 = arith.constant 1 : index
  %out = memref.alloc(%count) : memref<?xi64>
  scf.forall (%i) in (%count) {
    %value = arith.index_cast %i : index to i64
    %square = arith.muli %value, %value : i64
    memref.store %square, %out[%i] : memref<?xi64>
  } {mapping = [#heddle.global<x>]}
  %end = arith.subi %count, %c1 : index
  %last = memref.load %out[%end] : memref<?xi64>
  return %out, %last : memref<?xi64>, i64
}
