// RUN: heddle-opt %s --heddle-map | FileCheck %s %{exact-barriers}

!half = memref<12800xindex, #gpu.address_space<workgroup>>

// The user's code has no hazard until its two buffers share bytes.
// CHECK-LABEL: func @packing_in_code_of_each_thread
// CHECK: dynamic_shared_memory_size %c102400_i32
// CHECK: memref.load
// CHECK-NEXT: gpu.barrier
func.func @packing_in_code_of_each_thread(%a: memref<64xindex> {llvm.noalias}, %b: memref<64xindex>) {
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c64, %sy = %c1, %sz = %c1) {
    %t = memref.alloc() : !half
    %u = memref.alloc() : !half
    %k = affine.apply affine_map<(i) -> (63 - i)>(%tx)
    memref.store %tx, %t[%tx] : !half
    %v = memref.load %t[%tx] : !half
    memref.store %v, %u[%k] : !half
    %w = memref.load %u[%k] : !half
    memref.store %w, %a[%tx] : memref<64xindex>
    scf.forall (%i) in (64) {
      memref.store %i, %b[%i] : memref<64xindex>
    } {mapping = [#gpu.thread<x>]}
    gpu.terminator
  }
  return
}

// An attribution cannot state an alignment, so both buffers are views of one.
// CHECK-LABEL: func @alignment_is_kept
// CHECK: workgroup(%{{[^ ]+}} : memref<{{[0-9]+}}xi8, #gpu.address_space<workgroup>>)
// CHECK: memref.view %{{.*}}[%c{{0|16}}{{(_[0-9]+)?}}][] {{.*}} to memref<64xf32
// CHECK: gpu.barrier
func.func @alignment_is_kept(%a: memref<64x4xf32>, %from: memref<64xf32>) {
  %c0 = arith.constant 0 : index
  scf.forall (%b) in (1) {
    %odd = memref.alloc() : memref<3xf32>
    %t = memref.alloc() {alignment = 16} : memref<64xf32>
    %head = memref.subview %from[8] [3] [1] : memref<64xf32> to memref<3xf32, strided<[1], offset: 8>>
    memref.copy %head, %odd : memref<3xf32, strided<[1], offset: 8>> to memref<3xf32>
    memref.copy %from, %t : memref<64xf32> to memref<64xf32>
    scf.forall (%i) in (64) {
      %v = vector.load %t[%c0] {alignment = 16} : memref<64xf32>, vector<4xf32>
      vector.store %v, %a[%i, %c0] : memref<64x4xf32>, vector<4xf32>
      %w = memref.load %odd[%c0] : memref<3xf32>
      memref.store %w, %a[%i, %c0] : memref<64x4xf32>
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}
