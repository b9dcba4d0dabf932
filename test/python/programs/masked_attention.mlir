// Attention as torch-mlir writes it, with two heads of queries for each of keys, and a boolean mask.
!q = tensor<4x70x32xf16>
!k = tensor<2x90x32xf16>
!s = tensor<4x70x90xf32>
!o = tensor<4x70x32xf32>
!r = tensor<4x70xf32>
!b = tensor<4x70xi1>
#all = affine_map<(h, i, j) -> (h, i, j)>
#row = affine_map<(h, i, j) -> (h, i)>
func.func @main(%q: !q, %k: !k, %v: !k, %mask: tensor<70x90xi1>, %scale: f32) -> !o {
  %zero = arith.constant 0.0 : f32
  %low = arith.constant 0xFF800000 : f32
  %true = arith.constant true
  %empty = tensor.empty() : !s
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !s) -> !s
  %dots = linalg.generic {
      indexing_maps = [affine_map<(h, i, j, d) -> (h, i, d)>, affine_map<(h, i, j, d) -> (h floordiv 2, j, d)>, affine_map<(h, i, j, d) -> (h, i, j)>],
      iterator_types = ["parallel", "parallel", "parallel", "reduction"]}
      ins(%q, %k : !q, !k) outs(%zeros : !s) {
  ^bb0(%a: f16, %b: f16, %sum: f32):
    %x = arith.extf %a : f16 to f32
    %y = arith.extf %b : f16 to f32
    %scaled = arith.mulf %x, %scale : f32
    %term = arith.mulf %scaled, %y : f32
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  } -> !s
  %logits = linalg.generic {indexing_maps = [#all, affine_map<(h, i, j) -> (i, j)>, #all], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%dots, %mask : !s, tensor<70x90xi1>) outs(%empty : !s) {
  ^bb0(%x: f32, %hides: i1, %unused: f32):
    %logit = arith.select %hides, %low, %x : f32
    linalg.yield %logit : f32
  } -> !s
  %rows = tensor.empty() : !r
  %lows = linalg.fill ins(%low : f32) outs(%rows : !r) -> !r
  %peaks = linalg.reduce { arith.maximumf } ins(%logits : !s) outs(%lows : !r) dimensions = [2]
  %powers = linalg.generic {indexing_maps = [#all, #row, #all], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%logits, %peaks : !s, !r) outs(%empty : !s) {
  ^bb0(%x: f32, %peak: f32, %unused: f32):
    %gap = arith.subf %x, %peak : f32
    %power = math.exp %gap : f32
    linalg.yield %power : f32
  } -> !s
  %none = linalg.fill ins(%zero : f32) outs(%rows : !r) -> !r
  %totals = linalg.reduce { arith.addf } ins(%powers : !s) outs(%none : !r) dimensions = [2]
  %flags = tensor.empty() : !b
  %trues = linalg.fill ins(%true : i1) outs(%flags : !b) -> !b
  %hidden = linalg.generic {indexing_maps = [#all, #row], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%logits : !s) outs(%trues : !b) {
  ^bb0(%x: f32, %all: i1):
    %one = arith.cmpf oeq, %x, %low : f32
    %next = arith.andi %one, %all : i1
    linalg.yield %next : i1
  } -> !b
  %weights = linalg.generic {indexing_maps = [#all, #row, #row, #all], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%powers, %totals, %hidden : !s, !r, !b) outs(%empty : !s) {
  ^bb0(%power: f32, %total: f32, %is_hidden: i1, %unused: f32):
    %weight = arith.divf %power, %total : f32
    %safe = arith.select %is_hidden, %zero, %weight : f32
    linalg.yield %safe : f32
  } -> !s
  %fresh = tensor.empty() : !o
  %start = linalg.fill ins(%zero : f32) outs(%fresh : !o) -> !o
  %out = linalg.generic {
      indexing_maps = [affine_map<(h, i, d, j) -> (h, i, j)>, affine_map<(h, i, d, j) -> (h floordiv 2, j, d)>, affine_map<(h, i, d, j) -> (h, i, d)>],
      iterator_types = ["parallel", "parallel", "parallel", "reduction"]}
      ins(%weights, %v : !s, !k) outs(%start : !o) {
  ^bb0(%weight: f32, %b: f16, %sum: f32):
    %y = arith.extf %b : f16 to f32
    %term = arith.mulf %weight, %y : f32
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  } -> !o
  return %out : !o
}
