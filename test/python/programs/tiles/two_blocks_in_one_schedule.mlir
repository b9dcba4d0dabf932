// Each kernel is distributed for its own block.
// inputs: 32x32xf32 32x32xf32 32x32xf32
!op = !transform.any_op
func.func @main(%a: memref<32x32xf32>, %x: memref<32x32xf32>, %c: memref<32x32xf32>) {
  linalg.matmul ins(%a, %x : memref<32x32xf32>, memref<32x32xf32>) outs(%c : memref<32x32xf32>)
  linalg.add ins(%c, %x : memref<32x32xf32>, memref<32x32xf32>) outs(%a : memref<32x32xf32>)
  return
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %m1 = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %t1, %b1 = transform.structured.tile_using_forall %m1 tile_sizes [16, 16] (mapping = [#gpu.block<y>, #gpu.block<x>]) : (!op) -> (!op, !op)
    %m2 = transform.structured.match ops{["linalg.add"]} in %root : (!op) -> !op
    %t2, %b2 = transform.structured.tile_using_forall %m2 tile_sizes [16, 16] (mapping = [#gpu.block<y>, #gpu.block<x>]) : (!op) -> (!op, !op)
    %l1 = transform.gpu.map_forall_to_blocks %b1 generate_gpu_launch : (!op) -> !op
    %k1 = transform.gpu.map_nested_forall_to_threads %l1 block_dims = [128, 1, 1] : (!op) -> !op
    %l2 = transform.gpu.map_forall_to_blocks %b2 generate_gpu_launch : (!op) -> !op
    %k2 = transform.gpu.map_nested_forall_to_threads %l2 block_dims = [64, 1, 1] : (!op) -> !op
    transform.yield
  }
}
