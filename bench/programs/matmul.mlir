// c += a * b for 128 x 128 matrices, through 16 x 16 tiles in workgroup memory.
!matrix = memref<128x128xf32>
!tile = memref<16x16xf32, #gpu.address_space<workgroup>>
#at = affine_map<(tile, i) -> (tile * 16 + i)>

func.func @main(%a: !matrix {llvm.noalias}, %b: !matrix {llvm.noalias}, %c: !matrix {llvm.noalias}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c16 = arith.constant 16 : index
  scf.forall (%ti, %tj) in (8, 8) {
    %sa = memref.alloc() : !tile
    %sb = memref.alloc() : !tile
    scf.for %tk = %c0 to %c8 step %c1 {
      scf.forall (%i, %k) in (16, 16) {
        %row = affine.apply #at(%ti, %i)
        %col = affine.apply #at(%tk, %k)
        %v = memref.load %a[%row, %col] : !matrix
        memref.store %v, %sa[%i, %k] : !tile
      } {mapping = [#gpu.thread<y>, #gpu.thread<x>]}
      scf.forall (%k, %j) in (16, 16) {
        %row = affine.apply #at(%tk, %k)
        %col = affine.apply #at(%tj, %j)
        %v = memref.load %b[%row, %col] : !matrix
        memref.store %v, %sb[%k, %j] : !tile
      } {mapping = [#gpu.thread<y>, #gpu.thread<x>]}
      scf.forall (%i, %j) in (16, 16) {
        %row = affine.apply #at(%ti, %i)
        %col = affine.apply #at(%tj, %j)
        %start = memref.load %c[%row, %col] : !matrix
        %sum = scf.for %k = %c0 to %c16 step %c1 iter_args(%acc = %start) -> f32 {
          %x = memref.load %sa[%i, %k] : !tile
          %y = memref.load %sb[%k, %j] : !tile
          %next = math.fma %x, %y, %acc : f32
          scf.yield %next : f32
        }
        memref.store %sum, %c[%row, %col] : !matrix
      } {mapping = [#gpu.thread<y>, #gpu.thread<x>]}
    }
  } {mapping = [#gpu.block<y>, #gpu.block<x>]}
  return
}
