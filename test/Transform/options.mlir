// RUN: heddle-opt %s --transform-interpreter | FileCheck %s %{exact-barriers}

!op = !transform.any_op
!row = memref<64xindex>
#reverse = affine_map<(i) -> (63 - i)>

// CHECK-LABEL: func @keep_barriers
// CHECK: memref.store
// CHECK-NEXT: gpu.barrier
// CHECK: memref.store
// CHECK-NEXT: gpu.barrier
func.func @keep_barriers(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}) {
  scf.forall (%block) in (1) {
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %v = memref.load %a[%i] : !row
      memref.store %v, %b[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @hazard_left_to_the_user
func.func @hazard_left_to_the_user(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}) {
  scf.forall (%block) in (1) {
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %k = affine.apply #reverse(%i)
      %v = memref.load %a[%k] : !row
      memref.store %v, %b[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @broadcast_still_syncs
// CHECK: memref.atomic_rmw
// CHECK: gpu.barrier
func.func @broadcast_still_syncs(%a: memref<64xi32>, %s: memref<i32>) {
  %c3 = arith.constant 3 : i32
  scf.forall (%block) in (1) {
    %old = memref.atomic_rmw addi %c3, %s[] : (i32, memref<i32>) -> i32
    scf.forall (%i) in (64) {
      memref.store %old, %a[%i] : memref<64xi32>
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// One barrier is the user's; the other is for the buffer that iterations reuse.
// CHECK-LABEL: func @reuse_still_syncs
// CHECK: scf.for
// CHECK-COUNT-2: gpu.barrier
func.func @reuse_still_syncs(%a: memref<3x64xindex>) {
  scf.forall (%block) in (3) {
    %t = memref.alloc() : !row
    scf.forall (%i) in (64) {
      memref.store %i, %t[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    gpu.barrier
    scf.forall (%i) in (64) {
      %k = affine.apply #reverse(%i)
      %v = memref.load %t[%k] : !row
      memref.store %v, %a[%block, %i] : memref<3x64xindex>
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @unguarded
// CHECK-NOT: scf.if
// CHECK: return
func.func @unguarded(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}) {
  scf.forall (%block) in (1) {
    memref.store %block, %b[%block] : !row
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %0 = transform.structured.match attributes {sym_name = "keep_barriers"} in %root : (!op) -> !op
    transform.heddle.map_forall %0 generate_gpu_launch keep_barriers : (!op) -> !op
    %1 = transform.structured.match attributes {sym_name = "hazard_left_to_the_user"} in %root : (!op) -> !op
    transform.heddle.map_forall %1 generate_gpu_launch sync_after_distribute = false : (!op) -> !op
    %2 = transform.structured.match attributes {sym_name = "broadcast_still_syncs"} in %root : (!op) -> !op
    transform.heddle.map_forall %2 generate_gpu_launch sync_after_distribute = false : (!op) -> !op
    %3 = transform.structured.match attributes {sym_name = "reuse_still_syncs"} in %root : (!op) -> !op
    transform.heddle.map_forall %3 generate_gpu_launch grid_dims = [1] sync_after_distribute = false : (!op) -> !op
    %4 = transform.structured.match attributes {sym_name = "unguarded"} in %root : (!op) -> !op
    transform.heddle.map_forall %4 generate_gpu_launch unguarded : (!op) -> !op
    transform.yield
  }
}
