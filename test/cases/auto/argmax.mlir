// The first place of the largest element of each row.
// inputs: 5x300xf32 5xi32
// bench: 8192x8192xf32 8192xi32
// launches: 1
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>

func.func @main(%x: tensor<?x?xf32>, %out: tensor<?xi32>) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %minus_one = arith.constant -1.0 : f32
  %low = arith.divf %minus_one, %zero : f32
  %rows = tensor.dim %x, %c0 : tensor<?x?xf32>
  %empty = tensor.empty(%rows) : tensor<?xf32>
  %start = linalg.fill ins(%low : f32) outs(%empty : tensor<?xf32>) -> tensor<?xf32>
  %r:2 = linalg.generic {indexing_maps = [#all, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<?x?xf32>) outs(%start, %out : tensor<?xf32>, tensor<?xi32>) {
  ^bb0(%v: f32, %best: f32, %where: i32):
    %j = linalg.index 1 : index
    %here = arith.index_cast %j : index to i32
    %better = arith.cmpf ogt, %v, %best : f32
    %max = arith.select %better, %v, %best : f32
    %place = arith.select %better, %here, %where : i32
    linalg.yield %max, %place : f32, i32
  } -> (tensor<?xf32>, tensor<?xi32>)
  return %r#1 : tensor<?xi32>
}
