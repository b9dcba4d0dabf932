// A schedule for upstream's ops runs unchanged, also through the plugin, and
// stock tools take the result to PTX. Upstream itself refuses these sizes.
// RUN: not mlir-opt %s --transform-interpreter
// RUN: heddle-opt %s --transform-interpreter > %t.ours
// RUN: FileCheck %s %{exact-barriers} < %t.ours
// RUN: %if plugin %{ mlir-opt %s --load-dialect-plugin=%{plugin} \
// RUN:   --pass-pipeline='builtin.module(heddle-adopt-schedule,transform-interpreter)' \
// RUN:   | diff %t.ours - %}
// RUN: heddle-opt %s --heddle-adopt-schedule=target=sm_90 | FileCheck %s --check-prefix=ADOPTED
// RUN: heddle map %s | mlir-opt \
// RUN:   --gpu-lower-to-nvvm-pipeline='cubin-format=isa cubin-chip=sm_80 cubin-features=+ptx80' \
// RUN:   | FileCheck %s --check-prefix=PTX --implicit-check-not=malloc

!op = !transform.any_op

// CHECK: blocks({{[^)]*}}) in (%{{[^ ]+}} = %c2{{(_[0-9]+)?}}, {{.*}} threads({{[^)]*}}) in (%{{[^ ]+}} = %c64{{(_[0-9]+)?}},
// CHECK-SAME: workgroup(
// CHECK-COUNT-2: gpu.barrier
// PTX: .target sm_80
// PTX-SAME: .shared
// PTX-SAME: bar.sync
func.func @main(%a: memref<5x100xf32>) {
  scf.forall (%i) in (5) {
    %t = memref.alloc() : memref<100xf32>
    scf.forall (%j) in (100) {
      %v = memref.load %a[%i, %j] : memref<5x100xf32>
      memref.store %v, %t[%j] : memref<100xf32>
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%j) in (100) {
      %k = affine.apply affine_map<(j) -> (99 - j)>(%j)
      %v = memref.load %t[%k] : memref<100xf32>
      memref.store %v, %a[%i, %j] : memref<5x100xf32>
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// ADOPTED: transform.heddle.map_forall_to_blocks {{.*}} generate_gpu_launch grid_dims = [2, 1, 1] target = "sm_90"
// ADOPTED: transform.heddle.map_nested_forall_to_threads {{.*}} block_dims = [64, 1, 1] {{.*}}target = "sm_90"
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %function = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    %launch = transform.gpu.map_forall_to_blocks %function generate_gpu_launch grid_dims = [2, 1, 1] : (!op) -> !op
    transform.gpu.map_nested_forall_to_threads %launch block_dims = [64, 1, 1] : (!op) -> !op
    transform.yield
  }
}
