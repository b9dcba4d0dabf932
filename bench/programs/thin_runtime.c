/* Just enough of CUDA's runtime, preloaded, for PyTorch to keep CUDA tensors on
 * a driver that is no GPU's: to allocate and copy them, and to have streams.
 * None of PyTorch's own kernels can run. */

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <string.h>

#define NOTHING(name, ...)                                                     \
  cudaError_t name(__VA_ARGS__) { return cudaSuccess; }
#define ANSWER(name, out, value, ...)                                          \
  cudaError_t name(__VA_ARGS__) {                                              \
    *out = (value);                                                            \
    return cudaSuccess;                                                        \
  }
#define FORWARD(name, call, ...)                                               \
  cudaError_t name(__VA_ARGS__) { return (cudaError_t)(enter() ?: (call)); }

static CUresult enter(void) {
  static _Thread_local CUcontext context;
  if (context)
    return CUDA_SUCCESS;
  return cuInit(0) ?: cuDevicePrimaryCtxRetain(&context, 0) ?: cuCtxSetCurrent(context);
}

static CUresult describe(struct cudaDeviceProp *card) {
  memset(card, 0, sizeof *card);
  card->totalGlobalMem = (size_t)1 << 34;
  card->warpSize = 32;
  card->multiProcessorCount = 1;
  return cuDeviceGetName(card->name, sizeof card->name, 0)
    ?: cuDeviceGetAttribute(&card->major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0)
    ?: cuDeviceGetAttribute(&card->minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0);
}

static CUresult copy(void *to, const void *from, size_t bytes, int kind,
                     CUstream stream) {
  if (kind == cudaMemcpyHostToDevice)
    return cuMemcpyHtoDAsync((CUdeviceptr)to, from, bytes, stream);
  if (kind == cudaMemcpyDeviceToHost)
    return cuMemcpyDtoHAsync(to, (CUdeviceptr)from, bytes, stream);
  return cuMemcpyDtoDAsync((CUdeviceptr)to, (CUdeviceptr)from, bytes, stream);
}

/* c10::cuda::hasPrimaryContext, which asks what not every driver can answer. */
_Bool _ZN3c104cuda17hasPrimaryContextEa(signed char device) { return 1; }

/* clang-format off */
NOTHING(cudaGetLastError, void)
NOTHING(cudaPeekAtLastError, void)
NOTHING(cudaStreamWaitEvent, cudaStream_t stream, cudaEvent_t event, unsigned flags)
NOTHING(cudaThreadExchangeStreamCaptureMode, enum cudaStreamCaptureMode *mode)
ANSWER(cudaGetDeviceCount, count, 1, int *count)
ANSWER(cudaGetDevice, device, 0, int *device)
ANSWER(cudaDriverGetVersion, version, CUDA_VERSION, int *version)
ANSWER(cudaDeviceGetStreamPriorityRange, least, *most = 0, int *least, int *most)
ANSWER(cudaStreamIsCapturing, status, 0, cudaStream_t stream, enum cudaStreamCaptureStatus *status)
ANSWER(cudaStreamGetCaptureInfo, status, 0, cudaStream_t stream,
       enum cudaStreamCaptureStatus *status, unsigned long long *id, cudaGraph_t *graph,
       const cudaGraphNode_t **nodes, const cudaGraphEdgeData **edges, size_t *count)
FORWARD(cudaSetDevice, 0, int device)
FORWARD(cudaGetDeviceProperties, describe(card), struct cudaDeviceProp *card, int device)
FORWARD(cudaMalloc, cuMemAlloc((CUdeviceptr *)to, bytes), void **to, size_t bytes)
FORWARD(cudaFree, pointer ? cuMemFree((CUdeviceptr)pointer) : 0, void *pointer)
FORWARD(cudaMemcpyAsync, copy(to, from, bytes, kind, stream),
        void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind, cudaStream_t stream)
FORWARD(cudaMemsetAsync, cuMemsetD8Async((CUdeviceptr)to, value, bytes, stream),
        void *to, int value, size_t bytes, cudaStream_t stream)
FORWARD(cudaDeviceSynchronize, cuCtxSynchronize(), void)
FORWARD(cudaStreamSynchronize, cuStreamSynchronize(stream), cudaStream_t stream)
FORWARD(cudaStreamCreateWithPriority, cuStreamCreate(stream, flags),
        cudaStream_t *stream, unsigned flags, int priority)
FORWARD(cudaEventCreateWithFlags, cuEventCreate(event, flags), cudaEvent_t *event, unsigned flags)
FORWARD(cudaEventRecord, cuEventRecord(event, stream), cudaEvent_t event, cudaStream_t stream)
FORWARD(cudaEventRecordWithFlags, cuEventRecord(event, stream),
        cudaEvent_t event, cudaStream_t stream, unsigned flags)
FORWARD(cudaEventQuery, cuEventQuery(event), cudaEvent_t event)
FORWARD(cudaEventDestroy, cuEventDestroy(event), cudaEvent_t event)
/* clang-format on */
