// Softmax along each row. A block keeps a row in its registers.

#include "common.h"

constexpr int kRows = ARG0_SIZE0, kColumns = ARG0_SIZE1, kThreads = 256;
constexpr int kQuads = kColumns / (4 * kThreads);
static_assert(kColumns % (4 * kThreads) == 0);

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

  float4 sums;
#pragma unroll
  for (int i = 0; i < kQuads; ++i) {
    row[i] = map(row[i], [&](float value) { return expf(value - peak); });
    sums = i == 0 ? row[i] : map(sums, row[i], Add());
  }
  float sum = reduceBlock<kThreads>(reduceQuad(sums, Add()), Add());

  // Multiplying by a reciprocal would round differently from linalg.softmax.
#pragma unroll
  for (int i = 0; i < kQuads; ++i)
    out[i * kThreads] = map(row[i], [&](float value) { return value / sum; });
}

extern "C" int cuda_softmax(float *x, float *out, Result<2> *result,
                            void *stream) {
  *result = describe(out, kRows, kColumns);
  return launch(softmax, kRows, kThreads, stream, quads(x), quads(out));
}
