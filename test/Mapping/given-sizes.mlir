// RUN: heddle-opt %s --transform-interpreter --mlir-print-local-scope \
// RUN:   | FileCheck %s %{exact-barriers} --implicit-check-not=scf.forall

!op = !transform.any_op

// CHECK-LABEL: func @spare_workers_are_guarded
// CHECK: blocks({{[^)]*}}) in (%{{[^ ]+}} = %c8{{(_[0-9]+)?}}, %{{[^ ]+}} = %c1{{(_[0-9]+)?}}, %{{[^ ]+}} = %c1{{(_[0-9]+)?}})
// CHECK-SAME: in (%{{[^ ]+}} = %c32{{(_[0-9]+)?}}, %{{[^ ]+}} = %c2{{(_[0-9]+)?}}, %{{[^ ]+}} = %c1{{(_[0-9]+)?}})
// CHECK-NOT: scf.for
// CHECK-DAG: arith.cmpi ult, %block_id_x, %c3{{[_ ]}}
// CHECK-DAG: arith.cmpi ult, %thread_id_x, %c20{{[_ ]}}
// CHECK-DAG: arith.cmpi eq, %thread_id_y, %c0{{[_ ]}}
// CHECK-NOT: scf.for
// CHECK: memref.store
func.func @spare_workers_are_guarded(%a: memref<3x20xindex>) {
  scf.forall (%i) in (3) {
    scf.forall (%j) in (20) {
      memref.store %j, %a[%i, %j] : memref<3x20xindex>
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @too_few_workers_stride
// CHECK-NOT: scf.if
// CHECK: scf.for %[[I:.*]] = %block_id_x to %c5{{(_[0-9]+)?}} step %c2{{[_ ]}}
// CHECK: scf.for %[[J:.*]] = %thread_id_x to %c70{{(_[0-9]+)?}} step %c32{{[_ ]}}
// CHECK-NEXT: memref.store %[[J]], %{{.*}}[%[[I]], %[[J]]]
func.func @too_few_workers_stride(%a: memref<5x70xindex>) {
  scf.forall (%i) in (5) {
    scf.forall (%j) in (70) {
      memref.store %j, %a[%i, %j] : memref<5x70xindex>
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @bounded_trip_count_needs_no_loop
// CHECK-NOT: scf.for
// CHECK: scf.if
// CHECK-NOT: scf.for
// CHECK: return
func.func @bounded_trip_count_needs_no_loop(%a: memref<2x32xindex>) {
  scf.forall (%i) in (2) {
    %n = affine.min affine_map<(i) -> (32, 50 - 32 * i)>(%i)
    scf.forall (%j) in (%n) {
      memref.store %j, %a[%i, %j] : memref<2x32xindex>
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @lower_bound_and_step
// CHECK-NOT: scf.
// CHECK: %[[I:.*]] = affine.apply affine_map<()[s0] -> (s0 * 3 + 5)>()[%thread_id_x]
// CHECK: memref.store %[[I]]
func.func @lower_bound_and_step(%a: memref<100xindex>) {
  scf.forall (%i) = (5) to (99) step (3) {
    memref.store %i, %a[%i] : memref<100xindex>
  } {mapping = [#gpu.thread<x>]}
  return
}

// CHECK-LABEL: func @partial_warp_idles
// CHECK: arith.cmpi ult, %thread_id_x, %c64{{[_ ]}}
// CHECK: scf.for %{{.*}} to %c3{{(_[0-9]+)?}} step %c2{{[_ ]}}
func.func @partial_warp_idles(%a: memref<3x32xindex>) {
  scf.forall (%w) in (3) {
    scf.forall (%l) in (32) {
      memref.store %l, %a[%w, %l] : memref<3x32xindex>
    } {mapping = [#gpu.lane<linear_dim_0>]}
  } {mapping = [#gpu.warp<linear_dim_0>]}
  return
}

// CHECK-LABEL: func @lanes_alone_are_of_the_first_warp
// CHECK: arith.cmpi ult, %thread_id_x, %c32{{[_ ]}}
// CHECK: scf.for %{{.*}} to %c40{{(_[0-9]+)?}} step %c32{{[_ ]}}
func.func @lanes_alone_are_of_the_first_warp(%a: memref<40xindex>) {
  scf.forall (%l) in (40) {
    memref.store %l, %a[%l] : memref<40xindex>
  } {mapping = [#gpu.lane<linear_dim_0>]}
  return
}

// CHECK-LABEL: func @warps_of_64
// CHECK-NOT: scf.
// CHECK: %[[W:.*]] = affine.apply affine_map<()[s0] -> (s0 floordiv 64)>()[%thread_id_x]
// CHECK: %[[T:.*]] = affine.apply affine_map<()[s0] -> (s0 mod 64)>()[%thread_id_x]
// CHECK: memref.store %[[T]], %{{.*}}[%[[W]], %[[T]]]
func.func @warps_of_64(%a: memref<2x64xindex>) {
  scf.forall (%w) in (2) {
    scf.forall (%t) in (64) {
      memref.store %t, %a[%w, %t] : memref<2x64xindex>
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.warp<x>]}
  return
}

// CHECK-LABEL: func @warp_basis
// CHECK: arith.cmpi ult, %{{.*}}, %c6{{[_ ]}}
// CHECK-DAG: %[[X:.*]] = affine.apply affine_map<()[s0] -> ((s0 floordiv 32) mod 3)>
// CHECK-DAG: %[[Y:.*]] = affine.apply affine_map<()[s0] -> ({{.*}} floordiv {{3|96}})>
// CHECK: memref.store %[[X]], %{{.*}}[%[[Y]], %[[X]]]
func.func @warp_basis(%a: memref<2x3xindex>) {
  scf.forall (%i, %j) in (2, 3) {
    memref.store %j, %a[%i, %j] : memref<2x3xindex>
  } {mapping = [#gpu.warp<y>, #gpu.warp<x>]}
  return
}

// CHECK-LABEL: func @linear_basis
// CHECK: arith.cmpi ult, %thread_id_x, %c30{{[_ ]}}
// CHECK-DAG: %[[J:.*]] = affine.apply affine_map<()[s0] -> (s0 mod 10)>
// CHECK-DAG: %[[I:.*]] = affine.apply affine_map<()[s0] -> (s0 floordiv 10)>
// CHECK-DAG: arith.cmpi ult, %[[J]], %c7{{[_ ]}}
// CHECK: memref.store %[[J]], %{{.*}}[%[[I]], %[[J]]]
func.func @linear_basis(%a: memref<3x7xindex>) {
  scf.forall (%i, %j) in (3, 7) {
    memref.store %j, %a[%i, %j] : memref<3x7xindex>
  } {mapping = [#gpu.thread<linear_dim_1>, #gpu.thread<linear_dim_0>]}
  return
}

// Three threads share the seven iterations.
// CHECK-LABEL: func @masked_threads
// CHECK: math.ctpop
// CHECK: scf.for %{{.*}} to %c7{{(_[0-9]+)?}} step %c3{{[_ ]}}
func.func @masked_threads(%a: memref<7xindex>) {
  scf.forall (%i) in (7) {
    memref.store %i, %a[%i] : memref<7xindex>
  } {mapping = [#gpu.thread<linear_dim_0>, #gpu.mask<0x112>]}
  return
}

// Bits for blocks that the grid lacks select nothing.
// CHECK-LABEL: func @masked_blocks
// CHECK: scf.for %{{.*}} to %c7{{(_[0-9]+)?}} step %c2{{[_ ]}}
func.func @masked_blocks(%a: memref<7xindex>) {
  scf.forall (%i) in (7) {
    memref.store %i, %a[%i] : memref<7xindex>
  } {mapping = [#gpu.block<linear_dim_0>, #gpu.mask<0x112>]}
  return
}

// CHECK-LABEL: func @grid_from_the_block_size
// CHECK: blocks({{[^)]*}}) in (%{{[^ ]+}} = %c3{{(_[0-9]+)?}}, %{{[^ ]+}} = %c5{{(_[0-9]+)?}}, {{.*}} threads
func.func @grid_from_the_block_size(%a: memref<17x20xindex>) {
  scf.forall (%i, %j) in (17, 20) {
    memref.store %j, %a[%i, %j] : memref<17x20xindex>
  } {mapping = [#heddle.global<y>, #heddle.global<x>]}
  return
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %0 = transform.structured.match attributes {sym_name = "spare_workers_are_guarded"} in %root : (!op) -> !op
    transform.heddle.map_forall %0 generate_gpu_launch grid_dims = [8] block_dims = [32, 2] : (!op) -> !op
    %1 = transform.structured.match attributes {sym_name = "too_few_workers_stride"} in %root : (!op) -> !op
    transform.heddle.map_forall %1 generate_gpu_launch grid_dims = [2] block_dims = [32] : (!op) -> !op
    %2 = transform.structured.match attributes {sym_name = "bounded_trip_count_needs_no_loop"} in %root : (!op) -> !op
    transform.heddle.map_forall %2 generate_gpu_launch block_dims = [32] : (!op) -> !op
    %3 = transform.structured.match attributes {sym_name = "lower_bound_and_step"} in %root : (!op) -> !op
    transform.heddle.map_forall %3 generate_gpu_launch block_dims = [32] : (!op) -> !op
    %4 = transform.structured.match attributes {sym_name = "partial_warp_idles"} in %root : (!op) -> !op
    transform.heddle.map_forall %4 generate_gpu_launch block_dims = [80] : (!op) -> !op
    %5 = transform.structured.match attributes {sym_name = "lanes_alone_are_of_the_first_warp"} in %root : (!op) -> !op
    transform.heddle.map_forall %5 generate_gpu_launch block_dims = [64] : (!op) -> !op
    %6 = transform.structured.match attributes {sym_name = "warps_of_64"} in %root : (!op) -> !op
    transform.heddle.map_forall %6 generate_gpu_launch block_dims = [128] warp_size = 64 : (!op) -> !op
    %7 = transform.structured.match attributes {sym_name = "warp_basis"} in %root : (!op) -> !op
    transform.heddle.map_forall %7 generate_gpu_launch block_dims = [256] warp_dims = [3, 2] : (!op) -> !op
    %8 = transform.structured.match attributes {sym_name = "linear_basis"} in %root : (!op) -> !op
    transform.heddle.map_forall %8 generate_gpu_launch block_dims = [32] linear_dims = [10, 3] : (!op) -> !op
    %9 = transform.structured.match attributes {sym_name = "masked_threads"} in %root : (!op) -> !op
    transform.heddle.map_forall %9 generate_gpu_launch block_dims = [32] : (!op) -> !op
    %10 = transform.structured.match attributes {sym_name = "masked_blocks"} in %root : (!op) -> !op
    transform.heddle.map_forall %10 generate_gpu_launch grid_dims = [6] : (!op) -> !op
    %11 = transform.structured.match attributes {sym_name = "grid_from_the_block_size"} in %root : (!op) -> !op
    transform.heddle.map_forall %11 generate_gpu_launch block_dims = [8, 4] : (!op) -> !op
    transform.yield
  }
}
