// The running sums along each row.
// inputs: 5x300xf32 5x300xf32
// bench: 8192x8192xf32 8192x8192xf32
// launches: 1
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>

func.func @main(%x: tensor<?x?xf32>, %out: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %x, %c0 : tensor<?x?xf32>
  %empty = tensor.empty(%rows) : tensor<?xf32>
  %start = linalg.fill ins(%zero : f32) outs(%empty : tensor<?xf32>) -> tensor<?xf32>
  %r:2 = linalg.generic {indexing_maps = [#all, #row, #all], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<?x?xf32>) outs(%start, %out : tensor<?xf32>, tensor<?x?xf32>) {
  ^bb0(%v: f32, %total: f32, %unused: f32):
    %next = arith.addf %total, %v : f32
    linalg.yield %next, %next : f32, f32
  } -> (tensor<?xf32>, tensor<?x?xf32>)
  return %r#1 : tensor<?x?xf32>
}
