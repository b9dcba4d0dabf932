// RUN: heddle-opt %s --heddle-map | FileCheck %s %{exact-barriers} --implicit-check-not=scf.forall

// CHECK-LABEL: func @grid_is_the_trip_counts
// CHECK: blocks({{[^)]*}}) in (%{{[^ ]+}} = %c5{{(_[0-9]+)?}}, %{{[^ ]+}} = %c3{{(_[0-9]+)?}}, %{{[^ ]+}} = %c2{{(_[0-9]+)?}}) threads
func.func @grid_is_the_trip_counts(%a: memref<2x3x5xindex>) {
  scf.forall (%i, %j, %k) in (2, 3, 5) {
    memref.store %k, %a[%i, %j, %k] : memref<2x3x5xindex>
  } {mapping = [#gpu.block<z>, #gpu.block<y>, #gpu.block<x>]}
  return
}

// CHECK-LABEL: func @block_is_the_most_of_each_axis
// CHECK: threads({{[^)]*}}) in (%{{[^ ]+}} = %c12{{(_[0-9]+)?}}, %{{[^ ]+}} = %c7{{(_[0-9]+)?}}, %{{[^ ]+}} = %c1{{(_[0-9]+)?}})
// CHECK-COUNT-2: scf.if
func.func @block_is_the_most_of_each_axis(%a: memref<7x9xindex> {llvm.noalias}, %b: memref<2x12xindex>) {
  scf.forall (%block) in (1) {
    scf.forall (%i, %j) in (7, 9) {
      memref.store %j, %a[%i, %j] : memref<7x9xindex>
    } {mapping = [#gpu.thread<y>, #gpu.thread<x>]}
    scf.forall (%i, %j) in (2, 12) {
      memref.store %j, %b[%i, %j] : memref<2x12xindex>
    } {mapping = [#gpu.thread<y>, #gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @warps_count_whole
// CHECK: threads({{[^)]*}}) in (%{{[^ ]+}} = %c96{{(_[0-9]+)?}}, %{{[^ ]+}} = %c2{{(_[0-9]+)?}}, %{{[^ ]+}} = %c1{{(_[0-9]+)?}})
func.func @warps_count_whole(%a: memref<2x3xindex>) {
  scf.forall (%i, %j) in (2, 3) {
    memref.store %j, %a[%i, %j] : memref<2x3xindex>
  } {mapping = [#gpu.warp<y>, #gpu.warp<x>]}
  return
}

// CHECK-LABEL: func @warpgroups_are_four_warps
// CHECK: threads({{[^)]*}}) in (%{{[^ ]+}} = %c256{{(_[0-9]+)?}},
func.func @warpgroups_are_four_warps(%a: memref<2xindex>) {
  scf.forall (%i) in (2) {
    memref.store %i, %a[%i] : memref<2xindex>
  } {mapping = [#gpu.warpgroup<x>]}
  return
}

// CHECK-LABEL: func @block_is_capped
// CHECK: threads({{[^)]*}}) in (%{{[^ ]+}} = %c1024{{(_[0-9]+)?}},
// CHECK: scf.for %{{.*}} to %c3000{{(_[0-9]+)?}} step %c1024{{[_ ]}}
func.func @block_is_capped(%a: memref<3000xindex>) {
  scf.forall (%i) in (3000) {
    memref.store %i, %a[%i] : memref<3000xindex>
  } {mapping = [#gpu.thread<x>]}
  return
}

// CHECK-LABEL: func @grid_is_capped
// CHECK: blocks({{[^)]*}}) in (%{{[^ ]+}} = %c1{{(_[0-9]+)?}}, %{{[^ ]+}} = %c65535{{(_[0-9]+)?}}, %{{.*}}) threads
// CHECK: scf.for %{{.*}} to %c70000{{(_[0-9]+)?}} step %c65535{{[_ ]}}
func.func @grid_is_capped(%a: memref<70000xindex>) {
  scf.forall (%i) in (70000) {
    memref.store %i, %a[%i] : memref<70000xindex>
  } {mapping = [#gpu.block<y>]}
  return
}

// CHECK-LABEL: func @dynamic_threads_stride
// CHECK: threads({{[^)]*}}) in (%{{[^ ]+}} = %c{{[0-9]+}}
// CHECK: scf.for
// inputs: 700xindex 699
func.func @dynamic_threads_stride(%a: memref<?xindex>, %n: index) {
  scf.forall (%i) in (%n) {
    memref.store %i, %a[%i] : memref<?xindex>
  } {mapping = [#gpu.thread<x>]}
  return
}

// CHECK-LABEL: func @global_ids_guard_the_tail
// CHECK: blocks({{[^)]*}}) in (%{{[^ ]+}} = %c4{{(_[0-9]+)?}}, {{.*}} threads({{[^)]*}}) in (%{{[^ ]+}} = %c256{{(_[0-9]+)?}},
// CHECK: %[[ID:.*]] = affine.apply
// CHECK: %[[IN:.*]] = arith.cmpi ult, %[[ID]], %c1000{{[_ ]}}
// CHECK: scf.if %[[IN]]
// CHECK-NEXT: memref.store %[[ID]]
func.func @global_ids_guard_the_tail(%a: memref<1000xindex>) {
  scf.forall (%i) in (1000) {
    memref.store %i, %a[%i] : memref<1000xindex>
  } {mapping = [#heddle.global<x>]}
  return
}

// CHECK-LABEL: func @global_ids_with_no_tail
// CHECK-NOT: scf.
// CHECK: return
func.func @global_ids_with_no_tail(%a: memref<1024xindex>) {
  scf.forall (%i) in (1024) {
    memref.store %i, %a[%i] : memref<1024xindex>
  } {mapping = [#heddle.global<x>]}
  return
}

// CHECK-LABEL: func @global_linear_ids
// CHECK: blocks({{[^)]*}}) in (%{{[^ ]+}} = %c3{{(_[0-9]+)?}}, {{.*}} threads
func.func @global_linear_ids(%a: memref<7x9x11xindex>) {
  scf.forall (%i, %j, %k) in (7, 9, 11) {
    memref.store %j, %a[%i, %j, %k] : memref<7x9x11xindex>
  } {mapping = [#heddle.global<linear_dim_2>, #heddle.global<linear_dim_1>, #heddle.global<linear_dim_0>]}
  return
}
