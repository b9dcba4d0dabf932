// Hazards are followed through views, choices of buffer and calls.
// RUN: heddle-opt %s --heddle-map | FileCheck %s %{exact-barriers}

!row = memref<64xindex>
!long = memref<128xindex>
!upper = memref<64xindex, strided<[1], offset: 64>>
!shifted = memref<64xindex, strided<[1], offset: 40>>
#reverse = affine_map<(i) -> (63 - i)>

// CHECK-LABEL: func @disjoint_subview
func.func @disjoint_subview(%a: !long {llvm.noalias}, %b: !row) {
  scf.forall (%block) in (1) {
    %s = memref.subview %a[64] [64] [1] : !long to !upper
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !long
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %k = affine.apply #reverse(%i)
      %v = memref.load %s[%k] : !upper
      memref.store %v, %b[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @overlapping_subview
// CHECK: memref.store
// CHECK: gpu.barrier
// CHECK: memref.load
func.func @overlapping_subview(%a: !long {llvm.noalias}, %b: !row) {
  scf.forall (%block) in (1) {
    %s = memref.subview %a[40] [64] [1] : !long to !shifted
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !long
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %v = memref.load %s[%i] : !shifted
      memref.store %v, %b[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @reinterpret_cast
// CHECK: memref.store
// CHECK: gpu.barrier
// CHECK: memref.load
func.func @reinterpret_cast(%a: !long {llvm.noalias}, %b: !row) {
  scf.forall (%block) in (1) {
    %s = memref.reinterpret_cast %a to offset: [40], sizes: [64], strides: [1] : !long to !shifted
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !long
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %v = memref.load %s[%i] : !shifted
      memref.store %v, %b[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @reshape_with_the_same_owner
func.func @reshape_with_the_same_owner(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}) {
  scf.forall (%block) in (1) {
    %s = memref.expand_shape %a [[0, 1]] output_shape [8, 8] : !row into memref<8x8xindex>
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %y = affine.apply affine_map<(i) -> (i floordiv 8)>(%i)
      %x = affine.apply affine_map<(i) -> (i mod 8)>(%i)
      %v = memref.load %s[%y, %x] : memref<8x8xindex>
      memref.store %v, %b[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @reshape_with_another_owner
// CHECK: memref.store
// CHECK: gpu.barrier
// CHECK: memref.load
func.func @reshape_with_another_owner(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}) {
  scf.forall (%block) in (1) {
    %s = memref.expand_shape %a [[0, 1]] output_shape [8, 8] : !row into memref<8x8xindex>
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %y = affine.apply affine_map<(i) -> (i floordiv 8)>(%i)
      %x = affine.apply affine_map<(i) -> (i mod 8)>(%i)
      %v = memref.load %s[%x, %y] : memref<8x8xindex>
      memref.store %v, %b[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @views_of_different_widths
// CHECK: memref.store
// CHECK: gpu.barrier
// CHECK: memref.load
func.func @views_of_different_widths(%a: memref<512xi8> {llvm.noalias}, %b: memref<64xi32>) {
  %c0 = arith.constant 0 : index
  scf.forall (%block) in (1) {
    %wide = memref.view %a[%c0][] : memref<512xi8> to !row
    %narrow = memref.view %a[%c0][] : memref<512xi8> to memref<64xi32>
    scf.forall (%i) in (64) {
      memref.store %i, %wide[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %v = memref.load %narrow[%i] : memref<64xi32>
      memref.store %v, %b[%i] : memref<64xi32>
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @select_with_the_same_owner
// inputs: 64xindex 64xindex 64xindex 0
func.func @select_with_the_same_owner(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}, %c: !row {llvm.noalias}, %flag: i1) {
  scf.forall (%block) in (1) {
    %s = arith.select %flag, %c, %a : !row
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %v = memref.load %s[%i] : !row
      memref.store %v, %b[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @select_with_another_owner
// CHECK: memref.store
// CHECK: gpu.barrier
// CHECK: memref.load
// inputs: 64xindex 64xindex 64xindex 0
func.func @select_with_another_owner(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}, %c: !row {llvm.noalias}, %flag: i1) {
  scf.forall (%block) in (1) {
    %s = arith.select %flag, %c, %a : !row
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %k = affine.apply #reverse(%i)
      %v = memref.load %s[%k] : !row
      memref.store %v, %b[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @vector_reaches_a_neighbour
// CHECK: memref.store
// CHECK: gpu.barrier
// CHECK: vector.load
func.func @vector_reaches_a_neighbour(%a: !long {llvm.noalias}, %b: !row) {
  scf.forall (%block) in (1) {
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !long
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %pair = vector.load %a[%i] : !long, vector<2xindex>
      %v = vector.extract %pair[1] : index from vector<2xindex>
      memref.store %v, %b[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

func.func private @get(%a: !row, %i: index) -> index {
  %v = memref.load %a[%i] : !row
  return %v : index
}

// CHECK-LABEL: func @call_with_the_same_owner
func.func @call_with_the_same_owner(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}) {
  scf.forall (%block) in (1) {
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %v = func.call @get(%a, %i) : (!row, index) -> index
      memref.store %v, %b[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @call_with_another_owner
// CHECK: memref.store
// CHECK: gpu.barrier
// CHECK: call @get
func.func @call_with_another_owner(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}) {
  scf.forall (%block) in (1) {
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %k = affine.apply #reverse(%i)
      %v = func.call @get(%a, %k) : (!row, index) -> index
      memref.store %v, %b[%i] : !row
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @delinearized_with_the_same_owner
func.func @delinearized_with_the_same_owner(%a: memref<8x8xindex>) {
  scf.forall (%block) in (1) {
    scf.forall (%i) in (64) {
      %y, %x = affine.delinearize_index %i into (8, 8) : index, index
      memref.store %i, %a[%y, %x] : memref<8x8xindex>
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      %y, %x = affine.delinearize_index %i into (8, 8) : index, index
      memref.store %x, %a[%y, %x] : memref<8x8xindex>
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

func.func private @reverse(%from: !row, %to: !row, %i: index) {
  %x, %y = memref.distinct_objects %from, %to : !row, !row
  %k = affine.apply #reverse(%i)
  %v = memref.load %x[%k] : !row
  memref.store %v, %y[%i] : !row
  return
}

// The callee's promise holds within one call only.
// CHECK-LABEL: func @calls_with_swapped_buffers
// CHECK: call @reverse
// CHECK-NEXT: gpu.barrier
func.func @calls_with_swapped_buffers(%a: !row {llvm.noalias}, %b: !row {llvm.noalias}) {
  scf.forall (%block) in (1) {
    scf.forall (%i) in (64) {
      func.call @reverse(%a, %b, %i) : (!row, !row, index) -> ()
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%i) in (64) {
      func.call @reverse(%b, %a, %i) : (!row, !row, index) -> ()
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}
