// A dot product. Each block sums a stretch, and one more block adds the
// stretches in a fixed order.

#include "common.h"

constexpr int kSize = ARG0_SIZE0, kThreads = 256, kBlockQuads = 32 * kThreads;
constexpr int kBlocks = kSize / (4 * kBlockQuads);
static_assert(kSize % (4 * kBlockQuads) == 0);

static __device__ float blockSums[kBlocks], total;

extern "C" __global__ void __launch_bounds__(kThreads)
    dot(const float4 *__restrict__ x, const float4 *__restrict__ y) {
  unsigned first = blockIdx.x * kBlockQuads + threadIdx.x;
  x += first;
  y += first;
  float4 sums = {};
#pragma unroll 8
  for (int i = 0; i < kBlockQuads; i += kThreads)
    sums = multiplyAdd(x[i], y[i], sums);
  float sum = reduceBlock<kThreads>(reduceQuad(sums, Add()), Add());
  if (threadIdx.x == 0)
    blockSums[blockIdx.x] = sum;
}

extern "C" __global__ void __launch_bounds__(kThreads) dot_finish() {
  float sum = 0;
#pragma unroll
  for (int first = 0; first < kBlocks; first += kThreads)
    if (first + threadIdx.x < kBlocks)
      sum += blockSums[first + threadIdx.x];
  sum = reduceBlock<kThreads>(sum, Add());
  if (threadIdx.x == 0)
    total = sum;
}

extern "C" int cuda_dot(float *x, float *y, ScalarResult *result,
                        void *stream) {
  void *address = nullptr;
  if (int status = cudaGetSymbolAddress(&address, total))
    return status;
  *result = {static_cast<float *>(address), nullptr};
  if (int status = launch(dot, kBlocks, kThreads, stream, quads(x), quads(y)))
    return status;
  return launch(dot_finish, 1, kThreads, stream);
}
