// An exact static fit costs nothing: plain ids, with no loop, guard or division.
// RUN: heddle-opt %s --heddle-map | FileCheck %s %{exact-barriers} \
// RUN:   --implicit-check-not=scf. --implicit-check-not=affine \
// RUN:   --implicit-check-not='arith.{{div|rem|cmp|ceil|floor|select}}'

// CHECK-LABEL: func @blocks_and_threads
// CHECK-DAG: %[[BX:.*]] = gpu.block_id x
// CHECK-DAG: %[[BY:.*]] = gpu.block_id y
// CHECK-DAG: %[[TX:.*]] = gpu.thread_id x
// CHECK-DAG: %[[TY:.*]] = gpu.thread_id y
// CHECK: memref.store %[[TX]], %{{.*}}[%[[BY]], %[[BX]], %[[TY]], %[[TX]]]
func.func @blocks_and_threads(%a: memref<3x5x4x8xindex>) {
  scf.forall (%i, %j) in (3, 5) {
    scf.forall (%k, %l) in (4, 8) {
      memref.store %l, %a[%i, %j, %k, %l] : memref<3x5x4x8xindex>
    } {mapping = [#gpu.thread<y>, #gpu.thread<x>]}
  } {mapping = [#gpu.block<y>, #gpu.block<x>]}
  return
}

// CHECK-LABEL: func @any_order_of_axes
// CHECK-DAG: %[[X:.*]] = gpu.thread_id x
// CHECK-DAG: %[[Y:.*]] = gpu.thread_id y
// CHECK-DAG: %[[Z:.*]] = gpu.thread_id z
// CHECK: memref.store %[[Y]], %{{.*}}[%[[Y]], %[[Z]], %[[X]]]
func.func @any_order_of_axes(%a: memref<2x3x4xindex>) {
  scf.forall (%i, %j, %k) in (2, 3, 4) {
    memref.store %i, %a[%i, %j, %k] : memref<2x3x4xindex>
  } {mapping = [#gpu.thread<y>, #gpu.thread<z>, #gpu.thread<x>]}
  return
}

// CHECK-LABEL: func @axes_of_size_one_are_zero
// CHECK-NOT: gpu.{{block_id|thread_id +y}}
// CHECK: %[[X:.*]] = gpu.thread_id x
// CHECK-NOT: gpu.{{block_id|thread_id}}
// CHECK: memref.store %[[X]], %{{.*}}[%c0{{[_0-9]*}}, %c0{{[_0-9]*}}, %[[X]]]
func.func @axes_of_size_one_are_zero(%a: memref<1x1x8xindex>) {
  scf.forall (%b) in (1) {
    scf.forall (%i, %j) in (1, 8) {
      memref.store %j, %a[%b, %i, %j] : memref<1x1x8xindex>
    } {mapping = [#gpu.thread<y>, #gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @one_axis_inside_another
// CHECK-DAG: %[[X:.*]] = gpu.thread_id x
// CHECK-DAG: %[[Y:.*]] = gpu.thread_id y
// CHECK: memref.store %[[X]], %{{.*}}[%[[Y]], %[[X]]]
func.func @one_axis_inside_another(%a: memref<4x8xindex>) {
  scf.forall (%i) in (4) {
    scf.forall (%j) in (8) {
      memref.store %j, %a[%i, %j] : memref<4x8xindex>
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.thread<y>]}
  return
}

// CHECK-LABEL: func @linear_id_of_one_dimension
// CHECK: %[[X:.*]] = gpu.thread_id x
// CHECK: memref.store %[[X]], %{{.*}}[%[[X]]]
func.func @linear_id_of_one_dimension(%a: memref<96xindex>) {
  scf.forall (%i) in (96) {
    memref.store %i, %a[%i] : memref<96xindex>
  } {mapping = [#gpu.thread<linear_dim_0>]}
  return
}
