// An op with unknown effects runs once, and touches everything.
// RUN: heddle-opt %s --heddle-map | FileCheck %s %{exact-barriers}

!row = memref<64xindex>

func.func private @opaque()

// CHECK-LABEL: func @unknown_call
// CHECK: memref.store
// CHECK: gpu.barrier
// CHECK: scf.if
// CHECK-NEXT: call @opaque
// CHECK: gpu.barrier
// CHECK: memref.load
func.func @unknown_call(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}) {
  scf.forall (%block) in (1) {
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    func.call @opaque() : () -> ()
    scf.forall (%i) in (64) {
      %v = memref.load %a[%i] : !row
      memref.store %v, %b[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}
