// A transpose through a padded 64 x 64 tile, with 128-bit global accesses.

#include "common.h"

constexpr int kRows = ARG0_SIZE0, kColumns = ARG0_SIZE1, kTile = 64;
static_assert(kRows % kTile == 0 && kColumns % kTile == 0);

// A warp covers 4 rows of 32 elements. With rows of 65 words, its lanes then
// fall on 32 banks whether they go along the tile's rows or down its columns.
constexpr int kPatch = 32, kThreads = kPatch * kPatch / 4;

extern "C" __global__ void __launch_bounds__(kThreads)
    transpose(const float4 *__restrict__ x, float4 *__restrict__ out) {
  __shared__ float tile[kTile][kTile + 1];
  unsigned row = threadIdx.y, column = threadIdx.x * 4;
  unsigned top = blockIdx.y * kTile, left = blockIdx.x * kTile;
  x += ((top + row) * kColumns + left + column) / 4;
  out += ((left + row) * kRows + top + column) / 4;
#pragma unroll
  for (int i = 0; i < kTile; i += kPatch)
#pragma unroll
    for (int j = 0; j < kTile; j += kPatch) {
      float4 quad = x[(i * kColumns + j) / 4];
      float *to = &tile[row][column] + i * (kTile + 1) + j;
      to[0] = quad.x, to[1] = quad.y, to[2] = quad.z, to[3] = quad.w;
    }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kTile; i += kPatch)
#pragma unroll
    for (int j = 0; j < kTile; j += kPatch) {
      auto at = [&](int k) { return tile[column + j + k][row + i]; };
      out[(i * kRows + j) / 4] = {at(0), at(1), at(2), at(3)};
    }
}

extern "C" int cuda_transpose(float *x, float *out, Result<2> *result,
                              void *stream) {
  *result = describe(out, kColumns, kRows);
  return launch(transpose, dim3(kColumns / kTile, kRows / kTile),
                dim3(kPatch / 4, kPatch), stream, quads(x), quads(out));
}
