// By hand: one thread loads eight slabs of each matrix through a ring of two stages, and a
// warpgroup multiplies them. Each line that ends in a label is one that a test breaks.
!slab = memref<64x16xf16, #gpu.address_space<workgroup>>
!stages = memref<8192xi8, #gpu.address_space<workgroup>>
!map = !nvgpu.tensormap.descriptor<tensor = !slab, swizzle = swizzle_32b, l2promo = none, oob = zero, interleave = none>
!barriers = !nvgpu.mbarrier.group<memorySpace = #gpu.address_space<workgroup>, num_barriers = 4>
!sums = !llvm.struct<(f32, f32, f32, f32)>
func.func @main(%a: memref<64x128xf16>, %b: memref<8x128xf16>, %c: memref<64x8xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c8 = arith.constant 8 : index
  %c16 = arith.constant 16 : index
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
  %c160 = arith.constant 160 : index
  %any = memref.cast %a : memref<64x128xf16> to memref<*xf16>
  %map = nvgpu.tma.create.descriptor %any box[%c64, %c16] : memref<*xf16> -> !map
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%t, %ty, %tz) in (%sx = %c160, %sy = %c1, %sz = %c1) workgroup(%stages : !stages) {
    %c3 = arith.constant 3 : index
    %c2048 = arith.constant 2048 : index
    %c4096 = arith.constant 4096 : index
    %ticks = arith.constant 1000000 : index
    %true = arith.constant true
    %barriers = nvgpu.mbarrier.create -> !barriers
    %producer = arith.cmpi eq, %t, %c128 : index
    %consumer = arith.cmpi ult, %t, %c128 : index
    scf.if %producer {
      nvgpu.mbarrier.init %barriers[%c0], %c1 : !barriers
      nvgpu.mbarrier.init %barriers[%c1], %c1 : !barriers
      nvgpu.mbarrier.init %barriers[%c2], %c128 : !barriers
      nvgpu.mbarrier.init %barriers[%c3], %c128 : !barriers
    }
    // The threads store the right operand themselves, in slabs of 8 rows with a swizzle of 32 bytes.
    %right = memref.view %stages[%c4096][] : !stages to memref<1024xf16, #gpu.address_space<workgroup>>
    scf.if %consumer {
      scf.for %n = %c0 to %c8 step %c1 {
        %v = memref.load %b[%n, %t] : memref<8x128xf16>
        %place = affine.apply affine_map<(n, k) -> (k floordiv 16 * 128 + n * 16 + (k + n floordiv 4 * 8) mod 16)>(%n, %t)
        memref.store %v, %right[%place] : memref<1024xf16, #gpu.address_space<workgroup>>
      }
      nvvm.fence.proxy {kind = #nvvm.proxy_kind<async.shared>, space = #nvvm.shared_space<cta>} // FENCE
    }
    gpu.barrier
    %zero = llvm.mlir.zero : !sums
    %sums = scf.for %step = %c0 to %c8 step %c1 iter_args(%partial = %zero) -> !sums {
      %full = arith.remui %step, %c2 : index
      %empty = arith.addi %full, %c2 : index
      %round = arith.shrui %step, %c1 : index
      %parity = arith.index_castui %round : index to i1
      %start = arith.muli %full, %c2048 : index
      scf.if %producer {
        %before = arith.xori %parity, %true : i1
        %slab = memref.view %stages[%start][] : !stages to !slab
        %column = arith.muli %step, %c16 : index
        nvgpu.mbarrier.try_wait.parity %barriers[%empty], %before, %ticks : !barriers // EMPTY
        nvgpu.mbarrier.arrive.expect_tx %barriers[%full], %c2048 : !barriers // EXPECT
        nvgpu.tma.async.load %map[%column, %c0], %barriers[%full] to %slab : !map, !barriers -> !slab
      }
      %next = scf.if %consumer -> !sums {
        %base = memref.extract_aligned_pointer_as_index %stages : !stages -> index
        %left_line = affine.apply affine_map<(base, start) -> ((base + start) mod 262144 floordiv 16)>(%base, %start)
        %right_line = affine.apply affine_map<(base, step) -> ((base + 4096 + step * 256) mod 262144 floordiv 16)>(%base, %step)
        %left_word = arith.index_castui %left_line : index to i64
        %right_word = arith.index_castui %right_line : index to i64
        %form = arith.constant 0xC000001000010000 : i64
        %left_descriptor = arith.ori %left_word, %form : i64
        %right_descriptor = arith.ori %right_word, %form : i64
        nvgpu.mbarrier.try_wait.parity %barriers[%full], %parity, %ticks : !barriers // FULL
        nvvm.wgmma.fence.aligned
        %more = nvvm.wgmma.mma_async %left_descriptor, %right_descriptor, %partial, #nvvm.shape<m = 64, n = 8, k = 16>,
            D [<f32>, #nvvm.wgmma_scale_out<one>], A [<f16>, #nvvm.wgmma_scale_in<one>, <row>],
            B [<f16>, #nvvm.wgmma_scale_in<one>, <col>] : !sums -> !sums
        nvvm.wgmma.commit.group.sync.aligned
        nvvm.wgmma.wait.group.sync.aligned 0 // WAIT
        %token = nvgpu.mbarrier.arrive %barriers[%empty] : !barriers -> !nvgpu.mbarrier.token // RELEASE
        scf.yield %more : !sums
      } else {
        scf.yield %partial : !sums
      }
      scf.yield %next : !sums
    }
    scf.if %consumer {
      %row = affine.apply affine_map<(t) -> (t floordiv 32 * 16 + t mod 32 floordiv 4)>(%t)
      %column = affine.apply affine_map<(t) -> (t mod 4 * 2)>(%t)
      %lower = arith.addi %row, %c8 : index
      %beside = arith.addi %column, %c1 : index
      %s0 = llvm.extractvalue %sums[0] : !sums
      %s1 = llvm.extractvalue %sums[1] : !sums
      %s2 = llvm.extractvalue %sums[2] : !sums
      %s3 = llvm.extractvalue %sums[3] : !sums
      memref.store %s0, %c[%row, %column] : memref<64x8xf32>
      memref.store %s1, %c[%row, %beside] : memref<64x8xf32>
      memref.store %s2, %c[%lower, %column] : memref<64x8xf32>
      memref.store %s3, %c[%lower, %beside] : memref<64x8xf32>
    }
    gpu.terminator
  }
  return
}
