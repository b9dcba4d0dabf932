// RUN: heddle-opt %s --transform-interpreter=entry-point=one_function | FileCheck %s --check-prefix=ONE
// RUN: heddle-opt %s --transform-interpreter=entry-point=then_map \
// RUN:   | FileCheck %s --check-prefix=MAPPED --implicit-check-not=scf.forall
// RUN: not heddle-opt %s --transform-interpreter=entry-point=tensors 2>&1 | FileCheck %s --check-prefix=TENSORS
// RUN: not heddle-opt %s --transform-interpreter=entry-point=one_op 2>&1 | FileCheck %s --check-prefix=OP
// RUN: not heddle-opt %s --transform-interpreter=entry-point=bad_target 2>&1 | FileCheck %s --check-prefix=TARGET

// ONE-LABEL: func @buffers
// ONE-NOT: linalg.fill
// ONE: mapping = [
// ONE-LABEL: func @values
// ONE-NEXT: linalg.fill {{.*}} tensor

// MAPPED-LABEL: func @buffers
// MAPPED: gpu.launch
// MAPPED-LABEL: func @values(%{{.*}}: memref
// MAPPED: gpu.launch

// TENSORS: error: {{.*}}module
// OP: error: {{.*}}function
// TARGET: error: {{.*}}unknown target 'sm_1'

!op = !transform.any_op

module attributes {test.payload} {
  func.func @buffers(%a: memref<4096xf32>, %v: f32) attributes {first} {
    linalg.fill ins(%v : f32) outs(%a : memref<4096xf32>)
    return
  }
  func.func @values(%a: tensor<4096xf32>, %v: f32) -> tensor<4096xf32> attributes {second} {
    %r = linalg.fill ins(%v : f32) outs(%a : tensor<4096xf32>) -> tensor<4096xf32>
    return %r : tensor<4096xf32>
  }
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @one_function(%root: !op {transform.readonly}) {
    %f = transform.structured.match attributes {first} in %root : (!op) -> !op
    transform.heddle.schedule %f : (!op) -> !op
    transform.yield
  }
  transform.named_sequence @then_map(%root: !op {transform.readonly}) {
    %module = transform.structured.match attributes {test.payload} in %root : (!op) -> !op
    %scheduled = transform.heddle.schedule %module target = "sm_90" : (!op) -> !op
    transform.heddle.map_forall %scheduled generate_gpu_launch : (!op) -> !op
    transform.yield
  }
  transform.named_sequence @tensors(%root: !op {transform.readonly}) {
    %f = transform.structured.match attributes {second} in %root : (!op) -> !op
    transform.heddle.schedule %f : (!op) -> !op
    transform.yield
  }
  transform.named_sequence @one_op(%root: !op {transform.readonly}) {
    %fill = transform.structured.match ops{["linalg.fill"]} in %root : (!op) -> !op
    transform.heddle.schedule %fill : (!op) -> !op
    transform.yield
  }
  transform.named_sequence @bad_target(%root: !op {transform.readonly}) {
    %f = transform.structured.match attributes {first} in %root : (!op) -> !op
    transform.heddle.schedule %f target = "sm_1" : (!op) -> !op
    transform.yield
  }
}
