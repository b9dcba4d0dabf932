// The pass emits mapped loops, never ids, barriers or shuffles. Tile sizes are left open here.
// RUN: heddle-opt %s --heddle-schedule > %t.mlir
// RUN: FileCheck %s --implicit-check-not='{{ (gpu|nvvm|linalg)\.}}' --implicit-check-not='tensor<' \
// RUN:   --implicit-check-not=scf.parallel < %t.mlir
// RUN: heddle-opt %t.mlir --heddle-schedule | diff - %t.mlir
// RUN: heddle-opt %t.mlir --heddle-map \
// RUN:   | FileCheck %s --check-prefix=MAPPED --implicit-check-not='{{scf.forall|heddle\.}}'
// RUN: not heddle-opt %s --heddle-schedule=target=sm_1 2>&1 | FileCheck %s --check-prefix=TARGET

// TARGET: unknown target 'sm_1'

// MAPPED-LABEL: func @fused
// MAPPED: gpu.launch
// CHECK-LABEL: func @fused
// CHECK-NOT: memref.alloc(
// CHECK: scf.forall
// CHECK: math.exp
// CHECK-NOT: mapping
// CHECK: math.absf
// CHECK: mapping = [
func.func @fused(%a: tensor<4096xf32>, %b: tensor<4096xf32>) -> tensor<4096xf32> {
  %empty = tensor.empty() : tensor<4096xf32>
  %e = linalg.exp ins(%a : tensor<4096xf32>) outs(%empty : tensor<4096xf32>) -> tensor<4096xf32>
  %r = linalg.map { math.absf } ins(%e : tensor<4096xf32>) outs(%b : tensor<4096xf32>)
  return %r : tensor<4096xf32>
}

// MAPPED-LABEL: func @row_sums
// MAPPED: gpu.launch
// CHECK-LABEL: func @row_sums
// CHECK: heddle.reduce <add>
// CHECK: mapping = [#gpu.block
func.func @row_sums(%a: memref<4096x1024xf32> {llvm.noalias}, %sums: memref<4096xf32> {llvm.noalias}) {
  linalg.reduce { arith.addf } ins(%a : memref<4096x1024xf32>) outs(%sums : memref<4096xf32>) dimensions = [1]
  return
}

// MAPPED-LABEL: func @parallel
// MAPPED: gpu.launch
// CHECK-LABEL: func @parallel
// CHECK: mapping = [
func.func @parallel(%a: memref<?xindex>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.parallel (%i) = (%c0) to (%n) step (%c1) {
    memref.store %i, %a[%i] : memref<?xindex>
  }
  return
}

// MAPPED-LABEL: func @unmapped
// MAPPED: gpu.launch
// CHECK-LABEL: func @unmapped
// CHECK: mapping = [
func.func @unmapped(%a: memref<30x70xindex>) {
  scf.forall (%i, %j) in (30, 70) {
    memref.store %i, %a[%i, %j] : memref<30x70xindex>
  }
  return
}

// MAPPED-LABEL: func @mapped_by_hand
// MAPPED: gpu.launch
// CHECK-LABEL: func @mapped_by_hand
// CHECK-NEXT: scf.forall (%{{.*}}) in (7)
// CHECK-NEXT: memref.store
// CHECK-NEXT: } {mapping = [#gpu.block<y>]}
func.func @mapped_by_hand(%a: memref<7xindex>) {
  scf.forall (%i) in (7) {
    memref.store %i, %a[%i] : memref<7xindex>
  } {mapping = [#gpu.block<y>]}
  return
}
