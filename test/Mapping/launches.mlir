// RUN: heddle-opt %s --heddle-map 2> %t.remarks | FileCheck %s %{exact-barriers} --implicit-check-not=scf.forall
// RUN: FileCheck %s --check-prefix=REMARK --implicit-check-not=remark: < %t.remarks

!row = memref<64xindex>

// CHECK-LABEL: func @one_launch_for_each_loop
// CHECK: gpu.launch
// CHECK: gpu.terminator
// CHECK: scf.for
// CHECK: gpu.launch
func.func @one_launch_for_each_loop(%a: !row) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  scf.forall (%i) in (64) {
    memref.store %i, %a[%i] : !row
  } {mapping = [#gpu.block<x>]}
  scf.for %t = %c0 to %c3 step %c1 {
    scf.forall (%i) in (64) {
      %v = memref.load %a[%i] : !row
      %w = arith.addi %v, %t : index
      memref.store %w, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  }
  return
}

// CHECK-LABEL: func @empty_grid_is_not_launched
// CHECK: scf.if
// CHECK-NEXT: gpu.launch
// inputs: 64xindex 0
func.func @empty_grid_is_not_launched(%a: !row, %n: index) {
  scf.forall (%i) in (%n) {
    memref.store %i, %a[%i] : !row
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @async_launch_keeps_its_tokens
// CHECK: %[[READY:.*]] = gpu.wait async
// CHECK-NOT: scf.if
// CHECK: %[[DONE:.*]] = gpu.launch async [%[[READY]]]
// CHECK: gpu.wait [%[[DONE]]]
// inputs: 64xindex 0
func.func @async_launch_keeps_its_tokens(%a: !row, %n: index) {
  %c1 = arith.constant 1 : index
  %ready = gpu.wait async
  %done = gpu.launch async [%ready] blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
                                    threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    scf.forall (%i) in (%n) {
      memref.store %i, %a[%i] : !row
    } {mapping = [#gpu.block<x>]}
    gpu.terminator
  }
  gpu.wait [%done]
  return
}

// CHECK-LABEL: func @bound_computed_in_the_launch_strides
// CHECK: gpu.launch
// CHECK: memref.load
// CHECK: scf.for
func.func @bound_computed_in_the_launch_strides(%a: memref<100xindex> {llvm.noalias}, %count: memref<index>) {
  %c1 = arith.constant 1 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    %n = memref.load %count[] : memref<index>
    scf.forall (%i) in (%n) {
      memref.store %i, %a[%i] : memref<100xindex>
    } {mapping = [#gpu.block<x>]}
    gpu.terminator
  }
  return
}

// CHECK-LABEL: func @serial_code_keeps_its_id_and_size
// CHECK: %[[ID:.*]] = gpu.thread_id x
// CHECK: arith.addi %c0{{(_[0-9]+)?}}, %c1{{[_ ]}}
// CHECK: memref.store %{{.*}}[%[[ID]]]
func.func @serial_code_keeps_its_id_and_size(%a: !row) {
  %c1 = arith.constant 1 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    %v = arith.addi %tx, %sx : index
    scf.forall (%i) in (64) {
      memref.store %v, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    gpu.terminator
  }
  return
}

// The store is each thread's already, and the user's barrier is enough.
// CHECK-LABEL: func @code_of_each_thread_is_left
// CHECK: workgroup(
// CHECK-NOT: scf.if
// CHECK: memref.store
// CHECK-NEXT: gpu.barrier
func.func @code_of_each_thread_is_left(%a: !row) {
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c64, %sy = %c1, %sz = %c1)
             workgroup(%tile : memref<64xindex, #gpu.address_space<workgroup>>) {
    memref.store %tx, %tile[%tx] : memref<64xindex, #gpu.address_space<workgroup>>
    gpu.barrier
    scf.forall (%i) in (64) {
      %k = affine.apply affine_map<(i) -> (63 - i)>(%i)
      %v = memref.load %tile[%k] : memref<64xindex, #gpu.address_space<workgroup>>
      memref.store %v, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    gpu.terminator
  }
  return
}

// CHECK-LABEL: func @dependent_block_loops_keep_one_block
// CHECK: blocks({{[^)]*}}) in (%{{[^ ]+}} = %c1{{(_[0-9]+)?}}, {{.*}} threads
// CHECK-COUNT-2: scf.for
func.func @dependent_block_loops_keep_one_block(%a: !row {llvm.noalias}, %b: !row) {
  %c1 = arith.constant 1 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    // REMARK: :[[@LINE+1]]:5: remark: this loop runs on one block
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !row
    } {mapping = [#gpu.block<x>]}
    scf.forall (%i) in (64) {
      %k = affine.apply affine_map<(i) -> (63 - i)>(%i)
      %v = memref.load %a[%k] : !row
      memref.store %v, %b[%i] : !row
    } {mapping = [#gpu.block<x>]}
    gpu.terminator
  }
  return
}

// CHECK-LABEL: func @independent_block_loops_share_the_grid
// CHECK: blocks({{[^)]*}}) in (%{{[^ ]+}} = %c64{{(_[0-9]+)?}}, {{.*}} threads
func.func @independent_block_loops_share_the_grid(%a: !row {llvm.noalias}, %b: !row) {
  %c1 = arith.constant 1 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !row
    } {mapping = [#gpu.block<x>]}
    scf.forall (%i) in (64) {
      %v = memref.load %a[%i] : !row
      memref.store %v, %b[%i] : !row
    } {mapping = [#gpu.block<x>]}
    gpu.terminator
  }
  return
}

// CHECK-LABEL: func @code_between_block_axes
// CHECK: blocks({{[^)]*}}) in (%{{[^ ]+}} = %c1{{(_[0-9]+)?}}, %{{[^ ]+}} = %c4{{(_[0-9]+)?}}, {{.*}} threads
func.func @code_between_block_axes(%a: memref<4x8xindex> {llvm.noalias}, %b: memref<4xindex>) {
  // REMARK: :[[@LINE+1]]:3: remark: the block loops inside this one run on one block
  scf.forall (%i) in (4) {
    memref.store %i, %b[%i] : memref<4xindex>
    scf.forall (%j) in (8) {
      %v = memref.load %b[%i] : memref<4xindex>
      memref.store %v, %a[%i, %j] : memref<4x8xindex>
    } {mapping = [#gpu.block<x>]}
  } {mapping = [#gpu.block<y>]}
  return
}

// CHECK-LABEL: func @effect_of_each_thread_keeps_one_block
// CHECK: blocks({{[^)]*}}) in (%{{[^ ]+}} = %c1{{(_[0-9]+)?}}, {{.*}} threads
func.func @effect_of_each_thread_keeps_one_block(%a: !row {llvm.noalias}, %b: !row) {
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c64, %sy = %c1, %sz = %c1) {
    // REMARK: :[[@LINE+1]]:5: remark: the launch keeps one block
    memref.store %tx, %b[%tx] : !row
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !row
    } {mapping = [#gpu.block<x>]}
    gpu.terminator
  }
  return
}
