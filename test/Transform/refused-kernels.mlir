// Code that mapping could not keep the meaning of.
// RUN: heddle-opt %s --heddle-map --split-input-file --verify-diagnostics

func.func @loop_uses_the_thread_id(%a: memref<64xindex>) {
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c64, %sy = %c1, %sz = %c1) {
    // expected-error @below {{cannot use a value that differs between threads}}
    scf.forall (%i) in (8) {
      // expected-note @below {{the value is used here}}
      memref.store %tx, %a[%tx] : memref<64xindex>
    } {mapping = [#gpu.thread<x>]}
    gpu.terminator
  }
  return
}

// -----

func.func @bounds_differ() {
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c64, %sy = %c1, %sz = %c1) {
    // expected-error @below {{the bounds of this loop differ between the threads}}
    scf.forall (%i) in (%tx) {
    } {mapping = [#gpu.thread<x>]}
    gpu.terminator
  }
  return
}

// -----

func.func @paths_differ() {
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c64, %sy = %c1, %sz = %c1) {
    %first = arith.cmpi eq, %tx, %c1 : index
    // expected-error @below {{threads may take different paths}}
    scf.if %first {
      scf.forall (%i) in (8) {
      } {mapping = [#gpu.thread<x>]}
    }
    gpu.terminator
  }
  return
}

// -----

func.func @code_for_each_block(%a: memref<64xindex>) {
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  // expected-error @below {{cannot map blocks in this launch}}
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c4, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    // expected-note @below {{this op}}
    memref.store %bx, %a[%bx] : memref<64xindex>
    scf.forall (%i) in (8) {
    } {mapping = [#gpu.block<x>]}
    gpu.terminator
  }
  return
}

// -----

func.func @clusters() {
  %c1 = arith.constant 1 : index
  // expected-error @below {{the grid of a launch with clusters cannot be changed}}
  gpu.launch clusters(%cx, %cy, %cz) in (%nx = %c1, %ny = %c1, %nz = %c1)
             blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    scf.forall (%i) in (8) {
    } {mapping = [#gpu.block<x>]}
    gpu.terminator
  }
  return
}

// -----

func.func private @callee() {
  // expected-note @below {{in the function}}
  %t = memref.alloc() : memref<4xf32>
  return
}
func.func @callee_allocates() {
  scf.forall (%i) in (8) {
    // expected-error @below {{allocates a buffer}}
    func.call @callee() : () -> ()
  } {mapping = [#gpu.thread<x>]}
  return
}

// -----

func.func private @callee() {
  // expected-note @below {{in the function}}
  %id = gpu.thread_id x
  return
}
func.func @callee_reads_ids() {
  scf.forall (%i) in (8) {
    // expected-error @below {{reads the launch's ids or sizes}}
    func.call @callee() : () -> ()
  } {mapping = [#gpu.thread<x>]}
  return
}

// -----

func.func private @callee() {
  // expected-note @below {{in the function}}
  scf.forall (%i) in (8) {
  } {mapping = [#gpu.thread<y>]}
  return
}
func.func @callee_holds_a_loop() {
  scf.forall (%i) in (8) {
    // expected-error @below {{holds a mapped loop or a launch}}
    func.call @callee() : () -> ()
  } {mapping = [#gpu.thread<x>]}
  return
}

// -----

func.func @barrier_on_some_paths() {
  scf.forall (%i) in (8) {
    %odd = arith.index_cast %i : index to i1
    scf.if %odd {
      // expected-error @below {{the whole block must reach this op}}
      gpu.barrier
    }
  } {mapping = [#gpu.thread<x>]}
  return
}

// -----

func.func @matrix_store_for_a_whole_block(%a: memref<16x16xf32>, %v: f32) {
  %c0 = arith.constant 0 : index
  scf.forall (%i) in (1) {
    %m = gpu.subgroup_mma_constant_matrix %v : !gpu.mma_matrix<16x16xf32, "COp">
    // expected-error @below {{needs all lanes but has effects that must happen once}}
    gpu.subgroup_mma_store_matrix %m, %a[%c0, %c0] {leadDimension = 16 : index}
        : !gpu.mma_matrix<16x16xf32, "COp">, memref<16x16xf32>
    scf.forall (%j) in (64) {
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// -----

func.func @collective_in_a_confined_group(%a: memref<64xindex>, %v: f32) {
  scf.forall (%i) in (2) {
    %odd = arith.index_cast %i : index to i1
    // expected-error @below {{this op needs all lanes of a warp}}
    scf.if %odd {
      %sum = gpu.subgroup_reduce add %v : (f32) -> f32
      memref.store %i, %a[%i] : memref<64xindex>
      scf.forall (%j) in (128) {
        %k = memref.load %a[%i] : memref<64xindex>
      } {mapping = [#gpu.thread<x>]}
    }
  } {mapping = [#gpu.warpgroup<x>]}
  return
}

// -----

func.func private @make() -> tensor<8xf32>
func.func @result_cannot_be_broadcast() {
  scf.forall (%i) in (8) {
    // expected-error @below {{cannot be passed to the others}}
    %t = func.call @make() : () -> tensor<8xf32>
    scf.forall (%j) in (8) {
      %v = tensor.extract %t[%j] : tensor<8xf32>
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}
