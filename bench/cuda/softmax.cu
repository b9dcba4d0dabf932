// Softmax along each row. A block keeps a row in its registers.

#include "common.h"

constexpr int kRows = ARG0_SIZE0, kColumns = ARG0_SIZE1, kThreads = 128;
constexpr int kQuads = kColumns / (4 * kThreads);
static_assert(kColumns % (4 * kThreads) == 0);

/// One instruction, where expf takes eight.
__device__ __forceinline__ float powerOfTwo(float value) {
#ifdef __CUDA_ARCH__
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
#else
  return exp2f(value);
#endif
}

extern "C" __global__ void __launch_bounds__(kThreads)
    softmax(const float4 *__restrict__ x, float4 *__restrict__ out) {
  unsigned first = blockIdx.x * (kColumns / 4) + threadIdx.x;
  x += first;
  out += first;
  float4 row[kQuads];
#pragma unroll
  for (int i = 0; i < kQuads; ++i)
    row[i] = x[i * kThreads];

  float4 peaks = row[0];
#pragma unroll
  for (int i = 1; i < kQuads; ++i)
    peaks = map(peaks, row[i], Max());
  float peak = reduceBlock<kThreads>(reduceQuad(peaks, Max()), Max());

  constexpr float log2e = 1.44269504f;
  float4 sums;
#pragma unroll
  for (int i = 0; i < kQuads; ++i) {
    row[i] = map(row[i], [&](float value) { return powerOfTwo((value - peak) * log2e); });
    sums = i == 0 ? row[i] : map(sums, row[i], Add());
  }
  float scale = 1 / reduceBlock<kThreads>(reduceQuad(sums, Add()), Add());

#pragma unroll
  for (int i = 0; i < kQuads; ++i)
    out[i * kThreads] = map(row[i], [&](float value) { return value * scale; });
}

extern "C" int cuda_softmax(float *x, float *out, Result<2> *result,
                            void *stream) {
  *result = describe(out, kRows, kColumns);
  return launch(softmax, kRows, kThreads, stream, quads(x), quads(out));
}
