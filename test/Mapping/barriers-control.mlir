// Barriers in and around sequential control flow.
// RUN: heddle-opt %s --heddle-map | FileCheck %s %{exact-barriers}

!row = memref<64xindex>
!pair = memref<2x64xindex>
#reverse = affine_map<(i) -> (63 - i)>

// CHECK-LABEL: func @same_owner_in_every_iteration
func.func @same_owner_in_every_iteration(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  scf.forall (%block) in (1) {
    scf.for %t = %c0 to %c5 step %c1 {
      scf.forall (%i) in (64) {
        memref.store %i, %a[%i] : !row
      } {mapping = [#gpu.thread<x>]}
      scf.forall (%i) in (64) {
        %v = memref.load %a[%i] : !row
        memref.store %v, %b[%i] : !row
      } {mapping = [#gpu.thread<x>]}
    }
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @back_edge
// CHECK: scf.for
// CHECK-COUNT-2: gpu.barrier
func.func @back_edge(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  scf.forall (%block) in (1) {
    scf.for %t = %c0 to %c5 step %c1 {
      scf.forall (%i) in (64) {
        %v = memref.load %b[%i] : !row
        memref.store %v, %a[%i] : !row
      } {mapping = [#gpu.thread<x>]}
      scf.forall (%i) in (64) {
        %k = affine.apply #reverse(%i)
        %v = memref.load %a[%k] : !row
        memref.store %v, %b[%i] : !row
      } {mapping = [#gpu.thread<x>]}
    }
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @barrier_stays_outside_the_loop
// CHECK: memref.store
// CHECK: gpu.barrier
// CHECK: scf.for
func.func @barrier_stays_outside_the_loop(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  scf.forall (%block) in (1) {
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    scf.for %t = %c0 to %c5 step %c1 {
      scf.forall (%i) in (64) {
        %k = affine.apply #reverse(%i)
        %v = memref.load %a[%k] : !row
        memref.store %v, %b[%i] : !row
      } {mapping = [#gpu.thread<x>]}
    }
  } {mapping = [#gpu.block<x>]}
  return
}

// The next iteration writes the other half, so the back edge needs no barrier.
// CHECK-LABEL: func @double_buffering
// CHECK: scf.for
// CHECK: memref.store
// CHECK: gpu.barrier
// CHECK: memref.load
func.func @double_buffering(%a: !pair {llvm.noalias}, %b: !row) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  scf.forall (%block) in (1) {
    scf.for %t = %c0 to %c5 step %c1 {
      %side = affine.apply affine_map<(t) -> (t mod 2)>(%t)
      scf.forall (%i) in (64) {
        %v = memref.load %b[%i] : !row
        memref.store %v, %a[%side, %i] : !pair
      } {mapping = [#gpu.thread<x>]}
      scf.forall (%i) in (64) {
        %k = affine.apply #reverse(%i)
        %v = memref.load %a[%side, %k] : !pair
        memref.store %v, %b[%i] : !row
      } {mapping = [#gpu.thread<x>]}
    }
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @swapped_buffers
// CHECK: scf.for
// CHECK: gpu.barrier
func.func @swapped_buffers(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  scf.forall (%block) in (1) {
    scf.for %t = %c0 to %c5 step %c1 iter_args(%from = %a, %to = %b) -> (!row, !row) {
      scf.forall (%i) in (64) {
        %k = affine.apply #reverse(%i)
        %v = memref.load %from[%k] : !row
        memref.store %v, %to[%i] : !row
      } {mapping = [#gpu.thread<x>]}
      scf.yield %to, %from : !row, !row
    }
  } {mapping = [#gpu.block<x>]}
  return
}

// The two are distinct in one iteration, not from one iteration to the next.
// CHECK-LABEL: func @swapped_distinct_objects
// CHECK: scf.for
// CHECK: gpu.barrier
func.func @swapped_distinct_objects(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  scf.forall (%block) in (1) {
    scf.for %t = %c0 to %c5 step %c1 iter_args(%from = %a, %to = %b) -> (!row, !row) {
      %x, %y = memref.distinct_objects %from, %to : !row, !row
      scf.forall (%i) in (64) {
        %k = affine.apply #reverse(%i)
        %v = memref.load %x[%k] : !row
        memref.store %v, %y[%i] : !row
      } {mapping = [#gpu.thread<x>]}
      scf.yield %to, %from : !row, !row
    }
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @hazard_two_iterations_apart
// CHECK: scf.for
// CHECK: gpu.barrier
func.func @hazard_two_iterations_apart(%a: memref<7x64xindex>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  scf.forall (%block) in (1) {
    scf.for %t = %c0 to %c5 step %c1 {
      %later = affine.apply affine_map<(t) -> (t + 2)>(%t)
      scf.forall (%i) in (64) {
        %k = affine.apply #reverse(%i)
        %v = memref.load %a[%t, %k] : memref<7x64xindex>
        memref.store %v, %a[%later, %i] : memref<7x64xindex>
      } {mapping = [#gpu.thread<x>]}
    }
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @loop_that_may_not_run
// CHECK: scf.for
// CHECK: gpu.barrier
// CHECK: }
// CHECK: gpu.barrier
// CHECK: memref.load
// inputs: 64xindex 64xindex 0
func.func @loop_that_may_not_run(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.forall (%block) in (1) {
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    scf.for %t = %c0 to %n step %c1 {
      gpu.barrier
    }
    scf.forall (%i) in (64) {
      %k = affine.apply #reverse(%i)
      %v = memref.load %a[%k] : !row
      memref.store %v, %b[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @branch_that_may_not_run
// CHECK: scf.if
// CHECK: gpu.barrier
// CHECK: }
// CHECK: gpu.barrier
// CHECK: memref.load
// inputs: 64xindex 64xindex 0
func.func @branch_that_may_not_run(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}, %flag: i1) {
  scf.forall (%block) in (1) {
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    scf.if %flag {
      gpu.barrier
    }
    scf.forall (%i) in (64) {
      %k = affine.apply #reverse(%i)
      %v = memref.load %a[%k] : !row
      memref.store %v, %b[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @while_loop
// CHECK: scf.while
// CHECK-COUNT-2: gpu.barrier
func.func @while_loop(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  scf.forall (%block) in (1) {
    scf.while (%t = %c0) : (index) -> index {
      scf.forall (%i) in (64) {
        %v = memref.load %b[%i] : !row
        memref.store %v, %a[%i] : !row
      } {mapping = [#gpu.thread<x>]}
      %more = arith.cmpi ult, %t, %c5 : index
      scf.condition(%more) %t : index
    } do {
    ^bb0(%t: index):
      scf.forall (%i) in (64) {
        %k = affine.apply #reverse(%i)
        %v = memref.load %a[%k] : !row
        memref.store %v, %b[%i] : !row
      } {mapping = [#gpu.thread<x>]}
      %next = arith.addi %t, %c1 : index
      scf.yield %next : index
    }
  } {mapping = [#gpu.block<x>]}
  return
}
