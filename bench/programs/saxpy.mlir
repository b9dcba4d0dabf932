func.func @main(%alpha: f32, %x: memref<?xf32>, %y: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %y, %c0 : memref<?xf32>
  scf.forall (%i) in (%n) {
    %a = memref.load %x[%i] : memref<?xf32>
    %b = memref.load %y[%i] : memref<?xf32>
    %r = math.fma %alpha, %a, %b : f32
    memref.store %r, %y[%i] : memref<?xf32>
  } {mapping = [#heddle.global<x>]}
  return
}
