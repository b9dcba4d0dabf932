/* A libcuda.so.1 that does nothing, so that a call's time is the host's alone.
 * Each allocation gets a new address. */

#include <stddef.h>
#include <stdint.h>

#define NOTHING(name)                                                          \
  int name(void) { return 0; }
#define HANDLE(name)                                                           \
  int name(uintptr_t *handle) {                                                \
    *handle = next += UINT64_C(1) << 32;                                       \
    return 0;                                                                  \
  }
#define SECOND(name, Type, value)                                              \
  int name(void *first, Type *second) {                                        \
    *second = (value);                                                         \
    return 0;                                                                  \
  }

static uintptr_t next;

/* clang-format off */
NOTHING(cuInit) NOTHING(cuDeviceGetName) NOTHING(cuDeviceGetAttribute)
NOTHING(cuCtxGetDevice) NOTHING(cuMemPoolSetAttribute) NOTHING(cuMemFreeAsync)
NOTHING(cuMemcpyHtoDAsync_v2) NOTHING(cuStreamSynchronize)
NOTHING(cuFuncSetAttribute) NOTHING(cuLaunchKernel) NOTHING(cuGraphLaunch)
NOTHING(cuGraphExecKernelNodeSetParams_v2)
HANDLE(cuMemAlloc_v2) HANDLE(cuMemPoolCreate) HANDLE(cuMemAllocFromPoolAsync)
HANDLE(cuModuleLoadDataEx) HANDLE(cuModuleGetFunction) HANDLE(cuGraphCreate)
HANDLE(cuGraphAddKernelNode_v2) HANDLE(cuGraphInstantiateWithFlags)
SECOND(cuCtxGetId, uint64_t, 1) SECOND(cuStreamGetId, uint64_t, 1)
SECOND(cuStreamIsCapturing, int, 0)

int cuCtxGetCurrent(void **context) { *context = &next; return 0; }
/* clang-format on */
