// As much of CUDA as the kernels in the folder above use, for a host compiler,
// so that their results can be tested without a GPU. Blocks run one at a time,
// and their threads take turns at barriers.

#ifndef HEDDLE_BENCH_EMULATED_CUDA_RUNTIME_H
#define HEDDLE_BENCH_EMULATED_CUDA_RUNTIME_H

#include <cmath>
#include <ucontext.h>
#include <utility>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static

struct alignas(16) float4 {
  float x, y, z, w;
};

struct alignas(16) int4 {
  int x, y, z, w;
};

struct dim3 {
  dim3(unsigned x = 1, unsigned y = 1) : x(x), y(y) {}
  unsigned x, y;
};

using cudaStream_t = void *;

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  cudaStream_t stream;
};

inline dim3 threadIdx, blockIdx;

namespace emulated {
constexpr unsigned kWarpSize = 32, kMaxThreads = 1024, kStackBytes = 32768;

struct Thread {
  ucontext_t context;
  char stack[kStackBytes];
  /// The barriers that it has reached, of the block and of its warp.
  unsigned barriers, shuffles;
  /// Lanes are at most one shuffle apart, so two slots are enough.
  float offered[2];
  bool isDone;
};

inline Thread threads[kMaxThreads];
inline unsigned blockSize, current;
inline ucontext_t scheduler;

/// Waits until the threads from `first` on have all come as far as this one.
inline void meet(unsigned Thread::*count, unsigned first, unsigned size) {
  Thread &self = threads[current];
  ++(self.*count);
  for (unsigned other = first; other < first + size; ++other)
    while (threads[other].*count < self.*count && !threads[other].isDone)
      swapcontext(&self.context, &scheduler);
}

inline void runBlock(dim3 size, void (*body)()) {
  blockSize = size.x * size.y;
  for (current = 0; current < blockSize; ++current) {
    Thread &thread = threads[current];
    thread.barriers = thread.shuffles = 0;
    thread.isDone = false;
    getcontext(&thread.context);
    thread.context.uc_stack = {thread.stack, 0, kStackBytes};
    thread.context.uc_link = &scheduler;
    makecontext(&thread.context, body, 0);
  }
  for (bool isBusy = true; std::exchange(isBusy, false);)
    for (current = 0; current < blockSize; ++current)
      if (!threads[current].isDone) {
        threadIdx = {current % size.x, current / size.x};
        swapcontext(&scheduler, &threads[current].context);
        isBusy = true;
      }
}
} // namespace emulated

inline void __syncthreads() {
  emulated::meet(&emulated::Thread::barriers, 0, emulated::blockSize);
}

inline float __shfl_xor_sync(unsigned, float value, int distance) {
  using namespace emulated;
  unsigned slot = threads[current].shuffles % 2;
  threads[current].offered[slot] = value;
  meet(&Thread::shuffles, current / kWarpSize * kWarpSize, kWarpSize);
  return threads[current ^ distance].offered[slot];
}

inline void atomicAdd(int *address, int value) { *address += value; }
inline float rsqrtf(float value) { return 1 / std::sqrt(value); }

template <typename Type>
int cudaGetSymbolAddress(void **address, Type &symbol) {
  *address = &symbol;
  return 0;
}

template <typename Kernel, typename... Arguments>
int cudaLaunchKernelEx(const cudaLaunchConfig_t *config, Kernel kernel,
                       Arguments... arguments) {
  auto call = [&] { kernel(arguments...); };
  // A context starts from a plain function, which can capture nothing.
  static decltype(call) *pending;
  pending = &call;
  auto body = [] {
    (*pending)();
    emulated::threads[emulated::current].isDone = true;
  };
  for (blockIdx.y = 0; blockIdx.y < config->gridDim.y; ++blockIdx.y)
    for (blockIdx.x = 0; blockIdx.x < config->gridDim.x; ++blockIdx.x)
      emulated::runBlock(config->blockDim, body);
  return 0;
}

#endif // HEDDLE_BENCH_EMULATED_CUDA_RUNTIME_H
