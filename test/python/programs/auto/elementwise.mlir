// inputs: 3x5x7x36xf32 5xf32 3x36xf32 3x5x7x36xf32
#all = affine_map<(n, c, h, w) -> (n, c, h, w)>
func.func @broadcasts_in_4d(%x: tensor<?x?x?x?xf32>, %scale: tensor<?xf32>, %shift: tensor<?x?xf32>, %out: tensor<?x?x?x?xf32>) -> tensor<?x?x?x?xf32> {
  %r = linalg.generic {indexing_maps = [#all, affine_map<(n, c, h, w) -> (c)>, affine_map<(n, c, h, w) -> (n, w)>, #all],
                       iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
      ins(%x, %scale, %shift : tensor<?x?x?x?xf32>, tensor<?xf32>, tensor<?x?xf32>) outs(%out : tensor<?x?x?x?xf32>) {
  ^bb0(%v: f32, %a: f32, %b: f32, %unused: f32):
    %y = math.fma %v, %a, %b : f32
    linalg.yield %y : f32
  } -> tensor<?x?x?x?xf32>
  return %r : tensor<?x?x?x?xf32>
}

// -----
// inputs: 35x3x68xf32 68x35x3xf32
// inputs: 64x64x32xf32 32x64x64xf32
func.func @rotation_of_3d(%x: tensor<?x?x?xf32>, %out: tensor<?x?x?xf32>) -> tensor<?x?x?xf32> {
  %r = linalg.transpose ins(%x : tensor<?x?x?xf32>) outs(%out : tensor<?x?x?xf32>) permutation = [2, 0, 1]
  return %r : tensor<?x?x?xf32>
}

// -----
// inputs: 67x67xf32 67x67xf32
func.func @sum_with_own_transpose(%x: tensor<?x?xf32>, %out: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %t = linalg.transpose ins(%x : tensor<?x?xf32>) outs(%out : tensor<?x?xf32>) permutation = [1, 0]
  %r = linalg.add ins(%x, %t : tensor<?x?xf32>, tensor<?x?xf32>) outs(%x : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

// -----
// inputs: 37x132xi32 132x37xf16
func.func @indices_and_two_results(%a: tensor<?x?xi32>, %b: tensor<?x?xf16>) -> (tensor<?x?xi32>, tensor<?x?xf16>) {
  %r:2 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j, i)>], iterator_types = ["parallel", "parallel"]}
      outs(%a, %b : tensor<?x?xi32>, tensor<?x?xf16>) {
  ^bb0(%old: i32, %unused: f16):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %difference = arith.subi %i, %j : index
    %int = arith.index_cast %difference : index to i32
    %sum = arith.addi %old, %int : i32
    %half = arith.sitofp %int : i32 to f16
    linalg.yield %sum, %half : i32, f16
  } -> (tensor<?x?xi32>, tensor<?x?xf16>)
  return %r#0, %r#1 : tensor<?x?xi32>, tensor<?x?xf16>
}

// -----
// inputs: 1030xi32 64xf64 1030xf64
#all = affine_map<(i) -> (i)>
func.func @gather(%indices: tensor<?xi32>, %table: tensor<64xf64>, %out: tensor<?xf64>) -> tensor<?xf64> {
  %mask = arith.constant 63 : i32
  %r = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel"]} ins(%indices : tensor<?xi32>) outs(%out : tensor<?xf64>) {
  ^bb0(%int: i32, %unused: f64):
    %low = arith.andi %int, %mask : i32
    %index = arith.index_cast %low : i32 to index
    %v = tensor.extract %table[%index] : tensor<64xf64>
    linalg.yield %v : f64
  } -> tensor<?xf64>
  return %r : tensor<?xf64>
}

// -----
// inputs: 1024xf32 1024xf32
func.func @reversal(%x: tensor<1024xf32>, %out: tensor<1024xf32>) -> tensor<1024xf32> {
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (1023 - i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<1024xf32>) outs(%out : tensor<1024xf32>) {
  ^bb0(%v: f32, %unused: f32):
    linalg.yield %v : f32
  } -> tensor<1024xf32>
  return %r : tensor<1024xf32>
}

// -----
// One view starts off a 16-byte boundary, and the other skips elements.
// inputs: 20x140xf32 20x260xf32
!shifted = memref<16x128xf32, strided<[140, 1], offset: 141>>
!sparse = memref<16x128xf32, strided<[260, 2], offset: 520>>
func.func @strided_views(%a: memref<20x140xf32> {llvm.noalias}, %b: memref<20x260xf32> {llvm.noalias}) {
  %from = memref.subview %a[1, 1] [16, 128] [1, 1] : memref<20x140xf32> to !shifted
  %to = memref.subview %b[2, 0] [16, 128] [1, 2] : memref<20x260xf32> to !sparse
  linalg.add ins(%from, %to : !shifted, !sparse) outs(%to : !sparse)
  linalg.negf ins(%to : !sparse) outs(%from : !shifted)
  return
}

// -----
// The second op reads what the first wrote, through another view, so the two must not fuse.
// inputs: 2049xf32 2048xf32
func.func @overlapping_views(%a: memref<2049xf32>, %b: memref<2048xf32>) {
  %head = memref.subview %a[0] [2048] [1] : memref<2049xf32> to memref<2048xf32, strided<[1]>>
  %tail = memref.subview %a[1] [2048] [1] : memref<2049xf32> to memref<2048xf32, strided<[1], offset: 1>>
  linalg.negf ins(%b : memref<2048xf32>) outs(%head : memref<2048xf32, strided<[1]>>)
  linalg.abs ins(%tail : memref<2048xf32, strided<[1], offset: 1>>) outs(%b : memref<2048xf32>)
  return
}

// -----
// The callee cannot tell that its arguments are one buffer.
// inputs: 50x50xf32 50x50xf32
func.func private @negate_then_transpose(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %c: memref<?x?xf32>) {
  linalg.negf ins(%a : memref<?x?xf32>) outs(%a : memref<?x?xf32>)
  linalg.transpose ins(%b : memref<?x?xf32>) outs(%c : memref<?x?xf32>) permutation = [1, 0]
  return
}

func.func @aliased_arguments(%a: memref<?x?xf32>, %c: memref<?x?xf32>) {
  call @negate_then_transpose(%a, %a, %c) : (memref<?x?xf32>, memref<?x?xf32>, memref<?x?xf32>) -> ()
  return
}
