// A carried value differs between warps, so no barrier of the block can stand under a test of it.
// inputs: 512xi32
func.func @main(%arg1: memref<512xi32>) {
  %c1_i32 = arith.constant 1 : i32
  %c2 = arith.constant 2 : index
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.forall (%i2) = (0) to (3) step (1) {
    scf.forall (%i3) = (0) to (4) step (1) {
      scf.forall (%i4) = (0) to (5) step (1) {
        %v5 = affine.apply affine_map<(d0, d1, d2) -> (d0 * 170 + d1 + d2 * 32)>(%i2, %i3, %i4)
        %v6 = memref.load %arg1[%v5] : memref<512xi32>
        %v7 = arith.addi %v6, %v6 : i32
        %v8 = arith.addi %v6, %c1_i32 : i32
        %v9 = arith.addi %v7, %v8 : i32
        memref.store %v9, %arg1[%v5] : memref<512xi32>
      } {mapping = [#gpu.warp<y>]}
      %v10:1 = scf.for %i11 = %c0 to %c2 step %c1 iter_args(%v12 = %c1_i32) -> (i32) {
        %v13 = arith.index_castui %v12 : i32 to index
        %v14 = affine.apply affine_map<(d0) -> ((d0) mod 3)>(%v13)
        %v15 = arith.cmpi ne, %v14, %c1 : index
        %v16 = scf.if %v15 -> i32 {
          scf.yield %v12 : i32
        }
        else {
          %buffer17 = memref.alloc() : memref<4xi32>
          scf.forall (%i18) = (0) to (4) step (1) {
            %v19 = affine.apply affine_map<(d0, d1, d2) -> (d0 * 170 + d1 + d2 * 4)>(%i2, %i3, %i18)
            %v20 = memref.load %arg1[%v19] : memref<512xi32>
            memref.store %v20, %buffer17[%i18] : memref<4xi32>
          } {mapping = [#gpu.thread<x>]}
          scf.forall (%i21) = (0) to (4) step (1) {
            %v22 = memref.load %buffer17[%i21] : memref<4xi32>
            %v23 = affine.apply affine_map<(d0, d1, d2) -> (d0 * 170 + d1 + d2 * 4)>(%i2, %i3, %i21)
            %v24 = memref.load %arg1[%v23] : memref<512xi32>
            %v25 = arith.addi %v24, %v24 : i32
            %v26 = arith.addi %v24, %v22 : i32
            %v27 = arith.addi %v25, %v26 : i32
            memref.store %v27, %arg1[%v23] : memref<512xi32>
          } {mapping = [#gpu.thread<z>]}
          %v28 = affine.apply affine_map<(d0, d1) -> (d0 * 170 + d1 + 84)>(%i2, %i3)
          %v29 = memref.load %arg1[%v28] : memref<512xi32>
          scf.yield %v29 : i32
        }
        %v30 = arith.addi %v12, %v12 : i32
        %v31 = arith.addi %v12, %v16 : i32
        %v32 = arith.addi %v30, %v31 : i32
        scf.yield %v32 : i32
      }
    } {mapping = [#gpu.warp<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}
