// C += A B in f32. A block computes 128 x 128 of C, a warp 32 x 64 and a thread
// 8 x 8. The next tiles of A and B travel through registers into a second
// shared buffer while this pair is multiplied, so a step has one barrier.

#include "common.h"

#include <type_traits>

constexpr int kM = ARG0_SIZE0, kK = ARG0_SIZE1, kN = ARG1_SIZE1;
constexpr int kTile = 128, kDepth = 16, kThreads = 256;
static_assert(kM % kTile == 0 && kN % kTile == 0 && kK % kDepth == 0);

// All threads together load 8 values of k, at one quad each.
constexpr int kSlice = 4 * kThreads / kTile, kSlices = kDepth / kSlice;
// A thread's results are 2 x 2 squares of 4 x 4, this far apart, so that a warp
// reads adjacent quads of shared memory.
constexpr int kRowGap = 16, kColumnGap = 32;

struct alignas(16) Tiles {
  // Transposed, with padding that spreads the transposing stores over all
  // banks.
  float a[kDepth][kTile + 4];
  float b[kDepth][kTile];
};

template <typename Float>
__device__ __forceinline__ auto &quadAt(Float *address) {
  using Quad = std::conditional_t<std::is_const_v<Float>, const float4, float4>;
  return *reinterpret_cast<Quad *>(address);
}

__device__ __forceinline__ void read8(float (&to)[8], const float *from,
                                      int gap) {
  float4 low = quadAt(from), high = quadAt(from + gap);
  to[0] = low.x, to[1] = low.y, to[2] = low.z, to[3] = low.w;
  to[4] = high.x, to[5] = high.y, to[6] = high.z, to[7] = high.w;
}

extern "C" __global__ void __launch_bounds__(kThreads, 2)
    matmul(const float *__restrict__ a, const float *__restrict__ b,
           float *__restrict__ c) {
  __shared__ Tiles tiles[2];
  unsigned thread = threadIdx.x, warp = thread / kWarp, lane = thread % kWarp;
  unsigned top = blockIdx.y * kTile, left = blockIdx.x * kTile;

  unsigned aRow = thread / 2, aK = thread % 2 * 4, bK = warp,
           bColumn = lane * 4;
  a += (top + aRow) * kK + aK;
  b += bK * kN + left + bColumn;
  float4 nextA[kSlices], nextB[kSlices];
  auto fetch = [&] {
#pragma unroll
    for (int s = 0; s < kSlices; ++s) {
      nextA[s] = quadAt(a + s * kSlice);
      nextB[s] = quadAt(b + s * kSlice * kN);
    }
    a += kDepth;
    b += kDepth * kN;
  };
  auto stage = [&](Tiles &to) {
#pragma unroll
    for (int s = 0; s < kSlices; ++s) {
      unsigned k = s * kSlice + aK;
      to.a[k][aRow] = nextA[s].x, to.a[k + 1][aRow] = nextA[s].y;
      to.a[k + 2][aRow] = nextA[s].z, to.a[k + 3][aRow] = nextA[s].w;
      quadAt(&to.b[s * kSlice + bK][bColumn]) = nextB[s];
    }
    __syncthreads();
  };

  unsigned row = warp / 2 * 32 + lane / 8 * 4,
           column = warp % 2 * 64 + lane % 8 * 4;
  float sums[8][8] = {};
  auto multiply = [&](const Tiles &from) {
#pragma unroll
    for (int k = 0; k < kDepth; ++k) {
      float fromA[8], fromB[8];
      read8(fromA, &from.a[k][row], kRowGap);
      read8(fromB, &from.b[k][column], kColumnGap);
#pragma unroll
      for (int i = 0; i < 8; ++i)
#pragma unroll
        for (int j = 0; j < 8; ++j)
          sums[i][j] = fmaf(fromA[i], fromB[j], sums[i][j]);
    }
  };

  constexpr int last = kK / kDepth - 1;
  fetch();
  stage(tiles[0]);
#pragma unroll 1
  for (int step = 0; step < last; ++step) {
    fetch();
    multiply(tiles[step & 1]);
    stage(tiles[~step & 1]);
  }
  multiply(tiles[last & 1]);

  c += (top + row) * kN + left + column;
#pragma unroll
  for (int i = 0; i < 8; ++i)
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float *sum = &sums[i][4 * half];
      float4 &to =
          quadAt(c + (i / 4 * kRowGap + i % 4) * kN + half * kColumnGap);
      to = map(to, {sum[0], sum[1], sum[2], sum[3]}, Add());
    }
}

extern "C" int cuda_matmul(float *a, float *b, float *c, Result<2> *result,
                           void *stream) {
  *result = describe(c, kM, kN);
  return launch(matmul, dim3(kN / kTile, kM / kTile), kThreads, stream, a, b,
                c);
}
