// RUN: heddle-opt %S/reports.mlir --heddle-map --mlir-pass-statistics -o %t 2>&1 | FileCheck %s

// CHECK-DAG: (S) 1 kernels
// CHECK-DAG: (S) 4 loops
// CHECK-DAG: (S) 1 barriers
// CHECK-DAG: (S) 1 warp-syncs
// CHECK-DAG: (S) 512 workgroup-bytes
