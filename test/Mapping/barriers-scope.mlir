// A barrier has the narrowest scope that will do, and its whole group reaches it.
// RUN: heddle-opt %s --heddle-map 2> %t.remarks | FileCheck %s %{exact-barriers}
// RUN: FileCheck %s --check-prefix=REMARK --implicit-check-not=remark: < %t.remarks
// RUN: heddle-opt %s --heddle-map=target=gfx942 | FileCheck %s --check-prefix=AMD

// AMD-NOT: nvvm

!row = memref<64xindex>
!rows = memref<40x128xindex>

// CHECK-LABEL: func @exchange_within_warps
// CHECK: memref.store
// CHECK: nvvm.bar.warp.sync
// CHECK: memref.load
func.func @exchange_within_warps(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}) {
  scf.forall (%block) in (1) {
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %k = affine.apply affine_map<(i) -> (i + 1 - (i mod 2) * 2)>(%i)
      %v = memref.load %a[%k] : !row
      memref.store %v, %b[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @one_thread_crosses_a_warp
// CHECK: memref.store
// CHECK: gpu.barrier
// CHECK: memref.load
func.func @one_thread_crosses_a_warp(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}) {
  scf.forall (%block) in (1) {
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (32) {
      %k = affine.apply affine_map<(i) -> (i + 1)>(%i)
      %v = memref.load %a[%k] : !row
      memref.store %v, %b[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @lanes_of_striding_warps
// CHECK: scf.for
// CHECK: memref.store
// CHECK: nvvm.bar.warp.sync %c-1_i32
// CHECK: memref.load
func.func @lanes_of_striding_warps(%a: !rows {llvm.noalias}, %b: !rows) {
  scf.forall (%r) in (40) {
    scf.forall (%i) in (32) {
      memref.store %i, %a[%r, %i] : !rows
    } {mapping = [#gpu.lane<linear_dim_0>]}
    scf.forall (%i) in (32) {
      %k = affine.apply affine_map<(i) -> (31 - i)>(%i)
      %v = memref.load %a[%r, %k] : !rows
      memref.store %v, %b[%r, %i] : !rows
    } {mapping = [#gpu.lane<linear_dim_0>]}
  } {mapping = [#gpu.warp<x>]}
  return
}

// CHECK-LABEL: func @rows_of_half_a_warp
// CHECK: %[[MASK:.*]] = arith.shli %c65535_i32
// CHECK: nvvm.bar.warp.sync %[[MASK]]
func.func @rows_of_half_a_warp(%a: !rows {llvm.noalias}, %b: !rows) {
  scf.forall (%r) in (3) {
    scf.forall (%i) in (16) {
      memref.store %i, %a[%r, %i] : !rows
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (16) {
      %k = affine.apply affine_map<(i) -> (15 - i)>(%i)
      %v = memref.load %a[%r, %k] : !rows
      memref.store %v, %b[%r, %i] : !rows
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.thread<y>]}
  return
}

// Rows have no barrier of their own, so idle rows go through the loop too.
// CHECK-LABEL: func @rows_that_straddle_warps
// CHECK: scf.for %{{[^ ]+}} = %c0{{[_ ]}}
// CHECK: scf.if
// CHECK: memref.store
// CHECK-NEXT: }
// CHECK-NEXT: gpu.barrier
func.func @rows_that_straddle_warps(%a: !rows {llvm.noalias}, %b: !rows) {
  scf.forall (%r) in (40) {
    scf.forall (%i) in (48) {
      memref.store %i, %a[%r, %i] : !rows
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (48) {
      %k = affine.apply affine_map<(i) -> (47 - i)>(%i)
      %v = memref.load %a[%r, %k] : !rows
      memref.store %v, %b[%r, %i] : !rows
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.thread<y>]}
  return
}

// CHECK-LABEL: func @warpgroups
// CHECK: memref.store
// CHECK: gpu.barrier
// CHECK: memref.load
func.func @warpgroups(%a: !rows {llvm.noalias}, %b: !rows) {
  scf.forall (%r) in (2) {
    scf.forall (%i) in (128) {
      memref.store %i, %a[%r, %i] : !rows
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (128) {
      %k = affine.apply affine_map<(i) -> (127 - i)>(%i)
      %v = memref.load %a[%r, %k] : !rows
      memref.store %v, %b[%r, %i] : !rows
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.warpgroup<x>]}
  return
}

// CHECK-LABEL: func @rows_that_diverge
// CHECK: memref.store
func.func @rows_that_diverge(%a: !rows {llvm.noalias}, %b: !rows) {
  // REMARK: :[[@LINE+1]]:3: remark: the loops inside this one run on the first thread of its group
  scf.forall (%r) in (4) {
    %odd = arith.index_cast %r : index to i1
    scf.if %odd {
      scf.forall (%i) in (48) {
        memref.store %i, %a[%r, %i] : !rows
      } {mapping = [#gpu.thread<x>]}
      scf.forall (%i) in (48) {
        %k = affine.apply affine_map<(i) -> (47 - i)>(%i)
        %v = memref.load %a[%r, %k] : !rows
        memref.store %v, %b[%r, %i] : !rows
      } {mapping = [#gpu.thread<x>]}
    }
  } {mapping = [#gpu.thread<y>]}
  return
}
