// y += A x. A warp takes a row, and x stays in the L1 cache.

#include "common.h"

constexpr int kRows = ARG0_SIZE0, kRowQuads = ARG0_SIZE1 / 4, kWarps = 4;
static_assert(kRows % kWarps == 0 && ARG0_SIZE1 % (4 * kWarp) == 0);

extern "C" __global__ void __launch_bounds__(kWarps *kWarp)
    matvec(const float4 *__restrict__ a, const float4 *__restrict__ x,
           float *__restrict__ y) {
  unsigned row = blockIdx.x * kWarps + threadIdx.y;
  a += row * kRowQuads + threadIdx.x;
  x += threadIdx.x;
  float4 sums = {};
#pragma unroll 8
  for (int i = 0; i < kRowQuads; i += kWarp)
    sums = multiplyAdd(a[i], x[i], sums);
  float sum = reduceWarp(reduceQuad(sums, Add()), Add());
  if (threadIdx.x == 0)
    y[row] += sum;
}

extern "C" int cuda_matvec(float *a, float *x, float *y, Result<1> *result,
                           void *stream) {
  *result = describe(y, kRows);
  return launch(matvec, kRows / kWarps, dim3(kWarp, kWarps), stream, quads(a),
                quads(x), y);
}
