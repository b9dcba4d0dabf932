// Three times x = 2 * reverse(x) + bias. Each step needs all of the one before, and so is a launch.
!t = tensor<8xf32>
#id = affine_map<(i) -> (i)>

func.func private @step(%x: !t) -> !t {
  %bias = arith.constant dense<[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]> : !t
  %last = arith.constant 7 : index
  %e = tensor.empty() : !t
  %r = linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel"]}
      ins(%bias : !t) outs(%e : !t) {
  ^bb0(%b: f32, %unused: f32):
    %i = linalg.index 0 : index
    %j = arith.subi %last, %i : index
    %v = tensor.extract %x[%j] : !t
    %twice = arith.addf %v, %v : f32
    %sum = arith.addf %twice, %b : f32
    linalg.yield %sum : f32
  } -> !t
  return %r : !t
}

func.func @layers(%x: !t) -> !t {
  %a = call @step(%x) : (!t) -> !t
  %b = call @step(%a) : (!t) -> !t
  %c = call @step(%b) : (!t) -> !t
  return %c : !t
}
