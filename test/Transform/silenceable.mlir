// A refusal can be silenced, and changes nothing, not even the kernels before it.
// RUN: heddle-opt %s > %t.before
// RUN: heddle-opt %s --transform-interpreter --verify-diagnostics > %t.after
// RUN: diff %t.before %t.after
// RUN: not heddle-opt %s --heddle-map --mlir-print-ir-after-failure 2>&1 \
// RUN:   | FileCheck %s --implicit-check-not=gpu.launch

// CHECK: error: this kernel needs 400000 bytes
// CHECK: IR Dump After
// CHECK-COUNT-3: scf.forall

!op = !transform.any_op

func.func @main(%a: memref<64xindex>) {
  scf.forall (%i) in (64) {
    memref.store %i, %a[%i] : memref<64xindex>
  } {mapping = [#gpu.block<x>]}
  scf.forall (%b) in (1) {
    %t = memref.alloc() : memref<50000xindex>
    scf.forall (%i) in (64) {
      memref.store %i, %t[%i] : memref<50000xindex>
    } {mapping = [#gpu.thread<x>]}
    %last = affine.load %t[63] : memref<50000xindex>
    memref.store %last, %a[%b] : memref<64xindex>
  } {mapping = [#gpu.block<x>]}
  return
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    transform.sequence %root : !op failures(suppress) {
    ^bb0(%all: !op):
      %function = transform.structured.match ops{["func.func"]} in %all : (!op) -> !op
      transform.heddle.map_forall %function generate_gpu_launch : (!op) -> !op
    }
    %reached = transform.param.constant 1 : i64 -> !transform.param<i64>
    // expected-remark @below {{1 : i64}}
    transform.debug.emit_param_as_remark %reached : !transform.param<i64>
    transform.yield
  }
}
