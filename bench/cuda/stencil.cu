// A five-point stencil. A thread goes down a strip four columns wide, and keeps
// the rows above and below in registers.

#include "common.h"

constexpr int kRows = ARG0_SIZE0, kColumns = ARG0_SIZE1;
constexpr int kRowQuads = kColumns / 4, kThreads = 128, kRowsPerThread = 6;
static_assert((kRows - 2) % kRowsPerThread == 0 &&
              kColumns % (4 * kThreads) == 0);

__device__ __forceinline__ float sum(float north, float south, float west,
                                     float east, float centre) {
  return ((north + south) + (west + east)) + centre;
}

extern "C" __global__ void __launch_bounds__(kThreads)
    stencil(const float4 *__restrict__ a, float4 *__restrict__ b) {
  unsigned column = blockIdx.x * kThreads + threadIdx.x;
  unsigned first = (1 + blockIdx.y * kRowsPerThread) * kRowQuads + column;
  a += first;
  b += first;
  float4 north = a[-kRowQuads], centre = a[0];
#pragma unroll
  for (int i = 0; i < kRowsPerThread; ++i) {
    int at = i * kRowQuads;
    float4 south = a[at + kRowQuads];
    // At the border these come from the next row, and go unused.
    float west = a[at - 1].w, east = a[at + 1].x;
    float4 result = {sum(north.x, south.x, west, centre.y, centre.x),
                     sum(north.y, south.y, centre.x, centre.z, centre.y),
                     sum(north.z, south.z, centre.y, centre.w, centre.z),
                     sum(north.w, south.w, centre.z, east, centre.w)};
    // The border gets its own value back, which keeps every store whole.
    if (column == 0)
      result.x = b[at].x;
    if (column == kRowQuads - 1)
      result.w = b[at].w;
    b[at] = result;
    north = centre;
    centre = south;
  }
}

extern "C" int cuda_stencil(float *a, float *b, void *stream) {
  dim3 grid(kRowQuads / kThreads, (kRows - 2) / kRowsPerThread);
  return launch(stencil, grid, kThreads, stream, quads(a), quads(b));
}
