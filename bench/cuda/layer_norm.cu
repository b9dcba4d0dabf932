// Normalises each row, then scales and shifts it. A block keeps a row in its
// registers, and CUB combines its threads.

#include "common.h"

#include <cub/block/block_reduce.cuh>

constexpr int kRows = ARG0_SIZE0, kColumns = ARG0_SIZE1, kThreads = 128;
constexpr int kQuads = kColumns / (4 * kThreads);
static_assert(kColumns % (4 * kThreads) == 0);

/// Each `Use` has shared memory of its own, which spares a barrier.
template <int Use>
__device__ __forceinline__ float getMean(float4 sums) {
  using Reduce = cub::BlockReduce<float, kThreads>;
  __shared__ Reduce::TempStorage storage;
  __shared__ float mean;
  float sum = Reduce(storage).Reduce(reduceQuad(sums, Add()), Add());
  if (threadIdx.x == 0)
    mean = sum * (1.0f / kColumns);
  __syncthreads();
  return mean;
}

extern "C" __global__ void __launch_bounds__(kThreads)
    layer_norm(const float4 *__restrict__ x, const float4 *__restrict__ weight,
               const float4 *__restrict__ bias, float4 *__restrict__ out) {
  unsigned first = blockIdx.x * (kColumns / 4) + threadIdx.x;
  x += first;
  out += first;
  weight += threadIdx.x;
  bias += threadIdx.x;
  float4 row[kQuads], sums, squares = {};
#pragma unroll
  for (int i = 0; i < kQuads; ++i) {
    row[i] = x[i * kThreads];
    sums = i == 0 ? row[i] : map(sums, row[i], Add());
  }
  float mean = getMean<0>(sums);
#pragma unroll
  for (int i = 0; i < kQuads; ++i) {
    row[i] = map(row[i], [&](float value) { return value - mean; });
    squares = multiplyAdd(row[i], row[i], squares);
  }
  float scale = rsqrtf(getMean<1>(squares) + 1e-5f);
#pragma unroll
  for (int i = 0; i < kQuads; ++i)
    out[i * kThreads] =
        multiplyAdd(map(row[i], [&](float value) { return value * scale; }),
                    weight[i * kThreads], bias[i * kThreads]);
}

extern "C" int cuda_layer_norm(float *x, float *weight, float *bias, float *out,
                               Result<2> *result, void *stream) {
  *result = describe(out, kRows, kColumns);
  return launch(layer_norm, kRows, kThreads, stream, quads(x), quads(weight),
                quads(bias), quads(out));
}
