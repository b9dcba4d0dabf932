// y = alpha * x + y.
func.func @saxpy(%alpha: f32, %x: memref<?xf32> {llvm.noalias}, %y: memref<?xf32> {llvm.noalias}) {
  linalg.map ins(%x : memref<?xf32>) outs(%y : memref<?xf32>) (%a: f32, %b: f32) {
    %sum = math.fma %alpha, %a, %b : f32
    linalg.yield %sum : f32
  }
  return
}
