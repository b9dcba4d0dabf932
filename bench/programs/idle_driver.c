/* A libcuda.so.1 that does nothing, so that a call's time is the host's alone.
 * Each allocation gets a new address. It has what Heddle, Triton and
 * thin_runtime.c call, and passes for an H100. */

#include <stddef.h>
#include <stdint.h>

#define NOTHING(name)                                                          \
  int name(void) { return 0; }
#define FIRST(name, Type, value)                                               \
  int name(Type *first) {                                                      \
    *first = (value);                                                          \
    return 0;                                                                  \
  }
#define HANDLE(name) FIRST(name, uintptr_t, next += UINT64_C(1) << 32)
#define SECOND(name, Type, value)                                              \
  int name(void *first, Type *second) {                                        \
    *second = (value);                                                         \
    return 0;                                                                  \
  }

static uintptr_t next;

/* clang-format off */
NOTHING(cuInit) NOTHING(cuDeviceGetName) NOTHING(cuCtxSetCurrent)
NOTHING(cuCtxSynchronize) NOTHING(cuMemPoolSetAttribute) NOTHING(cuMemFreeAsync)
NOTHING(cuMemFree_v2) NOTHING(cuMemcpyHtoDAsync_v2) NOTHING(cuStreamSynchronize)
NOTHING(cuFuncSetAttribute) NOTHING(cuLaunchKernel) NOTHING(cuLaunchKernelEx)
NOTHING(cuGraphLaunch) NOTHING(cuGraphExecKernelNodeSetParams_v2)
NOTHING(cuGraphDestroy) NOTHING(cuGraphExecDestroy) NOTHING(cuModuleUnload)
NOTHING(cuTensorMapEncodeTiled) NOTHING(cuGetErrorString)
NOTHING(cuCtxGetLimit) NOTHING(cuCtxSetLimit) NOTHING(cuFuncSetCacheConfig)
HANDLE(cuMemAlloc_v2) HANDLE(cuMemPoolCreate) HANDLE(cuMemAllocFromPoolAsync)
HANDLE(cuModuleLoadData) HANDLE(cuModuleLoadDataEx) HANDLE(cuModuleGetFunction)
HANDLE(cuGraphCreate) HANDLE(cuGraphAddKernelNode_v2)
HANDLE(cuGraphInstantiateWithFlags) HANDLE(cuDevicePrimaryCtxRetain)
FIRST(cuDeviceGet, int, 0) FIRST(cuCtxGetDevice, int, 0)
FIRST(cuCtxGetCurrent, void *, &next) FIRST(cuFuncGetAttribute, int, 1024)
FIRST(cuDriverGetVersion, int, 13000)
SECOND(cuCtxGetId, uint64_t, 1) SECOND(cuStreamGetId, uint64_t, 1)
SECOND(cuStreamIsCapturing, int, 0)

int cuDeviceGetAttribute(int *value, int attribute) {
  enum { Major = 75, Minor = 76 };
  *value = attribute == Major ? 9 : attribute == Minor ? 0 : 1024;
  return 0;
}
/* clang-format on */

int cuPointerGetAttribute(uintptr_t *value, int attribute, uintptr_t address) {
  *value = address;
  return 0;
}
