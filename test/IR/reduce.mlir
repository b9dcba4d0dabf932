// RUN: heddle-opt %s --split-input-file --verify-diagnostics | heddle-opt --split-input-file \
// RUN:   | FileCheck %s

// CHECK-LABEL: func @round_trip
// CHECK: heddle.reduce <maximumf> %{{.*}} : memref<8xf16>
// CHECK: heddle.reduce <add> %{{.*}} : memref<1xindex, 3>
func.func @round_trip(%a: memref<8xf16>, %b: memref<1xindex, 3>) -> (f16, index) {
  %x = heddle.reduce <maximumf> %a : memref<8xf16>
  %y = heddle.reduce <add> %b : memref<1xindex, 3>
  return %x, %y : f16, index
}

// -----

func.func @dynamic(%a: memref<?xf32>) {
  // expected-error @below {{needs a buffer of static size that is not empty}}
  %r = heddle.reduce <add> %a : memref<?xf32>
  return
}

// -----

func.func @empty(%a: memref<0xf32>) {
  // expected-error @below {{needs a buffer of static size that is not empty}}
  %r = heddle.reduce <add> %a : memref<0xf32>
  return
}

// -----

func.func @two_dimensions(%a: memref<4x4xf32>) {
  // expected-error @below {{must be 1D memref}}
  %r = heddle.reduce <add> %a : memref<4x4xf32>
  return
}

// -----

func.func @vectors(%a: memref<4xvector<2xf32>>) {
  // expected-error @below {{must be 1D memref}}
  %r = heddle.reduce <add> %a : memref<4xvector<2xf32>>
  return
}

// -----

func.func @integer_kind(%a: memref<4xf32>) {
  // expected-error @below {{cannot combine values of type 'f32' by xor}}
  %r = heddle.reduce <xor> %a : memref<4xf32>
  return
}

// -----

func.func @float_kind(%a: memref<4xi32>) {
  // expected-error @below {{cannot combine values of type 'i32' by minnumf}}
  %r = heddle.reduce <minnumf> %a : memref<4xi32>
  return
}

// -----

func.func @other_result_type(%a: memref<4xf32>) {
  // expected-error @below {{the result has the buffer's element type}}
  %r = "heddle.reduce"(%a) {kind = #vector.kind<add>} : (memref<4xf32>) -> f64
  return
}
