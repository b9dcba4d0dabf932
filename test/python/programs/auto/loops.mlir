// inputs: 70x301xi32 2xi32
// inputs: 0x301xi32 2xi32
func.func @two_reductions_at_the_top(%a: memref<?x?xi32> {llvm.noalias}, %out: memref<2xi32> {llvm.noalias}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %start = arith.constant 7 : i32
  %rows = memref.dim %a, %c0 : memref<?x?xi32>
  %columns = memref.dim %a, %c1 : memref<?x?xi32>
  %r:2 = scf.parallel (%i, %j) = (%c0, %c1) to (%rows, %columns) step (%c1, %c3) init (%start, %start) -> (i32, i32) {
    %v = memref.load %a[%i, %j] : memref<?x?xi32>
    scf.reduce(%v, %v : i32, i32) {
    ^bb0(%x: i32, %y: i32):
      %sum = arith.addi %x, %y : i32
      scf.reduce.return %sum : i32
    }, {
    ^bb0(%x: i32, %y: i32):
      %bits = arith.xori %x, %y : i32
      scf.reduce.return %bits : i32
    }
  }
  memref.store %r#0, %out[%c0] : memref<2xi32>
  memref.store %r#1, %out[%c1] : memref<2xi32>
  return
}

// -----
// inputs: 20011xf64
func.func @reduction_that_also_stores(%a: memref<?xf64>) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %start = arith.constant 0.5 : f64
  %n = memref.dim %a, %c0 : memref<?xf64>
  %total = scf.parallel (%i) = (%c0) to (%n) step (%c1) init (%start) -> f64 {
    %v = memref.load %a[%i] : memref<?xf64>
    %square = arith.mulf %v, %v : f64
    memref.store %square, %a[%i] : memref<?xf64>
    scf.reduce(%square : f64) {
    ^bb0(%x: f64, %y: f64):
      %sum = arith.addf %x, %y : f64
      scf.reduce.return %sum : f64
    }
  }
  return %total : f64
}

// -----
// inputs: 67x67xf32
func.func @triangle(%a: memref<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %a, %c0 : memref<?x?xf32>
  scf.forall (%i) in (%n) {
    scf.forall (%j) in (%i) {
      %v = memref.load %a[%j, %i] : memref<?x?xf32>
      memref.store %v, %a[%i, %j] : memref<?x?xf32>
    }
  }
  return
}

// -----
// inputs: 37x50xi32
func.func @parallel_inside_serial(%a: memref<37x50xi32>) {
  %c1 = arith.constant 1 : index
  %c37 = arith.constant 37 : index
  scf.for %i = %c1 to %c37 step %c1 {
    %above = arith.subi %i, %c1 : index
    scf.forall (%j) in (50) {
      %mirror = affine.apply affine_map<(j) -> (49 - j)>(%j)
      %x = memref.load %a[%above, %mirror] : memref<37x50xi32>
      %y = memref.load %a[%i, %j] : memref<37x50xi32>
      %sum = arith.addi %x, %y : i32
      memref.store %sum, %a[%i, %j] : memref<37x50xi32>
    }
  }
  return
}

// -----
// A table gathered per block must start from the operation's identity, not from zero.
// inputs: 5000xi32 16xi32
func.func @minimum_by_bin(%values: memref<?xi32> {llvm.noalias}, %bins: memref<16xi32> {llvm.noalias}) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  %n = memref.dim %values, %c0 : memref<?xi32>
  scf.forall (%i) in (%n) {
    %v = memref.load %values[%i] : memref<?xi32>
    %bin = arith.remui %i, %c16 : index
    %int = arith.index_cast %i : index to i32
    %later = arith.addi %v, %int : i32
    %old = memref.atomic_rmw minu %later, %bins[%bin] : (i32, memref<16xi32>) -> i32
  }
  return
}

// -----
// The old value is used, so the counter cannot be gathered per block: each ticket is drawn once.
// inputs: 3000xi32 1xi32
func.func @tickets(%drawn: memref<3000xi32> {llvm.noalias}, %counter: memref<1xi32> {llvm.noalias}) {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1 : i32
  %first = memref.load %counter[%c0] : memref<1xi32>
  scf.forall (%i) in (3000) {
    %old = memref.atomic_rmw addi %one, %counter[%c0] : (i32, memref<1xi32>) -> i32
    %ticket = arith.subi %old, %first : i32
    %slot = arith.index_cast %ticket : i32 to index
    memref.store %ticket, %drawn[%slot] : memref<3000xi32>
  }
  return
}

// -----
// inputs: 9x70xf32 9x70xf32
func.func @forall_on_tensors(%x: tensor<9x70xf32>, %out: tensor<9x70xf32>) -> tensor<9x70xf32> {
  %r = scf.forall (%i) in (9) shared_outs(%shared = %out) -> tensor<9x70xf32> {
    %from = tensor.extract_slice %x[%i, 0] [1, 70] [1, 1] : tensor<9x70xf32> to tensor<70xf32>
    %to = tensor.extract_slice %shared[%i, 0] [1, 70] [1, 1] : tensor<9x70xf32> to tensor<70xf32>
    %row = linalg.exp ins(%from : tensor<70xf32>) outs(%to : tensor<70xf32>) -> tensor<70xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %row into %shared[%i, 0] [1, 70] [1, 1] : tensor<70xf32> into tensor<9x70xf32>
    }
  }
  return %r : tensor<9x70xf32>
}
