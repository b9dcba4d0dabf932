// RUN: heddle-api-test %s > %t.mlir
// RUN: FileCheck %s %{exact-barriers} --implicit-check-not=gpu.thread_id \
// RUN:   --implicit-check-not=gpu.block_id --implicit-check-not=scf.forall < %t.mlir
// RUN: heddle check %t.mlir --reference %S/Inputs/in-order.mlir

!rows = memref<4x64xindex>

// CHECK-LABEL: func private @kernel
// CHECK-SAME: %[[A:[^:]+]]: memref{{.*}}, %[[B:[^:]+]]: memref{{.*}}, %[[BLOCK:[^:]+]]: index, %[[THREAD:[^:]+]]: index)
// CHECK: memref.store %[[THREAD]], %[[A]][%[[BLOCK]], %[[THREAD]]]
// CHECK: gpu.barrier
// CHECK: memref.store %{{.*}}, %[[B]][%[[BLOCK]], %[[THREAD]]]
func.func private @kernel(%a: !rows {llvm.noalias}, %b: !rows {llvm.noalias}, %block: index, %thread: index)
    attributes {kernel, grid = array<i64: 4>, block = array<i64: 64>} {
  scf.forall (%i) in (4) {
    scf.forall (%j) in (64) {
      memref.store %j, %a[%i, %j] : !rows
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%j) in (64) {
      %k = affine.apply affine_map<(j) -> (63 - j)>(%j)
      %v = memref.load %a[%i, %k] : !rows
      memref.store %v, %b[%i, %j] : !rows
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// Stands in for that compiler's runtime.
// CHECK-LABEL: func @main
func.func @main(%a: !rows, %b: !rows) {
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c64 = arith.constant 64 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c4, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c64, %sy = %c1, %sz = %c1) {
    func.call @kernel(%a, %b, %bx, %tx) : (!rows, !rows, index, index) -> ()
    gpu.terminator
  }
  return
}
