// Adds the sum of each column to the output. Blocks sum bands of rows, and a
// second kernel adds the bands in a fixed order.

#include "common.h"

constexpr int kRows = ARG0_SIZE0, kColumns = ARG0_SIZE1;
constexpr int kRowQuads = kColumns / 4, kWarps = 8, kBands = 16;
constexpr int kBandRows = kRows / kBands;
static_assert(kRows % (kBands * kWarps) == 0 && kColumns % (4 * kWarp) == 0);

static __device__ float4 bandSums[kBands][kRowQuads];

extern "C" __global__ void __launch_bounds__(kWarps *kWarp)
    column_sum(const float4 *__restrict__ x) {
  __shared__ float4 warpSums[kWarps][kWarp];
  unsigned row = blockIdx.y * kBandRows + threadIdx.y;
  x += row * kRowQuads + blockIdx.x * kWarp + threadIdx.x;
  float4 sums = {};
#pragma unroll 8
  for (int i = 0; i < kBandRows; i += kWarps)
    sums = map(sums, x[i * kRowQuads], Add());
  warpSums[threadIdx.y][threadIdx.x] = sums;
  __syncthreads();
  if (threadIdx.y != 0)
    return;
#pragma unroll
  for (int warp = 1; warp < kWarps; ++warp)
    sums = map(sums, warpSums[warp][threadIdx.x], Add());
  bandSums[blockIdx.y][blockIdx.x * kWarp + threadIdx.x] = sums;
}

extern "C" __global__ void __launch_bounds__(kWarp)
    column_sum_finish(float4 *__restrict__ out) {
  unsigned column = blockIdx.x * kWarp + threadIdx.x;
  float4 sums = out[column];
#pragma unroll
  for (int band = 0; band < kBands; ++band)
    sums = map(sums, bandSums[band][column], Add());
  out[column] = sums;
}

extern "C" int cuda_column_sum(float *x, float *out, Result<1> *result,
                               void *stream) {
  *result = describe(out, kColumns);
  if (int status = launch(column_sum, dim3(kRowQuads / kWarp, kBands),
                          dim3(kWarp, kWarps), stream, quads(x)))
    return status;
  return launch(column_sum_finish, kRowQuads / kWarp, kWarp, stream,
                quads(out));
}
