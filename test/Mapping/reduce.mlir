// RUN: heddle-opt %s --heddle-map | FileCheck %s %{exact-barriers} --implicit-check-not=heddle.

// CHECK-LABEL: func @one_warp
// CHECK-NOT: workgroup
// CHECK-COUNT-5: gpu.shuffle xor
// CHECK-NOT: gpu.shuffle
func.func @one_warp(%a: memref<32xf32> {llvm.noalias}, %sum: memref<f32>) {
  scf.forall (%b) in (1) {
    %partials = memref.alloc() : memref<32xf32>
    scf.forall (%i) in (32) {
      %v = memref.load %a[%i] : memref<32xf32>
      memref.store %v, %partials[%i] : memref<32xf32>
    } {mapping = [#gpu.thread<x>]}
    %total = heddle.reduce <add> %partials : memref<32xf32>
    memref.store %total, %sum[] : memref<f32>
  } {mapping = [#gpu.block<x>]}
  return
}

// Each warp leaves its total in a slot, and all then combine the four slots.
// CHECK-LABEL: func @four_warps
// CHECK: workgroup(%[[SLOTS:[^ ]+]] : memref<4xi32, #gpu.address_space<workgroup>>)
// CHECK-COUNT-5: gpu.shuffle xor
// CHECK: memref.store %{{.*}}, %[[SLOTS]]
// CHECK: gpu.barrier
// CHECK: memref.load %[[SLOTS]]
// CHECK-COUNT-2: gpu.shuffle xor
// CHECK-NOT: gpu.shuffle
func.func @four_warps(%a: memref<128xi32> {llvm.noalias}, %most: memref<i32>) {
  scf.forall (%b) in (1) {
    %partials = memref.alloc() : memref<128xi32>
    scf.forall (%i) in (128) {
      %v = memref.load %a[%i] : memref<128xi32>
      memref.store %v, %partials[%i] : memref<128xi32>
    } {mapping = [#gpu.thread<x>]}
    %total = heddle.reduce <maxsi> %partials : memref<128xi32>
    memref.store %total, %most[] : memref<i32>
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @partial_warp
// CHECK: workgroup(%{{[^ ]+}} : memref<50xi32, #gpu.address_space<workgroup>>)
// CHECK: gpu.barrier
// CHECK: scf.for
// CHECK: arith.xori
// CHECK-NOT: gpu.shuffle
func.func @partial_warp(%a: memref<50xi32> {llvm.noalias}, %bits: memref<i32>) {
  scf.forall (%b) in (1) {
    %partials = memref.alloc() : memref<50xi32>
    scf.forall (%i) in (50) {
      %v = memref.load %a[%i] : memref<50xi32>
      memref.store %v, %partials[%i] : memref<50xi32>
    } {mapping = [#gpu.thread<x>]}
    %total = heddle.reduce <xor> %partials : memref<50xi32>
    memref.store %total, %bits[] : memref<i32>
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @within_one_thread
// CHECK: scf.for
// CHECK: arith.muli
// CHECK-NOT: gpu.shuffle
func.func @within_one_thread(%a: memref<32xi32> {llvm.noalias}, %products: memref<32xi32>) {
  scf.forall (%i) in (32) {
    %total = heddle.reduce <mul> %a : memref<32xi32>
    memref.store %total, %products[%i] : memref<32xi32>
  } {mapping = [#gpu.thread<x>]}
  return
}
