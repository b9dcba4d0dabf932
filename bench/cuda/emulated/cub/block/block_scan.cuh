// What the kernels use of CUB's scan, for the emulated runtime.

#pragma once

#include <numeric>

namespace cub {
enum BlockScanAlgorithm { BLOCK_SCAN_WARP_SCANS };

template <typename Type, int Threads, BlockScanAlgorithm>
struct BlockScan {
  using TempStorage = Type[Threads];
  explicit BlockScan(TempStorage &values) : values(values) {}

  void ExclusiveSum(Type own, Type &before, Type &total) {
    values[threadIdx.x] = own;
    __syncthreads();
    before = std::accumulate(values, values + threadIdx.x, Type());
    total = std::accumulate(values + threadIdx.x, values + Threads, before);
  }

  Type *values;
};
} // namespace cub
