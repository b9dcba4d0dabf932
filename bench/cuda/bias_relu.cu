// max(x + bias, 0). A thread loads its part of the bias once for four rows.

#include "common.h"

constexpr int kRows = ARG0_SIZE0, kRowQuads = ARG0_SIZE1 / 4;
constexpr int kThreads = 256, kRowsPerThread = 4;
static_assert(kRows % kRowsPerThread == 0 && ARG0_SIZE1 % (4 * kThreads) == 0);

/// As arith.maximumf, and unlike fmaxf, this keeps a NaN.
__device__ __forceinline__ float relu(float value) {
#ifdef __CUDA_ARCH__
  asm("max.NaN.f32 %0, %0, 0f00000000;" : "+f"(value));
  return value;
#else
  return value <= 0 ? 0 : value;
#endif
}

extern "C" __global__ void __launch_bounds__(kThreads)
    bias_relu(const float4 *__restrict__ x, const float4 *__restrict__ bias,
              float4 *__restrict__ out) {
  unsigned column = blockIdx.x * kThreads + threadIdx.x;
  unsigned first = blockIdx.y * kRowsPerThread * kRowQuads + column;
  x += first;
  out += first;
  float4 shift = bias[column], values[kRowsPerThread];
#pragma unroll
  for (int i = 0; i < kRowsPerThread; ++i)
    values[i] = x[i * kRowQuads];
#pragma unroll
  for (int i = 0; i < kRowsPerThread; ++i)
    out[i * kRowQuads] =
        map(values[i], shift, [](float a, float b) { return relu(a + b); });
}

extern "C" int cuda_bias_relu(float *x, float *bias, float *out,
                              Result<2> *result, void *stream) {
  *result = describe(out, kRows, ARG0_SIZE1);
  return launch(bias_relu, dim3(kRowQuads / kThreads, kRows / kRowsPerThread),
                kThreads, stream, quads(x), quads(bias), quads(out));
}
