// Mapping blocks leaves the finer loops, and a later step still knows that the
// former loop body runs once, even after the IR has been printed and cleaned.
// RUN: heddle-opt %s --transform-interpreter=entry-point=blocks > %t.mlir
// RUN: FileCheck %s --check-prefix=BLOCKS < %t.mlir
// RUN: heddle-opt %t.mlir --canonicalize --cse --transform-interpreter=entry-point=threads \
// RUN:   | FileCheck %s --check-prefix=THREADS

!op = !transform.any_op

// BLOCKS: blocks({{[^)]*}}) in (%{{[^ ]+}} = %c4{{(_[0-9]+)?}}, {{.*}} threads({{[^)]*}}) in (%{{[^ ]+}} = %c64,
// BLOCKS-NOT: #gpu.block
// BLOCKS: #gpu.thread<x>

// THREADS-LABEL: func @main
// THREADS-NOT: heddle
// THREADS: scf.if
// THREADS-NEXT: memref.atomic_rmw
// THREADS-NEXT: }
// THREADS-NOT: {{scf.if|scf.forall|heddle}}
// THREADS: return
func.func @main(%a: memref<4x64xindex> {llvm.noalias}, %count: memref<i32>) {
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %one = arith.constant 1 : i32
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c64, %sy = %c1, %sz = %c1) {
    scf.forall (%i) in (4) {
      memref.atomic_rmw addi %one, %count[] : (i32, memref<i32>) -> i32
      scf.forall (%j) in (64) {
        memref.store %j, %a[%i, %j] : memref<4x64xindex>
      } {mapping = [#gpu.thread<x>]}
    } {mapping = [#gpu.block<x>]}
    gpu.terminator
  }
  return
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @blocks(%root: !op {transform.readonly}) {
    %launch = transform.structured.match ops{["gpu.launch"]} in %root : (!op) -> !op
    transform.heddle.map_forall_to_blocks %launch : (!op) -> !op
    transform.yield
  }
  transform.named_sequence @threads(%root: !op {transform.readonly}) {
    %launch = transform.structured.match ops{["gpu.launch"]} in %root : (!op) -> !op
    transform.heddle.map_nested_forall_to_threads %launch : (!op) -> !op
    transform.yield
  }
}
