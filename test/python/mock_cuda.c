/* A stand-in for libcuda.so.1. It runs no kernels, but keeps device memory and
 * refuses what the real driver refuses.
 *
 * MOCK_CUDA_LOG      a file that gets one line for each call
 * MOCK_CUDA_PTX      a file that gets the PTX last loaded
 * MOCK_CUDA_FAIL_AT  the number, from 1, of a call that is to fail
 * MOCK_CUDA_MEMORY   the most bytes that one allocation may take
 * MOCK_CUDA_BUSY     if 1, no event has happened yet
 * MOCK_CUDA_CHIP     the compute capability, 90 by default
 *
 * It has two GPUs. Stream 0xca is always being captured. */

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { Invalid = 1, NotInitialized = 3, NoContext = 201, NotFound = 500 };
enum {
  OutOfMemory = 2,
  NotReady = 600,
  NotWhileCapturing = 900,
  Injected = 999
};
enum { CapturedStream = 0xca, SideStream = 0x51de };
enum { ComputeMajor = 75, ComputeMinor = 76, MaxDynamicSharedBytes = 8 };
enum { MaxAllocations = 1024 };

typedef struct {
  int dynamicLimit;
} Function;

static struct {
  char *bytes;
  size_t size;
  void *context;
} allocations[MaxAllocations];
static int allocationCount, callCount, initialized, primaryContexts[2];
static _Thread_local int captureMode;
static _Thread_local void *currentContext;

static long getSetting(const char *name, long otherwise) {
  return getenv(name) ? atol(getenv(name)) : otherwise;
}

static int record(int status, const char *format, ...) {
  FILE *log = fopen(getenv("MOCK_CUDA_LOG"), "a");
  va_list arguments;
  va_start(arguments, format);
  vfprintf(log, format, arguments);
  va_end(arguments);
  fputc('\n', log);
  fclose(log);
  return ++callCount == getSetting("MOCK_CUDA_FAIL_AT", 0) ? Injected : status;
}

/* Logs a call, and returns from it if it is to fail. */
#define ENTER(...)                                                             \
  do {                                                                         \
    int status = record(__VA_ARGS__);                                          \
    if (status)                                                                \
      return status;                                                           \
  } while (0)

static int needDriver(void) { return initialized ? 0 : NotInitialized; }
static int needContext(void) { return currentContext ? 0 : NoContext; }

/* Device addresses are not canonical, so a host that follows one crashes. */
static uint64_t getAddress(int index) {
  return (UINT64_C(1) << 62) + ((uint64_t)index << 32);
}

static char *translate(uint64_t address, size_t size) {
  uint64_t index = (address - getAddress(0)) >> 32;
  uint64_t offset = address & UINT32_MAX;
  if (index >= (uint64_t)allocationCount || !allocations[index].bytes ||
      offset + size > allocations[index].size)
    return NULL;
  return allocations[index].bytes + offset;
}

static int copy(void *to, const void *from, size_t size) {
  if (!to || !from)
    return Invalid;
  memmove(to, from, size);
  return 0;
}

int cuGetErrorString(int status, const char **text) {
  *text = status == Injected      ? "injected failure"
          : status == OutOfMemory ? "out of memory"
                                  : "misuse of the driver";
  return 0;
}

int cuInit(unsigned flags) {
  ENTER(flags ? Invalid : 0, "cuInit");
  initialized = 1;
  return 0;
}

int cuDeviceGet(int *device, int ordinal) {
  ENTER(needDriver(), "cuDeviceGet");
  *device = ordinal;
  return 0;
}

int cuDeviceGetName(char *name, int size, int device) {
  ENTER(needDriver(), "cuDeviceGetName");
  snprintf(name, size, "Mock GPU %d", device);
  return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
  ENTER(needDriver(), "cuDeviceGetAttribute %d %d", attribute, device);
  long chip = getSetting("MOCK_CUDA_CHIP", 90);
  *value = attribute == ComputeMajor ? chip / 10 : chip % 10;
  return attribute == ComputeMajor || attribute == ComputeMinor ? 0 : Invalid;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
  ENTER(needDriver(), "cuDevicePrimaryCtxRetain %d", device);
  *context = &primaryContexts[device];
  return 0;
}

int cuCtxGetCurrent(void **context) {
  ENTER(needDriver(), "cuCtxGetCurrent");
  *context = currentContext;
  return 0;
}

int cuCtxSetCurrent(void *context) {
  ENTER(needDriver(), "cuCtxSetCurrent");
  currentContext = context;
  return 0;
}

int cuCtxGetDevice(int *device) {
  ENTER(needContext(), "cuCtxGetDevice");
  *device = currentContext == &primaryContexts[1];
  return 0;
}

