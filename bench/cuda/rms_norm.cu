// Scales each row by its root mean square, then by a weight. A block keeps a
// row in its registers.

#include "common.h"

constexpr int kRows = ARG0_SIZE0, kColumns = ARG0_SIZE1, kThreads = 128;
constexpr int kQuads = kColumns / (4 * kThreads);
static_assert(kColumns % (4 * kThreads) == 0);

extern "C" __global__ void __launch_bounds__(kThreads)
    rms_norm(const float4 *__restrict__ x, const float4 *__restrict__ weight,
             float4 *__restrict__ out) {
  unsigned first = blockIdx.x * (kColumns / 4) + threadIdx.x;
  x += first;
  out += first;
  weight += threadIdx.x;
  float4 row[kQuads], squares = {};
#pragma unroll
  for (int i = 0; i < kQuads; ++i) {
    row[i] = x[i * kThreads];
    squares = multiplyAdd(row[i], row[i], squares);
  }
  float sum = reduceBlock<kThreads>(reduceQuad(squares, Add()), Add());
  float scale = rsqrtf(fmaf(sum, 1.0f / kColumns, 1e-6f));
#pragma unroll
  for (int i = 0; i < kQuads; ++i)
    out[i * kThreads] = map(row[i], weight[i * kThreads],
                            [&](float v, float w) { return v * scale * w; });
}

extern "C" int cuda_rms_norm(float *x, float *weight, float *out,
                             Result<2> *result, void *stream) {
  *result = describe(out, kRows, kColumns);
  return launch(rms_norm, kRows, kThreads, stream, quads(x), quads(weight),
                quads(out));
}
