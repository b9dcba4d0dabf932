// Handles survive both steps, which may be given the loop itself.
// RUN: heddle-opt %s --transform-interpreter --verify-diagnostics | FileCheck %s

!op = !transform.any_op

// CHECK-LABEL: func @main
// CHECK-SAME: attributes {seen}
// CHECK: gpu.launch
// CHECK: scf.if
// CHECK: memref.store {{.*}} {seen}
// CHECK: scf.for
// CHECK: memref.store {{.*}} {seen}
// CHECK: } {seen}
func.func @main(%a: memref<4x100xindex> {llvm.noalias}, %b: memref<4xindex>) {
  scf.forall (%i) in (4) {
    // expected-remark @below {{still here}}
    memref.store %i, %b[%i] : memref<4xindex>
    scf.forall (%j) in (100) {
      // expected-remark @below {{still here}}
      memref.store %j, %a[%i, %j] : memref<4x100xindex>
    } {mapping = [#gpu.thread<x>]}
  } {outer, mapping = [#gpu.block<x>]}
  return
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %function = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    %stores = transform.structured.match ops{["memref.store"]} in %root : (!op) -> !op
    %loop = transform.structured.match attributes {outer} in %root : (!op) -> !op
    %launch = transform.heddle.map_forall_to_blocks %loop generate_gpu_launch : (!op) -> !op
    transform.heddle.map_nested_forall_to_threads %launch block_dims = [32] : (!op) -> !op
    transform.debug.emit_remark_at %stores, "still here" : !op
    transform.annotate %stores "seen" : !op
    transform.annotate %launch "seen" : !op
    transform.annotate %function "seen" : !op
    %left = transform.num_associations %loop : (!op) -> !transform.param<i64>
    // expected-remark @below {{0 : i64}}
    transform.debug.emit_param_as_remark %left : !transform.param<i64>
    transform.yield
  }
}
