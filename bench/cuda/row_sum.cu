// Adds the sum of each row to the output. A warp takes a row.

#include "common.h"

constexpr int kRows = ARG0_SIZE0, kRowQuads = ARG0_SIZE1 / 4, kWarps = 4;
static_assert(kRows % kWarps == 0 && ARG0_SIZE1 % (4 * kWarp) == 0);

extern "C" __global__ void __launch_bounds__(kWarps *kWarp)
    row_sum(const float4 *__restrict__ x, float *__restrict__ out) {
  unsigned row = blockIdx.x * kWarps + threadIdx.y;
  x += row * kRowQuads + threadIdx.x;
  float4 sums = {};
#pragma unroll 8
  for (int i = 0; i < kRowQuads; i += kWarp)
    sums = map(sums, x[i], Add());
  float sum = reduceWarp(reduceQuad(sums, Add()), Add());
  if (threadIdx.x == 0)
    out[row] += sum;
}

extern "C" int cuda_row_sum(float *x, float *out, Result<1> *result,
                            void *stream) {
  *result = describe(out, kRows);
  return launch(row_sum, kRows / kWarps, dim3(kWarp, kWarps), stream, quads(x),
                out);
}
