// RUN: not heddle-api-test %s 2> %t.errors | FileCheck %s
// RUN: FileCheck %s --check-prefix=ERROR < %t.errors

// ERROR: only the sizes of a gpu.launch can be inferred
// CHECK: scf.forall
func.func @kernel(%a: memref<64xindex>, %block: index, %thread: index) attributes {kernel} {
  scf.forall (%j) in (64) {
    memref.store %j, %a[%j] : memref<64xindex>
  } {mapping = [#gpu.thread<x>]}
  return
}
