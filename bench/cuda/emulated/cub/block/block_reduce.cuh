// What the kernels use of CUB's reduction, for the emulated runtime.

#pragma once

namespace cub {
template <typename Type, int Threads>
struct BlockReduce {
  using TempStorage = Type[Threads];
  explicit BlockReduce(TempStorage &values) : values(values) {}

  template <typename Combine>
  Type Reduce(Type own, Combine combine) {
    values[threadIdx.x] = own;
    __syncthreads();
    for (int other = 1; threadIdx.x == 0 && other < Threads; ++other)
      own = combine(own, values[other]);
    return own;
  }

  Type *values;
};
} // namespace cub
