// y = alpha * x + y. Each thread has eight 128-bit loads in flight.

#include "common.h"

constexpr int kSize = ARG1_SIZE0, kThreads = 256, kQuads = 4;
constexpr int kPerBlock = kThreads * kQuads * 4;
static_assert(kSize % kPerBlock == 0);

extern "C" __global__ void __launch_bounds__(kThreads)
    saxpy(float alpha, const float4 *__restrict__ x, float4 *__restrict__ y) {
  unsigned first = blockIdx.x * kThreads * kQuads + threadIdx.x;
  x += first;
  y += first;
  float4 sum[kQuads];
#pragma unroll
  for (int i = 0; i < kQuads; ++i)
    sum[i] = multiplyAdd({alpha, alpha, alpha, alpha}, x[i * kThreads],
                         y[i * kThreads]);
#pragma unroll
  for (int i = 0; i < kQuads; ++i)
    y[i * kThreads] = sum[i];
}

extern "C" int cuda_saxpy(float alpha, float *x, float *y, Result<1> *result,
                          void *stream) {
  *result = describe(y, kSize);
  return launch(saxpy, kSize / kPerBlock, kThreads, stream, alpha, quads(x),
                quads(y));
}
