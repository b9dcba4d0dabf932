func.func @slabs(%a: memref<?x64xf16>, %b: memref<64x128xf16>, %c: memref<?x128xf32>) {
  linalg.matmul {heddle.config = #heddle.config<tile = [64, 128, 64]>}
      ins(%a, %b : memref<?x64xf16>, memref<64x128xf16>) outs(%c : memref<?x128xf32>)
  return
}
