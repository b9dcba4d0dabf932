// The affine dialect's rules for dimensions and symbols survive mapping.
// RUN: heddle-opt %s --heddle-map | FileCheck %s --implicit-check-not=scf.forall

!row = memref<64xindex>

// CHECK-LABEL: func @bound_from_an_affine_loop
// CHECK: gpu.barrier
func.func @bound_from_an_affine_loop(%a: !row) {
  scf.forall (%b) in (1) {
    affine.for %t = 0 to 4 {
      scf.forall (%i) = (%t) to (64) step (1) {
        memref.store %t, %a[%i] : !row
      } {mapping = [#gpu.thread<x>]}
    }
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @symbol_loaded_in_the_launch
// CHECK: scf.if
// CHECK: store
func.func @symbol_loaded_in_the_launch(%a: !row {llvm.noalias}, %b: !row, %n: memref<index>) {
  %c1 = arith.constant 1 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    %k = memref.load %n[] : memref<index>
    affine.store %k, %b[symbol(%k) mod 64] : !row
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : !row
    } {mapping = [#gpu.thread<x>]}
    gpu.terminator
  }
  return
}
