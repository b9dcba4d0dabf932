// RUN: heddle-opt %s --heddle-map --mlir-print-local-scope | FileCheck %s --implicit-check-not=heddle
// RUN: heddle-opt %s --int-range-optimizations | FileCheck %s --check-prefix=RANGE

// The block has 96 threads, which bounds the id; the warp size does not.
// CHECK-LABEL: func @final_block
// CHECK: %[[ID:.*]] = affine.apply affine_map<()[s0, s1, s2] -> (s0 + s1 * 8 + s2 * 32)>()[%thread_id_x, %thread_id_y, %thread_id_z]
// CHECK: memref.store %{{.*}}[%[[ID]]]
// RANGE-LABEL: func @final_block
// RANGE: %[[MOST:.*]] = arith.cmpi ult, %{{.*}}, %c95{{[_ ]}}
// RANGE: memref.store %true
// RANGE: memref.store %[[MOST]]
func.func @final_block(%a: memref<96xi1>, %b: memref<96xi1>) {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %c8 = arith.constant 8 : index
  %c95 = arith.constant 95 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c8, %sy = %c4, %sz = %c3) {
    %id = heddle.linear_id
    %all = arith.cmpi ule, %id, %c95 : index
    %most = arith.cmpi ult, %id, %c95 : index
    memref.store %all, %a[%id] : memref<96xi1>
    memref.store %most, %b[%id] : memref<96xi1>
    gpu.terminator
  }
  return
}

// Mapping will widen this block, so its one thread says nothing of the id.
// CHECK-LABEL: func @block_still_to_be_mapped
// CHECK: arith.cmpi ult, %thread_id_x, %c1{{[_ ]}}
// RANGE-LABEL: func @block_still_to_be_mapped
// RANGE: %[[FIRST:.*]] = arith.cmpi ult, %{{.*}}, %c1{{[_ ]}}
// RANGE: memref.store %[[FIRST]]
// RANGE: memref.store %true
func.func @block_still_to_be_mapped(%a: memref<64xi1>, %b: memref<64xi1>) {
  %c1 = arith.constant 1 : index
  %c1024 = arith.constant 1024 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    scf.forall (%i) in (64) {
      %id = heddle.linear_id
      %first = arith.cmpi ult, %id, %c1 : index
      %all = arith.cmpi ult, %id, %c1024 : index
      memref.store %first, %a[%i] : memref<64xi1>
      memref.store %all, %b[%i] : memref<64xi1>
    } {mapping = [#gpu.thread<x>]}
    gpu.terminator
  }
  return
}
