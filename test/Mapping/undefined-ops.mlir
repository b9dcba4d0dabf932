// Mapping must not run an op on values that the original never gives it.
// RUN: heddle-opt %s --heddle-map --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @division_stays_after_its_assertion
// CHECK: cf.assert
// CHECK: arith.divsi
// inputs: 64xi32 7
func.func @division_stays_after_its_assertion(%a: memref<64xi32>, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c100 = arith.constant 100 : i32
  scf.forall (%b) in (1) {
    %ok = arith.cmpi ne, %n, %c0 : i32
    cf.assert %ok, "n is 0"
    %q = arith.divsi %c100, %n : i32
    scf.forall (%i) in (64) {
      memref.store %q, %a[%i] : memref<64xi32>
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// The fourth row is idle but goes to the barrier, and has loaded no divisor.
// CHECK-LABEL: func @idle_threads_do_not_divide
// CHECK: %[[D:.*]] = memref.load
// CHECK-NEXT: affine.apply {{.*}}floordiv{{.*}}[%[[D]]]
func.func @idle_threads_do_not_divide(%a: memref<4x48xindex> {llvm.noalias}, %d: memref<4xindex>) {
  %c47 = arith.constant 47 : index
  scf.forall (%b) in (1) {
    scf.forall (%r) in (4) {
      memref.store %c47, %d[%r] : memref<4xindex>
    } {mapping = [#gpu.thread<y>]}
    scf.forall (%r) in (3) {
      %divisor = memref.load %d[%r] : memref<4xindex>
      %q = affine.apply affine_map<(r)[d] -> ((r + 100) floordiv d)>(%r)[%divisor]
      scf.forall (%i) in (48) {
        memref.store %q, %a[%r, %i] : memref<4x48xindex>
      } {mapping = [#gpu.thread<x>]}
      scf.forall (%i) in (48) {
        %k = affine.apply affine_map<(i) -> (47 - i)>(%i)
        memref.store %q, %a[%r, %k] : memref<4x48xindex>
      } {mapping = [#gpu.thread<x>]}
    } {mapping = [#gpu.thread<y>]}
  } {mapping = [#gpu.block<x>]}
  return
}
