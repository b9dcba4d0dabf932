// The first place of the largest element of each row. A block takes a row, and
// CUB combines its threads.

#include "common.h"

#include <cub/block/block_reduce.cuh>

constexpr int kRows = ARG0_SIZE0, kRowQuads = ARG0_SIZE1 / 4, kThreads = 64;
static_assert(ARG0_SIZE1 % (4 * kThreads) == 0);

struct Best {
  float value;
  int place;
};

extern "C" __global__ void __launch_bounds__(kThreads)
    argmax(const float4 *__restrict__ x, int *__restrict__ out) {
  x += blockIdx.x * kRowQuads + threadIdx.x;
  Best best = {-INFINITY, 0};
  auto take = [&](float value, int place) {
    if (value > best.value)
      best = {value, place};
  };
#pragma unroll 8
  for (int i = 0; i < kRowQuads; i += kThreads) {
    float4 quad = x[i];
    take(quad.x, 4 * i);
    take(quad.y, 4 * i + 1);
    take(quad.z, 4 * i + 2);
    take(quad.w, 4 * i + 3);
  }
  best.place += 4 * threadIdx.x;
  using Reduce = cub::BlockReduce<Best, kThreads>;
  __shared__ Reduce::TempStorage storage;
  best = Reduce(storage).Reduce(best, [](Best a, Best b) {
    return b.value > a.value || (b.value == a.value && b.place < a.place) ? b
                                                                          : a;
  });
  if (threadIdx.x == 0 && best.value > -INFINITY)
    out[blockIdx.x] = best.place;
}

extern "C" int cuda_argmax(float *x, int *out, Result<1> *result,
                           void *stream) {
  *result = describe(reinterpret_cast<float *>(out), kRows);
  return launch(argmax, kRows, kThreads, stream, quads(x), out);
}
