// Loops whose mapping or nesting has no meaning.
// RUN: heddle-opt %s --heddle-map --split-input-file --verify-diagnostics

func.func @tensors(%t: tensor<8xf32>) {
  // expected-error @below {{bufferize it first}}
  %r = scf.forall (%i) in (8) shared_outs(%out = %t) -> tensor<8xf32> {
    scf.forall.in_parallel {}
  } {mapping = [#gpu.thread<x>]}
  return
}

// -----

func.func @missing_mapping() {
  // expected-error @below {{missing a mapping}}
  scf.forall (%i) in (8) {
  }
  return
}

// -----

func.func @missing_mapping_in_a_block() {
  scf.forall (%i) in (8) {
    // expected-error @below {{missing a mapping}}
    scf.forall (%j) in (8) {
    }
  } {mapping = [#gpu.block<x>]}
  return
}

// -----

func.func @not_workers() {
  // expected-error @below {{names no GPU workers}}
  scf.forall (%i) in (8) {
  } {mapping = [#gpu.memory_space<workgroup>]}
  return
}

// -----

func.func @mixed_levels() {
  // expected-error @below {{mixed mapping, of block and thread ids}}
  scf.forall (%i, %j) in (8, 8) {
  } {mapping = [#gpu.block<x>, #gpu.thread<y>]}
  return
}

// -----

func.func @mixed_axes_and_linear_ids() {
  // expected-error @below {{mixed mapping, of axes and linear ids}}
  scf.forall (%i, %j) in (8, 8) {
  } {mapping = [#gpu.thread<x>, #gpu.thread<linear_dim_1>]}
  return
}

// -----

func.func @repeated() {
  // expected-error @below {{is repeated}}
  scf.forall (%i, %j) in (8, 8) {
  } {mapping = [#gpu.thread<x>, #gpu.thread<x>]}
  return
}

// -----

func.func @negative_step() {
  %step = arith.constant -1 : index
  // expected-error @below {{steps must be positive}}
  scf.forall (%i) = (8) to (0) step (%step) {
  } {mapping = [#gpu.thread<x>]}
  return
}

// -----

func.func @blocks_in_threads() {
  // expected-note @below {{the loop around it}}
  scf.forall (%i) in (8) {
    // expected-error @below {{block loop cannot be inside a thread loop}}
    scf.forall (%j) in (8) {
    } {mapping = [#gpu.block<x>]}
  } {mapping = [#gpu.thread<x>]}
  return
}

// -----

func.func @warpgroups_in_warps() {
  // expected-note @below {{the loop around it}}
  scf.forall (%i) in (8) {
    // expected-error @below {{warpgroup loop cannot be inside a warp loop}}
    scf.forall (%j) in (8) {
    } {mapping = [#gpu.warpgroup<x>]}
  } {mapping = [#gpu.warp<x>]}
  return
}

// -----

func.func @lanes_in_threads() {
  // expected-note @below {{the loop around it}}
  scf.forall (%i) in (8) {
    // expected-error @below {{lane loop cannot be inside a thread loop}}
    scf.forall (%j) in (8) {
    } {mapping = [#gpu.lane<linear_dim_0>]}
  } {mapping = [#gpu.thread<x>]}
  return
}

// -----

func.func @axis_taken_twice() {
  // expected-note @below {{the loop around it}}
  scf.forall (%i) in (8) {
    // expected-error @below {{already takes its workers}}
    scf.forall (%j) in (8) {
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.thread<x>]}
  return
}

// -----

func.func @loop_in_a_global_one() {
  // expected-note @below {{the loop around it}}
  scf.forall (%i) in (8) {
    // expected-error @below {{a global loop takes every thread of the grid}}
    scf.forall (%j) in (8) {
    } {mapping = [#gpu.thread<y>]}
  } {mapping = [#heddle.global<x>]}
  return
}

// -----

func.func @global_loop_in_blocks() {
  // expected-note @below {{the loop around it}}
  scf.forall (%i) in (8) {
    // expected-error @below {{a global loop takes every thread of the grid}}
    scf.forall (%j) in (8) {
    } {mapping = [#heddle.global<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// -----

func.func @mask_selects_nobody() {
  // expected-error @below {{its mask selects none}}
  scf.forall (%i) in (8) {
  } {mapping = [#gpu.thread<linear_dim_0>, #gpu.mask<0>]}
  return
}

// -----

func.func @mask_on_a_dynamic_grid(%n: index) {
  %c1 = arith.constant 1 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    // expected-error @below {{a mask needs a grid of known size}}
    scf.forall (%i) in (8) {
    } {mapping = [#gpu.block<linear_dim_0>, #gpu.mask<3>]}
    gpu.terminator
  }
  return
}

// -----

func.func @launch_in_a_loop() {
  scf.forall (%i) in (8) {
    %c1 = arith.constant 1 : index
    // expected-error @below {{a kernel cannot launch another}}
    gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
               threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
      gpu.terminator
    }
  } {mapping = [#gpu.block<x>]}
  return
}

// -----

func.func @loop_in_a_parallel_loop() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.forall (%i) in (8) {
    // expected-error @below {{a mapped loop cannot be inside 'scf.parallel'}}
    scf.parallel (%k) = (%c0) to (%c1) step (%c1) {
      scf.forall (%j) in (8) {
      } {mapping = [#gpu.thread<x>]}
    }
  } {mapping = [#gpu.block<x>]}
  return
}

// -----

func.func @branches_around_a_loop() {
  scf.forall (%i) in (8) {
    // expected-error @below {{only structured control flow can hold a mapped loop}}
    scf.execute_region {
      cf.br ^next
    ^next:
      scf.forall (%j) in (8) {
      } {mapping = [#gpu.thread<x>]}
      scf.yield
    }
  } {mapping = [#gpu.block<x>]}
  return
}

// -----

func.func @branches_in_a_launch() {
  %c1 = arith.constant 1 : index
  // expected-error @below {{only a launch with structured control flow}}
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    cf.br ^next
    ^next:
    scf.forall (%i) in (8) {
    } {mapping = [#gpu.thread<x>]}
    gpu.terminator
  }
  return
}

// -----

gpu.module @kernels {
  gpu.func @outlined() kernel {
    // expected-error @below {{map it before outlining}}
    scf.forall (%i) in (8) {
    } {mapping = [#gpu.thread<x>]}
    gpu.return
  }
}
