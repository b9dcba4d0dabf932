// A buffer of a block moves to registers if each thread touches only its own row.
// RUN: heddle-opt %s --heddle-map | FileCheck %s %{exact-barriers}

// CHECK-LABEL: func @own_row
// CHECK-NOT: workgroup
// CHECK: memref<1x2xindex
// CHECK-NOT: workgroup
func.func @own_row(%a: memref<64xindex>) {
  %c1 = arith.constant 1 : index
  scf.forall (%b) in (1) {
    %t = memref.alloc() : memref<64x2xindex>
    scf.forall (%i) in (64) {
      memref.store %i, %t[%i, %c1] : memref<64x2xindex>
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %v = memref.load %t[%i, %c1] : memref<64x2xindex>
      memref.store %v, %a[%i] : memref<64xindex>
    } {mapping = [#gpu.thread<x>]}
    memref.dealloc %t : memref<64x2xindex>
  } {mapping = [#gpu.block<x>]}
  return
}

// The same index names another thread once the axis changes.
// CHECK-LABEL: func @other_axis
// CHECK: workgroup(%{{[^ ]+}} : memref<8xindex
// CHECK: gpu.barrier
func.func @other_axis(%a: memref<8xindex>) {
  scf.forall (%b) in (1) {
    %t = memref.alloc() : memref<8xindex>
    scf.forall (%i) in (8) {
      memref.store %i, %t[%i] : memref<8xindex>
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (8) {
      %v = memref.load %t[%i] : memref<8xindex>
      memref.store %v, %a[%i] : memref<8xindex>
    } {mapping = [#gpu.thread<y>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// A row this long would be spilled.
// CHECK-LABEL: func @long_row
// CHECK: workgroup(%{{[^ ]+}} : memref<8x{{[0-9]+}}xindex
func.func @long_row(%a: memref<8xindex>) {
  %c1 = arith.constant 1 : index
  scf.forall (%b) in (1) {
    %t = memref.alloc() : memref<8x513xindex>
    scf.forall (%i) in (8) {
      memref.store %i, %t[%i, %c1] : memref<8x513xindex>
      %v = memref.load %t[%i, %c1] : memref<8x513xindex>
      memref.store %v, %a[%i] : memref<8xindex>
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}
