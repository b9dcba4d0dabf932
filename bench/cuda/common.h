// What the CUDA versions of the programs in test/cases/auto share.
//
// Each is compiled for one shape: ARGn_SIZEm is size m of argument n. Its
// launcher takes what the function of `heddle compile --emit object` takes, and
// returns a cudaError_t.

#ifndef HEDDLE_BENCH_CUDA_COMMON_H
#define HEDDLE_BENCH_CUDA_COMMON_H

#include <cuda_runtime.h>

#include <cstdint>

constexpr int kWarp = 32;

template <int Rank>
struct Result {
  float *data;
  int64_t sizes[Rank], strides[Rank];
  void *allocation;
};

struct ScalarResult {
  float *data;
  void *allocation;
};

inline Result<1> describe(float *data, int64_t size) {
  return {data, {size}, {1}, nullptr};
}

inline Result<2> describe(float *data, int64_t rows, int64_t columns) {
  return {data, {rows, columns}, {columns, 1}, nullptr};
}

/// The same memory, for 128-bit accesses.
inline float4 *quads(float *data) { return reinterpret_cast<float4 *>(data); }

template <typename... Parameters, typename... Arguments>
int launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, void *stream,
           Arguments... arguments) {
  cudaLaunchConfig_t config = {};
  config.gridDim = grid;
  config.blockDim = block;
  config.stream = static_cast<cudaStream_t>(stream);
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

template <typename Function>
__device__ __forceinline__ float4 map(float4 a, Function function) {
  return {function(a.x), function(a.y), function(a.z), function(a.w)};
}

template <typename Function>
__device__ __forceinline__ float4 map(float4 a, float4 b, Function function) {
  return {function(a.x, b.x), function(a.y, b.y), function(a.z, b.z),
          function(a.w, b.w)};
}

struct Add {
  __device__ float operator()(float a, float b) const { return a + b; }
};

struct Max {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

__device__ __forceinline__ float4 multiplyAdd(float4 a, float4 b, float4 c) {
  return {fmaf(a.x, b.x, c.x), fmaf(a.y, b.y, c.y), fmaf(a.z, b.z, c.z),
          fmaf(a.w, b.w, c.w)};
}

template <typename Combine>
__device__ __forceinline__ float reduceQuad(float4 a, Combine combine) {
  return combine(combine(a.x, a.y), combine(a.z, a.w));
}

/// Every lane gets the result of its aligned group of `Lanes`.
template <int Lanes = kWarp, typename Combine>
__device__ __forceinline__ float reduceWarp(float value, Combine combine) {
#pragma unroll
  for (int distance = Lanes / 2; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(0xffffffff, value, distance));
  return value;
}

/// Every thread gets the result. A kernel may call this once for each
/// `Combine`, since no barrier guards the reuse of its shared memory.
template <int Threads, typename Combine>
__device__ __forceinline__ float reduceBlock(float value, Combine combine) {
  constexpr int warps = Threads / kWarp;
  __shared__ float partial[warps];
  value = reduceWarp(value, combine);
  if (threadIdx.x % kWarp == 0)
    partial[threadIdx.x / kWarp] = value;
  __syncthreads();
  return reduceWarp<warps>(partial[threadIdx.x % warps], combine);
}

#endif // HEDDLE_BENCH_CUDA_COMMON_H
