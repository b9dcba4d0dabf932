// Transform ops applied to the wrong thing, or in the wrong order.
// RUN: heddle-opt %s --transform-interpreter --split-input-file --verify-diagnostics

// expected-error @below {{not a gpu.launch; match a launch, or add generate_gpu_launch}}
func.func @blocks_without_a_launch() {
  scf.forall (%i) in (8) {
  } {mapping = [#gpu.block<x>]}
  return
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %t = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    // expected-note @below {{when applying this transform}}
    transform.heddle.map_forall_to_blocks %t : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}

// -----

// expected-error @below {{not a gpu.launch; pass the result of map_forall_to_blocks}}
func.func @threads_without_a_launch() {
  scf.forall (%i) in (8) {
  } {mapping = [#gpu.thread<x>]}
  return
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %t = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    // expected-note @below {{when applying this transform}}
    transform.heddle.map_nested_forall_to_threads %t : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}

// -----

// expected-error @below {{found no scf.forall to map}}
func.func @nothing_to_map() {
  return
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %t = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    // expected-note @below {{when applying this transform}}
    transform.heddle.map_forall %t generate_gpu_launch : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}

// -----

func.func @no_block_loop() {
  // expected-error @below {{found no scf.forall with a block mapping}}
  scf.forall (%i) in (8) {
  } {mapping = [#gpu.thread<x>]}
  return
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %t = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    // expected-note @below {{when applying this transform}}
    transform.heddle.map_forall_to_blocks %t generate_gpu_launch : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}

// -----

func.func @global_ids_need_both_levels() {
  // expected-error @below {{use transform.heddle.map_forall}}
  scf.forall (%i) in (8) {
  } {mapping = [#heddle.global<x>]}
  return
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %t = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    // expected-note @below {{when applying this transform}}
    transform.heddle.map_forall_to_blocks %t generate_gpu_launch : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}

// -----

func.func @threads_before_blocks() {
  %c1 = arith.constant 1 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    // expected-error @below {{this block loop must be mapped before threads are}}
    scf.forall (%i) in (8) {
    } {mapping = [#gpu.block<x>]}
    gpu.terminator
  }
  return
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %t = transform.structured.match ops{["gpu.launch"]} in %root : (!transform.any_op) -> !transform.any_op
    // expected-note @below {{when applying this transform}}
    transform.heddle.map_nested_forall_to_threads %t : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}

// -----

func.func @inner_loop_alone() {
  scf.forall (%i) in (8) {
    // expected-error @below {{map the outermost loop}}
    scf.forall (%j) in (8) {
    } {inner, mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %t = transform.structured.match attributes {inner} in %root : (!transform.any_op) -> !transform.any_op
    // expected-note @below {{when applying this transform}}
    transform.heddle.map_forall %t generate_gpu_launch : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}

// -----

func.func @unknown_target() {
  scf.forall (%i) in (8) {
  } {mapping = [#gpu.thread<x>]}
  return
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %t = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    // expected-error @below {{unknown target 'sm_1'; use one of}}
    transform.heddle.map_forall %t generate_gpu_launch target = "sm_1" : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}
