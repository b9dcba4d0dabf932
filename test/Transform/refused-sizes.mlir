// Each error is at the loop, with a note at the transform op.
// RUN: heddle-opt %s --transform-interpreter --split-input-file --verify-diagnostics

func.func @too_many_threads() {
  // expected-error @below {{asks for 2048 threads, and sm_80 allows 1024}}
  scf.forall (%i) in (8) {
  } {mapping = [#gpu.thread<x>]}
  return
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %t = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    // expected-note @below {{when applying this transform}}
    transform.heddle.map_forall %t generate_gpu_launch block_dims = [64, 32] : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}

// -----

func.func @block_too_deep() {
  // expected-error @below {{asks for 65 along z, and sm_80 allows 64}}
  scf.forall (%i) in (8) {
  } {mapping = [#gpu.thread<x>]}
  return
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %t = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    // expected-note @below {{when applying this transform}}
    transform.heddle.map_forall %t generate_gpu_launch block_dims = [1, 1, 65] : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}

// -----

func.func @grid_too_tall() {
  // expected-error @below {{asks for 65536 along y, and sm_80 allows 65535}}
  scf.forall (%i) in (8) {
  } {mapping = [#gpu.block<x>]}
  return
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %t = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    // expected-note @below {{when applying this transform}}
    transform.heddle.map_forall %t generate_gpu_launch grid_dims = [1, 65536] : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}

// -----

func.func @limits_are_the_targets() {
  // expected-error @below {{gfx942 allows}}
  scf.forall (%i) in (8) {
  } {mapping = [#gpu.block<x>]}
  return
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %t = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    // expected-note @below {{when applying this transform}}
    transform.heddle.map_forall %t generate_gpu_launch grid_dims = [5000000] target = "gfx942" : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}

// -----

func.func @size_of_zero() {
  // expected-error @below {{every size must be at least 1}}
  scf.forall (%i) in (8) {
  } {mapping = [#gpu.thread<x>]}
  return
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %t = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    // expected-note @below {{when applying this transform}}
    transform.heddle.map_forall %t generate_gpu_launch block_dims = [0] : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}

// -----

func.func @negative_size() {
  // expected-error @below {{every size must be at least 1}}
  scf.forall (%i) in (8) {
  } {mapping = [#gpu.block<x>]}
  return
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %t = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    // expected-note @below {{when applying this transform}}
    transform.heddle.map_forall %t generate_gpu_launch grid_dims = [-1] : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}

// -----

func.func @four_sizes() {
  // expected-error @below {{give at most 3}}
  scf.forall (%i) in (8) {
  } {mapping = [#gpu.thread<x>]}
  return
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %t = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    // expected-note @below {{when applying this transform}}
    transform.heddle.map_forall %t generate_gpu_launch block_dims = [2, 2, 2, 2] : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}

// -----

func.func @warp_size_of_zero() {
  // expected-error @below {{warp_size is 0}}
  scf.forall (%i) in (8) {
  } {mapping = [#gpu.warp<x>]}
  return
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %t = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    // expected-note @below {{when applying this transform}}
    transform.heddle.map_forall %t generate_gpu_launch warp_size = 0 : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}

// -----

func.func @no_whole_warp() {
  // expected-error @below {{this loop has no workers}}
  scf.forall (%i) in (8) {
  } {mapping = [#gpu.warp<x>]}
  return
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %t = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    // expected-note @below {{when applying this transform}}
    transform.heddle.map_forall %t generate_gpu_launch block_dims = [31] : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}

// -----

func.func @warp_basis_too_large() {
  // expected-error @below {{describes 3 whole warps, and the block has 2}}
  scf.forall (%i) in (8) {
  } {mapping = [#gpu.warp<x>]}
  return
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %t = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    // expected-note @below {{when applying this transform}}
    transform.heddle.map_forall %t generate_gpu_launch block_dims = [80] warp_dims = [3] : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}

// -----

func.func @linear_basis_too_large() {
  // expected-error @below {{describes 33 threads, and the block has 32}}
  scf.forall (%i) in (8) {
  } {mapping = [#gpu.thread<x>]}
  return
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %t = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    // expected-note @below {{when applying this transform}}
    transform.heddle.map_forall %t generate_gpu_launch block_dims = [32] linear_dims = [11, 3] : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}

// -----

func.func @basis_overflows() {
  // expected-error @below {{larger than any block}}
  scf.forall (%i) in (8) {
  } {mapping = [#gpu.thread<x>]}
  return
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %t = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    // expected-note @below {{when applying this transform}}
    transform.heddle.map_forall %t generate_gpu_launch linear_dims = [4294967296, 4294967296] : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}

// -----

func.func @block_with_effects_in_each_thread(%a: memref<64xindex>) {
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  // expected-error @below {{cannot resize this launch's block}}
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c64, %sy = %c1, %sz = %c1) {
    // expected-note @below {{this op}}
    memref.store %tx, %a[%tx] : memref<64xindex>
    scf.forall (%i) in (8) {
    } {mapping = [#gpu.thread<x>]}
    gpu.terminator
  }
  return
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %t = transform.structured.match ops{["gpu.launch"]} in %root : (!transform.any_op) -> !transform.any_op
    // expected-note @below {{when applying this transform}}
    transform.heddle.map_forall %t block_dims = [32] : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}

// -----

func.func @grid_with_effects_in_each_thread(%a: memref<64xindex>) {
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  // expected-error @below {{cannot resize this launch's grid}}
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c64, %sy = %c1, %sz = %c1) {
    // expected-note @below {{this op}}
    memref.store %tx, %a[%tx] : memref<64xindex>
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
    transform.heddle.map_forall %t grid_dims = [8] : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}

// -----

func.func @blocks_would_have_to_wait(%a: memref<64xindex>) {
  %c1 = arith.constant 1 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    // expected-note @below {{the earlier access}}
    memref.store %c1, %a[%c1] : memref<64xindex>
    // expected-error @below {{nothing orders blocks}}
    scf.forall (%i) in (8) {
      // expected-note @below {{the later access}}
      %v = memref.load %a[%c1] : memref<64xindex>
    } {mapping = [#gpu.block<x>]}
    gpu.terminator
  }
  return
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %t = transform.structured.match ops{["gpu.launch"]} in %root : (!transform.any_op) -> !transform.any_op
    // expected-note @below {{when applying this transform}}
    transform.heddle.map_forall %t grid_dims = [8] : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}
