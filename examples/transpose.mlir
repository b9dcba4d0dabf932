// Transposes a matrix of any size, one 32 x 32 tile to a block. Going through
// the tile lets neighbouring threads touch neighbouring addresses in both
// matrices. Heddle puts the tile in workgroup memory, spreads its elements over
// the block's 256 threads, and places the barrier between the two loops.
!matrix = memref<?x?xf32>
!tile = memref<32x32xf32>
#clip = affine_map<(start)[size] -> (32, size - start)>
#add = affine_map<(start, i) -> (start + i)>

func.func @transpose(%in: !matrix {llvm.noalias}, %out: !matrix {llvm.noalias}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = memref.dim %in, %c0 : !matrix
  %cols = memref.dim %in, %c1 : !matrix
  scf.forall (%top, %left) = (0, 0) to (%rows, %cols) step (32, 32) {
    %height = affine.min #clip(%top)[%rows]
    %width = affine.min #clip(%left)[%cols]
    %tile = memref.alloc() : !tile
    scf.forall (%i, %j) in (%height, %width) {
      %row = affine.apply #add(%top, %i)
      %col = affine.apply #add(%left, %j)
      %value = memref.load %in[%row, %col] : !matrix
      memref.store %value, %tile[%i, %j] : !tile
    } {mapping = [#gpu.thread<y>, #gpu.thread<x>]}
    scf.forall (%j, %i) in (%width, %height) {
      %row = affine.apply #add(%top, %i)
      %col = affine.apply #add(%left, %j)
      %value = memref.load %tile[%i, %j] : !tile
      memref.store %value, %out[%col, %row] : !matrix
    } {mapping = [#gpu.thread<y>, #gpu.thread<x>]}
    memref.dealloc %tile : !tile
  } {mapping = [#gpu.block<y>, #gpu.block<x>]}
  return
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %function = transform.structured.match ops{["func.func"]} in %root
      : (!transform.any_op) -> !transform.any_op
    %launch = transform.heddle.map_forall %function generate_gpu_launch block_dims = [32, 8]
      : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}
