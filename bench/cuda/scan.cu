// The running sums along each row. A block goes along a row in chunks, which
// CUB scans.

#include "common.h"

#include <cub/block/block_scan.cuh>

constexpr int kRows = ARG0_SIZE0, kRowQuads = ARG0_SIZE1 / 4;
constexpr int kThreads = 128, kQuads = 4;
static_assert(ARG0_SIZE1 % (4 * kQuads * kThreads) == 0);

extern "C" __global__ void __launch_bounds__(kThreads)
    scan(const float4 *__restrict__ x, float4 *__restrict__ out) {
  unsigned first = blockIdx.x * kRowQuads + threadIdx.x * kQuads;
  using Scan = cub::BlockScan<float, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage storage;
  float carried = 0;
#pragma unroll 1
  for (int chunk = 0; chunk < kRowQuads; chunk += kQuads * kThreads) {
    float4 sums[kQuads];
    float own = 0, before, total;
#pragma unroll
    for (int i = 0; i < kQuads; ++i)
      sums[i] =
          map(x[first + chunk + i], [&](float value) { return own += value; });
    Scan(storage).ExclusiveSum(own, before, total);
    before += carried;
    carried += total;
#pragma unroll
    for (int i = 0; i < kQuads; ++i)
      out[first + chunk + i] =
          map(sums[i], [&](float value) { return before + value; });
    __syncthreads();
  }
}

extern "C" int cuda_scan(float *x, float *out, Result<2> *result,
                         void *stream) {
  *result = describe(out, kRows, ARG0_SIZE1);
  return launch(scan, kRows, kThreads, stream, quads(x), quads(out));
}
