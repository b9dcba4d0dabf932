// inputs: 3x33x20xf32 3x20x45xf32 3x33x45xf32
func.func @batch_matmul(%a: tensor<?x?x?xf32>, %b: tensor<?x?x?xf32>, %c: tensor<?x?x?xf32>) -> tensor<?x?x?xf32> {
  %r = linalg.batch_matmul ins(%a, %b : tensor<?x?x?xf32>, tensor<?x?x?xf32>) outs(%c : tensor<?x?x?xf32>) -> tensor<?x?x?xf32>
  return %r : tensor<?x?x?xf32>
}

// -----
// inputs: 19x131xf32 70x19xf32 131x70xf32
// inputs: 32x128xf32 128x32xf32 128x128xf32
func.func @transposed_operands(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %c: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %r = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

// -----
// inputs: 40x36xi8 36x68xi8 68xi32 40x68xi32
#all = affine_map<(i, j) -> (i, j)>
func.func @widening_matmul_with_bias(%a: tensor<?x?xi8>, %b: tensor<?x?xi8>, %bias: tensor<?xi32>, %out: tensor<?x?xi32>) -> tensor<?x?xi32> {
  %zero = arith.constant 0 : i32
  %start = linalg.fill ins(%zero : i32) outs(%out : tensor<?x?xi32>) -> tensor<?x?xi32>
  %c = linalg.matmul ins(%a, %b : tensor<?x?xi8>, tensor<?x?xi8>) outs(%start : tensor<?x?xi32>) -> tensor<?x?xi32>
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (j)>, #all], iterator_types = ["parallel", "parallel"]}
      ins(%bias : tensor<?xi32>) outs(%c : tensor<?x?xi32>) {
  ^bb0(%shift: i32, %v: i32):
    %sum = arith.addi %v, %shift : i32
    linalg.yield %sum : i32
  } -> tensor<?x?xi32>
  return %r : tensor<?x?xi32>
}

// -----
// Zeros that pad a ragged tile would win the minimum.
// inputs: 37x21xi32 21x66xi32 37x66xi32
func.func @shortest_paths(%a: tensor<?x?xi32>, %b: tensor<?x?xi32>, %c: tensor<?x?xi32>) -> tensor<?x?xi32> {
  %r = linalg.generic {indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
                       iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b : tensor<?x?xi32>, tensor<?x?xi32>) outs(%c : tensor<?x?xi32>) {
  ^bb0(%x: i32, %y: i32, %best: i32):
    %length = arith.addi %x, %y : i32
    %next = arith.minui %best, %length : i32
    linalg.yield %next : i32
  } -> tensor<?x?xi32>
  return %r : tensor<?x?xi32>
}

// -----
// inputs: 301xf32 301x70xf32 70xf32
func.func @vecmat(%x: memref<?xf32>, %a: memref<?x?xf32>, %y: memref<?xf32>) {
  linalg.vecmat ins(%x, %a : memref<?xf32>, memref<?x?xf32>) outs(%y : memref<?xf32>)
  return
}

// -----
// inputs: 2x13x11x5xf32 3x3x5x12xf32 2x6x5x12xf32
func.func @convolution(%image: tensor<?x?x?x?xf32>, %filter: tensor<?x?x?x?xf32>, %out: tensor<?x?x?x?xf32>) -> tensor<?x?x?x?xf32> {
  %r = linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
      ins(%image, %filter : tensor<?x?x?x?xf32>, tensor<?x?x?x?xf32>) outs(%out : tensor<?x?x?x?xf32>) -> tensor<?x?x?x?xf32>
  return %r : tensor<?x?x?x?xf32>
}

// -----
// inputs: 1028xf32 5xf32 1024xf32
func.func @sliding_window(%signal: memref<?xf32>, %taps: memref<?xf32>, %out: memref<?xf32>) {
  linalg.conv_1d ins(%signal, %taps : memref<?xf32>, memref<?xf32>) outs(%out : memref<?xf32>)
  return
}
