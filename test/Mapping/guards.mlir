// Code between levels runs once.
// RUN: heddle-opt %s --heddle-map | FileCheck %s %{exact-barriers} --implicit-check-not=scf.if

!row = memref<64xi32>
!cell = memref<i32>

// CHECK-LABEL: func @loads_are_repeated
// CHECK-NOT: workgroup
// CHECK: return
func.func @loads_are_repeated(%a: !row {llvm.noalias}, %s: !cell) {
  scf.forall (%b) in (1) {
    %v = memref.load %s[] : !cell
    %w = arith.muli %v, %v : i32
    scf.forall (%i) in (64) {
      memref.store %w, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @writes_share_one_guard
// CHECK: %[[FIRST:.*]] = arith.cmpi eq, %thread_id_x, %c0{{[_ ]}}
// CHECK: scf.if %[[FIRST]]
// CHECK: memref.store
// CHECK: linalg.fill
// CHECK: memref.copy
// CHECK: vector.transfer_write
// CHECK-NEXT: }
func.func @writes_share_one_guard(%a: !row {llvm.noalias}, %s: !cell, %t: !row, %u: !row) {
  %c0 = arith.constant 0 : index
  %c7 = arith.constant 7 : i32
  scf.forall (%b) in (1) {
    memref.store %c7, %s[] : !cell
    linalg.fill ins(%c7 : i32) outs(%t : !row)
    memref.copy %t, %u : !row to !row
    %v = arith.constant dense<[1, 2, 3, 4]> : vector<4xi32>
    vector.transfer_write %v, %u[%c0] : vector<4xi32>, !row
    scf.forall (%i) in (64) {
      memref.store %c7, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @region_is_guarded_once
// CHECK: scf.if
// CHECK-NEXT: scf.for
// CHECK-COUNT-2: memref.store
func.func @region_is_guarded_once(%a: !row {llvm.noalias}, %s: !cell, %t: !row) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c7 = arith.constant 7 : i32
  scf.forall (%b) in (1) {
    scf.for %k = %c0 to %c8 step %c1 {
      %v = memref.load %s[] : !cell
      %w = arith.addi %v, %v : i32
      memref.store %w, %s[] : !cell
      memref.store %w, %t[%k] : !row
    }
    scf.forall (%i) in (64) {
      memref.store %c7, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @result_is_broadcast
// CHECK: workgroup(%[[SLOT:[^ ]+]] : memref<i32, #gpu.address_space<workgroup>>)
// CHECK: scf.if
// CHECK-NEXT: %[[OLD:.*]] = memref.atomic_rmw
// CHECK-NEXT: memref.store %[[OLD]], %[[SLOT]][]
// CHECK: gpu.barrier
// CHECK: %[[GOT:.*]] = memref.load %[[SLOT]][]
// CHECK: memref.store %[[GOT]]
func.func @result_is_broadcast(%a: !row {llvm.noalias}, %s: !cell) {
  %c7 = arith.constant 7 : i32
  scf.forall (%b) in (1) {
    %old = memref.atomic_rmw addi %c7, %s[] : (i32, !cell) -> i32
    scf.forall (%i) in (64) {
      memref.store %old, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

func.func private @take(%s: !cell) -> i32 {
  %v = memref.load %s[] : !cell
  %w = arith.addi %v, %v : i32
  memref.store %w, %s[] : !cell
  return %v : i32
}

// The second barrier keeps the next result from overwriting this one.
// CHECK-LABEL: func @call_is_broadcast_in_a_loop
// CHECK: scf.for
// CHECK: scf.if
// CHECK-NEXT: call @take
// CHECK-COUNT-2: gpu.barrier
func.func @call_is_broadcast_in_a_loop(%a: !row {llvm.noalias}, %s: !cell) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  scf.forall (%b) in (1) {
    scf.for %k = %c0 to %c3 step %c1 {
      %old = func.call @take(%s) : (!cell) -> i32
      scf.forall (%i) in (64) {
        %v = memref.load %a[%i] : !row
        %w = arith.addi %v, %old : i32
        memref.store %w, %a[%i] : !row
      } {mapping = [#gpu.thread<x>]}
    }
  } {mapping = [#gpu.block<x>]}
  return
}

func.func private @square(%v: i32) -> i32 {
  %w = arith.muli %v, %v : i32
  return %w : i32
}

// CHECK-LABEL: func @pure_call_is_repeated
// CHECK: call @square
// inputs: 64xi32 5
func.func @pure_call_is_repeated(%a: !row, %v: i32) {
  scf.forall (%b) in (1) {
    %w = func.call @square(%v) : (i32) -> i32
    scf.forall (%i) in (64) {
      memref.store %w, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @one_lane_writes_and_broadcasts
// CHECK: scf.if
// CHECK-NEXT: memref.atomic_rmw
// CHECK: nvvm.bar.warp.sync
func.func @one_lane_writes_and_broadcasts(%a: memref<3x32xi32> {llvm.noalias}, %s: memref<3xi32>) {
  %c7 = arith.constant 7 : i32
  scf.forall (%w) in (3) {
    %old = memref.atomic_rmw addi %c7, %s[%w] : (i32, memref<3xi32>) -> i32
    scf.forall (%l) in (32) {
      memref.store %old, %a[%w, %l] : memref<3x32xi32>
    } {mapping = [#gpu.lane<linear_dim_0>]}
  } {mapping = [#gpu.warp<x>]}
  return
}

// CHECK-LABEL: func @collective_runs_on_all_lanes
// CHECK: gpu.subgroup_reduce
// CHECK: scf.if
// CHECK-NEXT: memref.store
func.func @collective_runs_on_all_lanes(%s: memref<3xi32>) {
  scf.forall (%w) in (3) {
    %v = arith.index_cast %w : index to i32
    %most = gpu.subgroup_reduce maxsi %v : (i32) -> i32
    memref.store %most, %s[%w] : memref<3xi32>
  } {mapping = [#gpu.warp<x>]}
  return
}