int cuCtxGetId(void *context, unsigned long long *id) {
  ENTER(context ? 0 : needContext(), "cuCtxGetId");
  *id = (uintptr_t)currentContext;
  return 0;
}

static int needNoCapture(void *stream) {
  return stream == (void *)CapturedStream ? NotWhileCapturing : needContext();
}

int cuStreamSynchronize(void *stream) {
  return record(needNoCapture(stream), "cuStreamSynchronize stream=%p", stream);
}

int cuStreamIsCapturing(void *stream, int *isCapturing) {
  ENTER(needContext(), "cuStreamIsCapturing");
  *isCapturing = stream == (void *)CapturedStream;
  return 0;
}

int cuStreamGetId(void *stream, unsigned long long *id) {
  ENTER(needNoCapture(stream), "cuStreamGetId");
  *id = (uintptr_t)stream + 1;
  return 0;
}

int cuStreamCreate(void **stream, unsigned flags) {
  ENTER(needContext(), "cuStreamCreate %u", flags);
  *stream = (void *)SideStream;
  return 0;
}

int cuStreamDestroy_v2(void *stream) {
  return record(stream == (void *)SideStream ? 0 : Invalid,
                "cuStreamDestroy_v2");
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
  ENTER(0, "cuThreadExchangeStreamCaptureMode %d", *mode);
  int earlier = captureMode;
  captureMode = *mode;
  *mode = earlier;
  return 0;
}

int cuEventCreate(void **event, unsigned flags) {
  ENTER(needContext(), "cuEventCreate %u", flags);
  *event = &callCount;
  return 0;
}

int cuEventRecord(void *event, void *stream) {
  return record(event ? needNoCapture(stream) : Invalid,
                "cuEventRecord stream=%p", stream);
}

int cuEventQuery(void *event) {
  return record(!event                            ? Invalid
                : getSetting("MOCK_CUDA_BUSY", 0) ? NotReady
                                                  : 0,
                "cuEventQuery");
}

int cuEventDestroy_v2(void *event) {
  return record(event ? 0 : Invalid, "cuEventDestroy_v2");
}

int cuCtxSynchronize(void) { return record(needContext(), "cuCtxSynchronize"); }

static int allocate(uint64_t *address, size_t size) {
  if (size == 0 || allocationCount == MaxAllocations)
    return Invalid;
  if (size > (size_t)getSetting("MOCK_CUDA_MEMORY", UINT32_MAX))
    return OutOfMemory;
  allocations[allocationCount].bytes = calloc(size, 1);
  allocations[allocationCount].size = size;
  allocations[allocationCount].context = currentContext;
  *address = getAddress(allocationCount++);
  return 0;
}

static int release(uint64_t address) {
  for (int index = 0; index < allocationCount; ++index) {
    if (address == getAddress(index) && allocations[index].bytes &&
        allocations[index].context == currentContext) {
      free(allocations[index].bytes);
      allocations[index].bytes = NULL;
      return 0;
    }
  }
  return Invalid;
}

int cuMemAlloc_v2(uint64_t *address, size_t size) {
  ENTER(needContext(), "cuMemAlloc_v2 %zu", size);
  return allocate(address, size);
}

int cuMemFree_v2(uint64_t address) {
  ENTER(needContext(), "cuMemFree_v2");
  return release(address);
}

/* The properties start with: pinned, no handles, on a device, which one. */
int cuMemPoolCreate(void **pool, const int *properties) {
  ENTER(needContext(), "cuMemPoolCreate");
  const int wanted[22] = {1, 0, 1, currentContext == &primaryContexts[1]};
  *pool = allocations;
  return memcmp(properties, wanted, sizeof wanted) ? Invalid : 0;
}

int cuMemPoolSetAttribute(void *pool, int attribute, const uint64_t *value) {
  ENTER(needContext(), "cuMemPoolSetAttribute %d %llu", attribute,
        (unsigned long long)*value);
  return pool == allocations ? 0 : Invalid;
}

int cuMemAllocFromPoolAsync(uint64_t *address, size_t size, void *pool,
                            void *stream) {
  ENTER(needContext(), "cuMemAllocFromPoolAsync %zu stream=%p", size, stream);
  return pool == allocations ? allocate(address, size) : Invalid;
}

int cuMemFreeAsync(uint64_t address, void *stream) {
  ENTER(needNoCapture(stream), "cuMemFreeAsync stream=%p", stream);
  return release(address);
}

int cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t size,
                         void *stream) {
  ENTER(needContext(), "cuMemcpyHtoDAsync_v2 %zu stream=%p", size, stream);
  return copy(translate(to, size), from, size);
}

