// Counts low bytes into 256 bins. Each block counts in shared memory first.

#include "common.h"

constexpr int kSize = ARG0_SIZE0, kBins = ARG1_SIZE0, kThreads = kBins;
constexpr int kBlockQuads = 64 * kThreads, kInFlight = 4;
static_assert(kBins == 256 && kSize % (4 * kBlockQuads) == 0);

extern "C" __global__ void __launch_bounds__(kThreads)
    histogram(const int4 *__restrict__ values, int *__restrict__ bins) {
  __shared__ int counts[kBins];
  counts[threadIdx.x] = 0;
  __syncthreads();
  values += blockIdx.x * kBlockQuads + threadIdx.x;
#pragma unroll 1
  for (int first = 0; first < kBlockQuads; first += kInFlight * kThreads) {
    int4 loaded[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i)
      loaded[i] = values[first + i * kThreads];
#pragma unroll
    for (int4 quad : loaded) {
      atomicAdd(&counts[quad.x & 255], 1);
      atomicAdd(&counts[quad.y & 255], 1);
      atomicAdd(&counts[quad.z & 255], 1);
      atomicAdd(&counts[quad.w & 255], 1);
    }
  }
  __syncthreads();
  atomicAdd(&bins[threadIdx.x], counts[threadIdx.x]);
}

extern "C" int cuda_histogram(int *values, int *bins, void *stream) {
  return launch(histogram, kSize / (4 * kBlockQuads), kThreads, stream,
                reinterpret_cast<int4 *>(values), bins);
}
