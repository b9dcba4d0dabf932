// RUN: heddle-opt %s --heddle-map --remarks-filter=heddle -o %t 2>&1 \
// RUN:   | FileCheck %s --implicit-check-not='remark: [Analysis]'
// RUN: heddle-opt %s --heddle-map -o %t 2>&1 | count 0
// RUN: not heddle-opt %s --heddle-map=target=sm_1 2>&1 | FileCheck %s --check-prefix=TARGET
// RUN: %if plugin %{ mlir-opt %s --load-dialect-plugin=%{plugin} \
// RUN:   --pass-pipeline='builtin.module(heddle-map)' | diff - %t %}

// CHECK: remark: [Analysis] Grid {{.*}}Size="1 x 1 x 1"
// CHECK: remark: [Analysis] Block {{.*}}Size="64 x 1 x 1"{{.*}}WorkgroupBytes=512
// CHECK: remark: [Analysis] Loop {{.*}}Level=block
// CHECK: remark: [Analysis] Loop {{.*}}IdlePercent=0{{.*}}Workers=64
// CHECK: remark: [Analysis] Loop {{.*}}IdlePercent=0{{.*}}Workers=64
// CHECK: remark: [Analysis] Loop {{.*}}IdlePercent=25{{.*}}IterationsPerWorker=1

// TARGET: error: unknown target 'sm_1'; use one of {{.*}}sm_80

!row = memref<64xindex>

func.func @main(%a: !row, %b: !row) {
  scf.forall (%block) in (1) {
    %t = memref.alloc() : !row
    scf.forall (%i) in (64) {
      memref.store %i, %t[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %k = affine.apply affine_map<(i) -> (i + 1 - (i mod 2) * 2)>(%i)
      // CHECK: remark: [Analysis] WarpSync {{.*}}at reports.mlir:[[@LINE-4]] and reports.mlir:[[@LINE+1]]
      %v = memref.load %t[%k] : !row
      memref.store %v, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (48) {
      // CHECK: remark: [Analysis] Barrier {{.*}}argument 0 and argument 1 may overlap{{.*}}llvm.noalias
      memref.store %i, %b[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}
