// inputs: 5x131x36xf32 5x36xf32
// inputs: 2x2048x4xf32 2x4xf32
func.func @maximum_along_the_middle(%x: tensor<?x?x?xf32>, %out: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %r = linalg.reduce { arith.maximumf } ins(%x : tensor<?x?x?xf32>) outs(%out : tensor<?x?xf32>) dimensions = [1]
  return %r : tensor<?x?xf32>
}

// -----
// inputs: 6x7x3x52xi32 7x3xi32
func.func @sum_along_the_outer_two(%x: tensor<?x?x?x?xi32>, %out: tensor<?x?xi32>) -> tensor<?x?xi32> {
  %r = linalg.reduce { arith.addi } ins(%x : tensor<?x?x?x?xi32>) outs(%out : tensor<?x?xi32>) dimensions = [0, 3]
  return %r : tensor<?x?xi32>
}

// -----
// inputs: 301x203xf32 9.0
func.func @minimum_of_everything(%x: tensor<?x?xf32>, %first: f32) -> tensor<f32> {
  %empty = tensor.empty() : tensor<f32>
  %start = linalg.fill ins(%first : f32) outs(%empty : tensor<f32>) -> tensor<f32>
  %r = linalg.reduce { arith.minnumf } ins(%x : tensor<?x?xf32>) outs(%start : tensor<f32>) dimensions = [0, 1]
  return %r : tensor<f32>
}

// -----
// Equal values are common, and the first must win.
// inputs: 5x1000xi8 5xi8 5xi32
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
func.func @argmax(%x: tensor<?x?xi8>, %peaks: tensor<?xi8>, %places: tensor<?xi32>) -> (tensor<?xi8>, tensor<?xi32>) {
  %r:2 = linalg.generic {indexing_maps = [#all, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<?x?xi8>) outs(%peaks, %places : tensor<?xi8>, tensor<?xi32>) {
  ^bb0(%v: i8, %peak: i8, %place: i32):
    %j = linalg.index 1 : index
    %here = arith.index_cast %j : index to i32
    %is_higher = arith.cmpi sgt, %v, %peak : i8
    %next_peak = arith.maxsi %v, %peak : i8
    %next_place = arith.select %is_higher, %here, %place : i32
    linalg.yield %next_peak, %next_place : i8, i32
  } -> (tensor<?xi8>, tensor<?xi32>)
  return %r#0, %r#1 : tensor<?xi8>, tensor<?xi32>
}

// -----
// inputs: 3x1028xf16 3xf32 3xf16
// inputs: 300x6xf16 300xf32 300xf16
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
func.func @wide_sum_and_minimum(%x: tensor<?x?xf16>, %sums: tensor<?xf32>, %lows: tensor<?xf16>) -> (tensor<?xf32>, tensor<?xf16>) {
  %r:2 = linalg.generic {indexing_maps = [#all, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<?x?xf16>) outs(%sums, %lows : tensor<?xf32>, tensor<?xf16>) {
  ^bb0(%v: f16, %sum: f32, %low: f16):
    %wide = arith.extf %v : f16 to f32
    %next_sum = arith.addf %sum, %wide : f32
    %next_low = arith.minnumf %low, %v : f16
    linalg.yield %next_sum, %next_low : f32, f16
  } -> (tensor<?xf32>, tensor<?xf16>)
  return %r#0, %r#1 : tensor<?xf32>, tensor<?xf16>
}

// -----
// Horner's rule is not associative, so its order must stay.
// inputs: 5x300xi32 5xi32
func.func @ordered_reduction(%x: tensor<?x?xi32>, %out: tensor<?xi32>) -> tensor<?xi32> {
  %base = arith.constant 31 : i32
  %r = linalg.reduce ins(%x : tensor<?x?xi32>) outs(%out : tensor<?xi32>) dimensions = [1]
    (%v: i32, %hash: i32) {
      %shifted = arith.muli %hash, %base : i32
      %next = arith.addi %shifted, %v : i32
      linalg.yield %next : i32
    }
  return %r : tensor<?xi32>
}

// -----
// inputs: 3x70x9xf32 3x70x9xf32
func.func @softmax_along_the_middle(%x: tensor<?x?x?xf32>, %out: tensor<?x?x?xf32>) -> tensor<?x?x?xf32> {
  %r = linalg.softmax dimension(1) ins(%x : tensor<?x?x?xf32>) outs(%out : tensor<?x?x?xf32>) -> tensor<?x?x?xf32>
  return %r : tensor<?x?x?xf32>
}

// -----
// The sums are a result too, and the row is updated in place.
// inputs: 2x3x520xi32 2x3xi32
#all = affine_map<(b, i, j) -> (b, i, j)>
#row = affine_map<(b, i, j) -> (b, i)>
func.func @centred_rows(%x: tensor<?x?x?xi32>, %start: tensor<?x?xi32>) -> (tensor<?x?x?xi32>, tensor<?x?xi32>) {
  %sums = linalg.reduce { arith.addi } ins(%x : tensor<?x?x?xi32>) outs(%start : tensor<?x?xi32>) dimensions = [2]
  %r = linalg.generic {indexing_maps = [#row, #all], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%sums : tensor<?x?xi32>) outs(%x : tensor<?x?x?xi32>) {
  ^bb0(%sum: i32, %v: i32):
    %centred = arith.subi %v, %sum : i32
    linalg.yield %centred : i32
  } -> tensor<?x?x?xi32>
  return %r, %sums : tensor<?x?x?xi32>, tensor<?x?xi32>
}

// -----
// Each row needs the sums of all rows, so the two ops must not fuse.
// inputs: 132x132xi32 132xi32
func.func @row_sums_used_by_column(%x: memref<?x?xi32> {llvm.noalias}, %sums: memref<?xi32> {llvm.noalias}) {
  linalg.reduce { arith.addi } ins(%x : memref<?x?xi32>) outs(%sums : memref<?xi32>) dimensions = [1]
  linalg.broadcast ins(%sums : memref<?xi32>) outs(%x : memref<?x?xi32>) dimensions = [0]
  return
}
