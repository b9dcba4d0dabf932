// Gives each row a mean of 0 and a variance of 1, then scales and shifts it.
// inputs: 5x300xf32 300xf32 300xf32 5x300xf32
// bench: 16384x4096xf32 4096xf32 4096xf32 16384x4096xf32
// launches: 1
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#col = affine_map<(i, j) -> (j)>
!m = tensor<?x?xf32>
!v = tensor<?xf32>

func.func @main(%x: !m, %weight: !v, %bias: !v, %out: !m) -> !m {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %epsilon = arith.constant 1.0e-5 : f32
  %rows = tensor.dim %x, %c0 : !m
  %cols = tensor.dim %x, %c1 : !m
  %cols_int = arith.index_cast %cols : index to i64
  %n = arith.sitofp %cols_int : i64 to f32
  %empty = tensor.empty(%rows) : !v
  %start = linalg.fill ins(%zero : f32) outs(%empty : !v) -> !v
  %sums = linalg.reduce { arith.addf } ins(%x : !m) outs(%start : !v) dimensions = [1]
  %squares = linalg.generic {indexing_maps = [#all, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x, %sums : !m, !v) outs(%start : !v) {
  ^bb0(%v: f32, %sum: f32, %acc: f32):
    %mean = arith.divf %sum, %n : f32
    %gap = arith.subf %v, %mean : f32
    %square = arith.mulf %gap, %gap : f32
    %next = arith.addf %square, %acc : f32
    linalg.yield %next : f32
  } -> !v
  %r = linalg.generic {indexing_maps = [#all, #row, #row, #col, #col, #all], iterator_types = ["parallel", "parallel"]}
      ins(%x, %sums, %squares, %weight, %bias : !m, !v, !v, !v, !v) outs(%out : !m) {
  ^bb0(%v: f32, %sum: f32, %square: f32, %w: f32, %b: f32, %unused: f32):
    %mean = arith.divf %sum, %n : f32
    %gap = arith.subf %v, %mean : f32
    %variance = arith.divf %square, %n : f32
    %safe = arith.addf %variance, %epsilon : f32
    %scale = math.rsqrt %safe : f32
    %unit = arith.mulf %gap, %scale : f32
    %scaled = arith.mulf %unit, %w : f32
    %shifted = arith.addf %scaled, %b : f32
    linalg.yield %shifted : f32
  } -> !m
  return %r : !m
}
