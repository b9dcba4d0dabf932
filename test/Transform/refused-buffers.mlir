// Buffers that a kernel cannot hold. No malloc may reach one.
// RUN: heddle-opt %s --heddle-map --split-input-file --verify-diagnostics

func.func @too_much_workgroup_memory() {
  // expected-error @below {{needs 204800 bytes of workgroup memory, and sm_80 has 166912}}
  scf.forall (%i) in (8) {
    // expected-note @below {{takes 102400 bytes}}
    %t = memref.alloc() : memref<25600xf32>
    // expected-note @below {{takes 102400 bytes}}
    %u = memref.alloc() : memref<25600xf32>
    scf.forall (%j) in (8) {
      %k = affine.apply affine_map<(j) -> (7 - j)>(%j)
      %v = memref.load %t[%k] : memref<25600xf32>
      memref.store %v, %u[%j] : memref<25600xf32>
    } {mapping = [#gpu.thread<x>]}
    memref.copy %u, %t : memref<25600xf32> to memref<25600xf32>
  } {mapping = [#gpu.block<x>]}
  return
}

// -----

func.func @attributions_count_too() {
  %c1 = arith.constant 1 : index
  // expected-error @below {{needs 204800 bytes}}
  // expected-note @below {{the launch's own buffers take 102400 bytes}}
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1)
             workgroup(%own : memref<25600xf32, #gpu.address_space<workgroup>>) {
    // expected-note @below {{takes 102400 bytes}}
    %t = memref.alloc() : memref<25600xf32>
    scf.forall (%i) in (8) {
      %v = memref.load %t[%c1] : memref<25600xf32>
    } {mapping = [#gpu.thread<x>]}
    gpu.terminator
  }
  return
}

// -----

func.func @too_much_private_memory() {
  scf.forall (%i) in (8) {
    // expected-error @below {{needs 4000000 bytes of private memory}}
    %t = memref.alloc() : memref<1000000xf32>
  } {mapping = [#gpu.thread<x>]}
  return
}

// -----

func.func @size_overflows() {
  scf.forall (%i) in (8) {
    // expected-error @below {{too large for a kernel}}
    %t = memref.alloc() : memref<4294967296x4294967296xf32>
  } {mapping = [#gpu.thread<x>]}
  return
}

// -----

func.func @size_has_no_bound(%n: index) {
  scf.forall (%i) in (8) {
    // expected-error @below {{needs a static bound on its size, and dimension 1 has none}}
    %t = memref.alloc(%n) : memref<4x?xf32>
  } {mapping = [#gpu.block<x>]}
  return
}

// -----

func.func @dynamic_strides(%n: index) {
  scf.forall (%i) in (8) {
    // expected-error @below {{needs a layout with static strides}}
    %t = memref.alloc()[%n] : memref<4xf32, strided<[?]>>
  } {mapping = [#gpu.block<x>]}
  return
}

// -----

func.func @outlives_its_iteration(%a: memref<8xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.forall (%i) in (8) {
    scf.for %k = %c0 to %i step %c1 iter_args(%old = %a) -> memref<8xf32> {
      // expected-error @below {{may outlive the loop iteration that makes it}}
      %new = memref.alloc() : memref<8xf32>
      memref.copy %old, %new : memref<8xf32> to memref<8xf32>
      // expected-note @below {{it escapes here}}
      scf.yield %new : memref<8xf32>
    }
  } {mapping = [#gpu.block<x>]}
  return
}

// -----

func.func @frees_a_buffer_of_the_host(%a: memref<8xf32>) {
  scf.forall (%i) in (1) {
    // expected-error @below {{cannot free a buffer that it did not make}}
    memref.dealloc %a : memref<8xf32>
  } {mapping = [#gpu.block<x>]}
  return
}

// -----

func.func private @use(memref<8xf32, #gpu.address_space<private>>)
func.func @shared_but_private() {
  scf.forall (%i) in (8) {
    // expected-error @below {{cannot stay in its memory space}}
    %t = memref.alloca() : memref<8xf32, #gpu.address_space<private>>
    func.call @use(%t) : (memref<8xf32, #gpu.address_space<private>>) -> ()
    scf.forall (%j) in (8) {
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// -----

func.func @dynamic_memory_of_unknown_size(%bytes: i32) {
  %c1 = arith.constant 1 : index
  // expected-error @below {{make its size a constant}}
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1)
             dynamic_shared_memory_size %bytes {
    %t = memref.alloc() : memref<25600xf32>
    scf.forall (%i) in (8) {
      %v = memref.load %t[%c1] : memref<25600xf32>
    } {mapping = [#gpu.thread<x>]}
    gpu.terminator
  }
  return
}

// -----

func.func @reallocates() {
  scf.forall (%i) in (8) {
    %t = memref.alloc() : memref<2xf32>
    // expected-error @below {{kernel}}
    %u = memref.realloc %t : memref<2xf32> to memref<64xf32>
  } {mapping = [#gpu.thread<x>]}
  return
}

// -----

func.func @clones(%a: memref<8xf32>) {
  scf.forall (%i) in (8) {
    // expected-error @below {{kernel}}
    %t = bufferization.clone %a : memref<8xf32> to memref<8xf32>
  } {mapping = [#gpu.thread<x>]}
  return
}
