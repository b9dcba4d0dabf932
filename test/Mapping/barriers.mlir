// Two accesses need a barrier only if different threads reach the same bytes.
// RUN: heddle-opt %s --heddle-map | FileCheck %s %{exact-barriers}

!row = memref<64xindex>
#reverse = affine_map<(i) -> (63 - i)>

// CHECK-LABEL: func @same_thread
func.func @same_thread(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}) {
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

// CHECK-LABEL: func @read_after_write
// CHECK: memref.store
// CHECK: gpu.barrier
// CHECK: memref.load
func.func @read_after_write(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}) {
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

// CHECK-LABEL: func @write_after_read
// CHECK: memref.load
// CHECK: gpu.barrier
// CHECK: memref.store
func.func @write_after_read(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}) {
  scf.forall (%block) in (1) {
    scf.forall (%i) in (64) {
      %k = affine.apply #reverse(%i)
      %v = memref.load %a[%k] : !row
      memref.store %v, %b[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @write_after_write
// CHECK: memref.store
// CHECK: gpu.barrier
// CHECK: memref.store
func.func @write_after_write(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}) {
  scf.forall (%block) in (1) {
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %k = affine.apply #reverse(%i)
      memref.store %i, %a[%k] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @reads_alone
func.func @reads_alone(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}) {
  scf.forall (%block) in (1) {
    scf.forall (%i) in (64) {
      %v = memref.load %a[%i] : !row
      memref.store %v, %b[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %k = affine.apply #reverse(%i)
      %v = memref.load %a[%k] : !row
      memref.store %v, %b[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @even_and_odd
func.func @even_and_odd(%a: memref<128xindex> {llvm.noalias}, %b: !row) {
  scf.forall (%block) in (1) {
    scf.forall (%i) in (64) {
      %k = affine.apply affine_map<(i) -> (2 * i)>(%i)
      memref.store %i, %a[%k] : memref<128xindex>
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %k = affine.apply affine_map<(i) -> (127 - 2 * i)>(%i)
      %v = memref.load %a[%k] : memref<128xindex>
      memref.store %v, %b[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @index_from_memory
// CHECK: memref.store
// CHECK: gpu.barrier
// CHECK: memref.load
func.func @index_from_memory(%a: memref<100xindex> {llvm.noalias}, %b: !row) {
  scf.forall (%block) in (1) {
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : memref<100xindex>
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %k = memref.load %b[%i] : !row
      %v = memref.load %a[%k] : memref<100xindex>
      memref.store %v, %b[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @arguments_may_overlap
// CHECK: memref.store
// CHECK: gpu.barrier
// CHECK: memref.load
func.func @arguments_may_overlap(%a: !row, %b: !row) {
  scf.forall (%block) in (1) {
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %v = memref.load %b[%i] : !row
      memref.store %v, %b[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @distinct_objects
func.func @distinct_objects(%x: !row, %y: !row) {
  %a, %b = memref.distinct_objects %x, %y : !row, !row
  scf.forall (%block) in (1) {
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %v = memref.load %b[%i] : !row
      memref.store %v, %b[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @one_barrier_for_two_hazards
// CHECK-COUNT-2: memref.store
// CHECK: gpu.barrier
// CHECK-COUNT-2: memref.load
func.func @one_barrier_for_two_hazards(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}, %c: !row {llvm.noalias}, %d: !row) {
  scf.forall (%block) in (1) {
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      memref.store %i, %b[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %k = affine.apply #reverse(%i)
      %v = memref.load %a[%k] : !row
      memref.store %v, %c[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %k = affine.apply #reverse(%i)
      %v = memref.load %b[%k] : !row
      memref.store %v, %d[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @atomics_that_commute
func.func @atomics_that_commute(%a: memref<64xi32>) {
  %c3 = arith.constant 3 : i32
  scf.forall (%block) in (1) {
    scf.forall (%i) in (64) {
      memref.atomic_rmw addi %c3, %a[%i] : (i32, memref<64xi32>) -> i32
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %k = affine.apply #reverse(%i)
      memref.atomic_rmw addi %c3, %a[%k] : (i32, memref<64xi32>) -> i32
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @atomics_that_do_not_commute
// CHECK: addi
// CHECK: gpu.barrier
// CHECK: maxs
func.func @atomics_that_do_not_commute(%a: memref<64xi32>) {
  %c3 = arith.constant 3 : i32
  scf.forall (%block) in (1) {
    scf.forall (%i) in (64) {
      memref.atomic_rmw addi %c3, %a[%i] : (i32, memref<64xi32>) -> i32
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %k = affine.apply #reverse(%i)
      memref.atomic_rmw maxs %c3, %a[%k] : (i32, memref<64xi32>) -> i32
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @barrier_of_the_user_is_enough
// CHECK: memref.store
// CHECK: gpu.barrier
// CHECK: memref.load
func.func @barrier_of_the_user_is_enough(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}) {
  scf.forall (%block) in (1) {
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    gpu.barrier
    scf.forall (%i) in (64) {
      %k = affine.apply #reverse(%i)
      %v = memref.load %a[%k] : !row
      memref.store %v, %b[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}