int cuMemcpyDtoHAsync_v2(void *to, uint64_t from, size_t size, void *stream) {
  ENTER(needContext(), "cuMemcpyDtoHAsync_v2 %zu stream=%p", size, stream);
  return copy(to, translate(from, size), size);
}

int cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t size,
                         void *stream) {
  ENTER(needContext(), "cuMemcpyDtoDAsync_v2 %zu stream=%p", size, stream);
  return copy(translate(to, size), translate(from, size), size);
}

int cuModuleLoadDataEx(char **module, const char *ptx, unsigned optionCount,
                       const int *options, void **values) {
  ENTER(needContext(), "cuModuleLoadDataEx");
  if (optionCount && !(options && values))
    return Invalid;
  FILE *file = fopen(getenv("MOCK_CUDA_PTX"), "w");
  fputs(ptx, file);
  fclose(file);
  *module = strdup(ptx);
  return 0;
}

int cuModuleUnload(char *module) {
  ENTER(needContext(), "cuModuleUnload");
  free(module);
  return 0;
}

int cuModuleGetFunction(Function **function, const char *module,
                        const char *name) {
  ENTER(needContext(), "cuModuleGetFunction %s", name);
  char entry[256];
  snprintf(entry, sizeof entry, ".entry %s(", name);
  if (!strstr(module, entry))
    return NotFound;
  *function = malloc(sizeof(Function));
  (*function)->dynamicLimit = 48 * 1024;
  return 0;
}

int cuFuncSetAttribute(Function *function, int attribute, int value) {
  ENTER(needContext(), "cuFuncSetAttribute %d %d", attribute, value);
  if (attribute != MaxDynamicSharedBytes || value > 227 * 1024)
    return Invalid;
  function->dynamicLimit = value;
  return 0;
}

int cuLaunchKernel(Function *function, unsigned gridX, unsigned gridY,
                   unsigned gridZ, unsigned blockX, unsigned blockY,
                   unsigned blockZ, unsigned dynamicBytes, void *stream,
                   void **parameters, void **extra) {
  ENTER(needContext(),
        "cuLaunchKernel grid=%u,%u,%u block=%u,%u,%u shared=%u stream=%p",
        gridX, gridY, gridZ, blockX, blockY, blockZ, dynamicBytes, stream);
  unsigned threads = blockX * blockY * blockZ;
  int fits = gridX && gridY && gridZ && gridY < 65536 && gridZ < 65536 &&
             threads && threads <= 1024 &&
             dynamicBytes <= (unsigned)function->dynamicLimit;
  return fits && parameters && !extra ? 0 : Invalid;
}

int cuTensorMapEncodeTiled(uint64_t *map, int type, unsigned rank,
                           uint64_t base, const uint64_t *sizes,
                           const uint64_t *strides) {
  ENTER(needContext(), "cuTensorMapEncodeTiled %d %llu", type,
        (unsigned long long)sizes[0]);
  memset(map, 0, 128);
  *map = base;
  return (uintptr_t)map % 64 || base % 16 || (rank > 1 && strides[0] % 16)
             ? Invalid
             : 0;
}

/* A graph is its number of nodes, and a node its place in the chain, from 1. */
int cuGraphCreate(size_t **graph, unsigned flags) {
  ENTER(flags ? Invalid : needContext(), "cuGraphCreate");
  *graph = calloc(1, sizeof **graph);
  return 0;
}

int cuGraphAddKernelNode_v2(size_t *node, size_t *graph, const size_t *after,
                            size_t count, Function *const *parameters) {
  ENTER(needContext(), "cuGraphAddKernelNode_v2");
  int isChained = count == (*graph != 0) && (!count || *after == *graph);
  *node = ++*graph;
  return isChained && *parameters ? 0 : Invalid;
}

int cuGraphInstantiateWithFlags(size_t **executable, const size_t *graph,
                                unsigned long long flags) {
  ENTER(flags ? Invalid : needContext(), "cuGraphInstantiateWithFlags");
  *executable = memcpy(malloc(sizeof *graph), graph, sizeof *graph);
  return 0;
}

int cuGraphExecKernelNodeSetParams_v2(const size_t *executable, size_t node,
                                      Function *const *parameters) {
  ENTER(needContext(), "cuGraphExecKernelNodeSetParams_v2 %zu", node);
  return node - 1 < *executable && *parameters ? 0 : Invalid;
}

int cuGraphLaunch(const size_t *executable, void *stream) {
  return record(needContext(), "cuGraphLaunch %zu stream=%p", *executable,
                stream);
}

int cuGraphDestroy(size_t *graph) {
  free(graph);
  return record(0, "cuGraphDestroy");
}

int cuGraphExecDestroy(size_t *executable) {
  free(executable);
  return record(0, "cuGraphExecDestroy");
}
