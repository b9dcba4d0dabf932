// A buffer belongs to the group that allocates it.
// RUN: heddle-opt %s --heddle-map | FileCheck %s %{exact-barriers} \
// RUN:   --implicit-check-not='memref.alloc(' --implicit-check-not=memref.dealloc

!row = memref<64xi32>
!rows = memref<4x32xi32>
!square = memref<32x32xi32>
!half = memref<25600xi32>
#reverse = affine_map<(i) -> (63 - i)>

// CHECK-LABEL: func @block_buffer_is_an_attribution
// CHECK: workgroup(%{{.*}} : memref<64xi32, #gpu.address_space<workgroup>>)
// CHECK: gpu.barrier
func.func @block_buffer_is_an_attribution(%a: !row) {
  scf.forall (%b) in (1) {
    %t = memref.alloc() : !row
    scf.forall (%i) in (64) {
      %v = memref.load %a[%i] : !row
      memref.store %v, %t[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %k = affine.apply #reverse(%i)
      %v = memref.load %t[%k] : !row
      memref.store %v, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    memref.dealloc %t : !row
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @each_warp_has_a_slice
// CHECK: workgroup(%[[ALL:[^ ]+]] : memref<512xi8, #gpu.address_space<workgroup>>)
// CHECK: memref.view %[[ALL]]
// CHECK: nvvm.bar.warp.sync
func.func @each_warp_has_a_slice(%a: !rows) {
  scf.forall (%w) in (4) {
    %t = memref.alloca() : memref<32xi32>
    scf.forall (%l) in (32) {
      %v = memref.load %a[%w, %l] : !rows
      memref.store %v, %t[%l] : memref<32xi32>
    } {mapping = [#gpu.lane<linear_dim_0>]}
    scf.forall (%l) in (32) {
      %k = affine.apply affine_map<(l) -> (31 - l)>(%l)
      %v = memref.load %t[%k] : memref<32xi32>
      memref.store %v, %a[%w, %l] : !rows
    } {mapping = [#gpu.lane<linear_dim_0>]}
  } {mapping = [#gpu.warp<x>]}
  return
}

// CHECK-LABEL: func @thread_buffer_is_private
// CHECK-NOT: workgroup
// CHECK: memref.alloca(){{.*}} : memref<2xindex>
func.func @thread_buffer_is_private(%a: memref<64xindex>) {
  %c1 = arith.constant 1 : index
  scf.forall (%i) in (64) {
    %t = memref.alloc() : memref<2xindex>
    memref.store %i, %t[%c1] : memref<2xindex>
    %v = memref.load %t[%c1] : memref<2xindex>
    memref.store %v, %a[%i] : memref<64xindex>
    memref.dealloc %t : memref<2xindex>
  } {mapping = [#gpu.thread<x>]}
  return
}

// CHECK-LABEL: func @dynamic_size_takes_its_bound
// CHECK: workgroup(%{{.*}} : memref<256xi8, #gpu.address_space<workgroup>>)
// CHECK: gpu.barrier
func.func @dynamic_size_takes_its_bound(%a: memref<2x64xi32>) {
  scf.forall (%b) in (2) {
    %n = affine.min affine_map<(b) -> (64, 100 - 64 * b)>(%b)
    %t = memref.alloc(%n) : memref<?xi32>
    scf.forall (%i) in (%n) {
      %v = memref.load %a[%b, %i] : memref<2x64xi32>
      memref.store %v, %t[%i] : memref<?xi32>
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (%n) {
      %k = affine.apply affine_map<(i, n) -> (n - 1 - i)>(%i, %n)
      %v = memref.load %t[%k] : memref<?xi32>
      memref.store %v, %a[%b, %i] : memref<2x64xi32>
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @above_48_kib_is_dynamic
// CHECK: dynamic_shared_memory_size %c102400_i32
// CHECK: gpu.dynamic_shared_memory
// CHECK: gpu.barrier
func.func @above_48_kib_is_dynamic(%a: !half) {
  scf.forall (%b) in (1) {
    %t = memref.alloc() : !half
    scf.forall (%i) in (25600) {
      %v = memref.load %a[%i] : !half
      memref.store %v, %t[%i] : !half
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (25600) {
      %k = affine.apply affine_map<(i) -> (25599 - i)>(%i)
      %v = memref.load %t[%k] : !half
      memref.store %v, %a[%i] : !half
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// Only one buffer fits. The middle barrier is for the bytes that they share.
// CHECK-LABEL: func @buffers_share_bytes_to_fit
// CHECK: dynamic_shared_memory_size %c102400_i32
// CHECK-COUNT-3: gpu.barrier
func.func @buffers_share_bytes_to_fit(%a: !row) {
  scf.forall (%b) in (1) {
    %t = memref.alloc() : !half
    %u = memref.alloc() : !half
    scf.forall (%i) in (64) {
      %v = memref.load %a[%i] : !row
      memref.store %v, %t[%i] : !half
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %k = affine.apply #reverse(%i)
      %v = memref.load %t[%k] : !half
      memref.store %v, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %v = memref.load %a[%i] : !row
      memref.store %v, %u[%i] : !half
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %k = affine.apply affine_map<(i) -> (i floordiv 2)>(%i)
      %v = memref.load %u[%k] : !half
      memref.store %v, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @small_buffers_stay_apart
// CHECK: workgroup(%{{.*}} : memref<64xi32, {{.*}}>, %{{.*}} : memref<64xi32, {{.*}}>)
// CHECK: gpu.barrier
func.func @small_buffers_stay_apart(%a: !row) {
  scf.forall (%b) in (1) {
    %t = memref.alloc() : !row
    %u = memref.alloc() : !row
    memref.copy %a, %t : !row to !row
    memref.copy %t, %a : !row to !row
    memref.copy %a, %u : !row to !row
    scf.forall (%i) in (64) {
      %k = affine.apply #reverse(%i)
      %v = memref.load %u[%k] : !row
      memref.store %v, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @read_across_banks_is_padded
// CHECK: workgroup(%{{.*}} : memref<32x33xi32,
// CHECK: gpu.barrier
func.func @read_across_banks_is_padded(%a: !square) {
  scf.forall (%b) in (1) {
    %t = memref.alloc() : !square
    memref.copy %a, %t : !square to !square
    scf.forall (%i, %j) in (32, 32) {
      %v = memref.load %t[%j, %i] : !square
      memref.store %v, %a[%i, %j] : !square
    } {mapping = [#gpu.thread<y>, #gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @read_along_rows_is_not_padded
// CHECK: workgroup(%{{.*}} : memref<32x32xi32,
// CHECK: gpu.barrier
func.func @read_along_rows_is_not_padded(%a: !square) {
  scf.forall (%b) in (1) {
    %t = memref.alloc() : !square
    memref.copy %a, %t : !square to !square
    scf.forall (%i, %j) in (32, 32) {
      %k = affine.apply affine_map<(i) -> (31 - i)>(%i)
      %v = memref.load %t[%k, %j] : !square
      memref.store %v, %a[%i, %j] : !square
    } {mapping = [#gpu.thread<y>, #gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @observable_layout_is_not_padded
// CHECK: workgroup(%{{.*}} : memref<32x32xi32,
// CHECK: gpu.barrier
func.func @observable_layout_is_not_padded(%a: !square, %flat: memref<1024xi32>) {
  scf.forall (%b) in (1) {
    %t = memref.alloc() : !square
    %all = memref.collapse_shape %t [[0, 1]] : !square into memref<1024xi32>
    memref.copy %flat, %all : memref<1024xi32> to memref<1024xi32>
    scf.forall (%i, %j) in (32, 32) {
      %v = memref.load %t[%j, %i] : !square
      memref.store %v, %a[%i, %j] : !square
    } {mapping = [#gpu.thread<y>, #gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// The launch's one thread becomes a block, which shares what was private.
// CHECK-LABEL: func @private_attribution_is_widened
// CHECK: workgroup(
// CHECK-NOT: private(
// CHECK: gpu.barrier
func.func @private_attribution_is_widened(%a: !row) {
  %c1 = arith.constant 1 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1)
             private(%t : memref<64xi32, #gpu.address_space<private>>) {
    memref.copy %a, %t : !row to memref<64xi32, #gpu.address_space<private>>
    scf.forall (%i) in (64) {
      %k = affine.apply #reverse(%i)
      %v = memref.load %t[%k] : memref<64xi32, #gpu.address_space<private>>
      memref.store %v, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    gpu.terminator
  }
  return
}
