/* A stand-in for the driver and for cuBLAS wherever work is timed. Device
 * memory is host memory, so code for the CPU device can work on it, and time
 * passes only as set out here. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { Invalid = 1, InvalidHandle = 400, NotReady = 600 };
enum { ComputeMajor = 75, Compute32F = 68 };
static const double RecordMs = 0.001, CopyBytesPerMs = 1e6, GemmMs = 0.0005;

typedef struct {
  double time;
  int isRecorded;
} Event;

static double now, waitedUntil;
static int context, mathMode = -1;

int cuInit(void) { return 0; }
int cuCtxGetDevice(int *device) { return *device = 0; }
int cuStreamSynchronize(void) { return 0; }

int cuCtxGetCurrent(void **current) {
  *current = &context;
  return 0;
}

int cuDeviceGetName(char *name, int size) {
  snprintf(name, size, "Mock GPU");
  return 0;
}

int cuDeviceGetAttribute(int *value, int attribute) {
  *value = attribute == ComputeMajor ? 9 : 0;
  return 0;
}

int cuCtxGetId(void *current, unsigned long long *id) { return *id = 0; }
int cuModuleLoadDataEx(void **module) { return cuCtxGetCurrent(module); }
int cuModuleUnload(void) { return 0; }
int cuStreamIsCapturing(void *stream, int *status) { return *status = 0; }
int cuModuleGetFunction(void **function) { return cuCtxGetCurrent(function); }

/* Launch number n takes n squared milliseconds, so that a time tells which
 * launches it covers, and a median differs from a mean. */
int cuLaunchKernel(void) {
  static int launches;
  ++launches;
  now += launches * launches;
  return 0;
}

/* A graph is its number of launches. */
int cuGraphCreate(int **graph) { return !(*graph = calloc(1, sizeof **graph)); }
int cuGraphAddKernelNode_v2(void **node, int *graph) { return !++*graph; }
int cuGraphInstantiateWithFlags(int **executable, int *graph) {
  return !(*executable = graph);
}
int cuGraphExecDestroy(void) { return 0; }

int cuGraphDestroy(int *graph) {
  free(graph);
  return 0;
}

int cuGraphLaunch(const int *graph) {
  for (int launch = 0; launch < *graph; ++launch)
    cuLaunchKernel();
  return 0;
}

int cuMemAlloc_v2(void **address, size_t size) {
  return posix_memalign(address, 256, size);
}

int cuMemFree_v2(void *address) {
  free(address);
  return 0;
}

int cuCtxSynchronize(void) { return 0; }
int cuMemPoolCreate(void **pool) { return cuCtxGetCurrent(pool); }
int cuMemPoolSetAttribute(void) { return 0; }
int cuMemFreeAsync(void *address) { return cuMemFree_v2(address); }

int cuMemAllocFromPoolAsync(void **address, size_t size) {
  return cuMemAlloc_v2(address, size);
}

int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t size) {
  memcpy(to, from, size);
  return 0;
}

int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t size) {
  return cuMemcpyHtoDAsync_v2(to, from, size);
}

int cuMemcpyDtoDAsync_v2(void *to, const void *from, size_t size,
                         void *stream) {
  now += (double)size / CopyBytesPerMs;
  if (stream)
    return Invalid;
  /* A copy this large only serves to evict caches. */
  return size >= 1 << 28 ? 0 : cuMemcpyHtoDAsync_v2(to, from, size);
}

int cuEventCreate(Event **event, unsigned flags) {
  *event = calloc(1, sizeof(Event));
  return flags ? Invalid : 0;
}

int cuEventRecord(Event *event, void *stream) {
  *event = (Event){now += RecordMs, 1};
  return stream ? Invalid : 0;
}

int cuEventSynchronize(const Event *event) {
  waitedUntil = event->time;
  return 0;
}

int cuEventElapsedTime(float *ms, const Event *start, const Event *end) {
  if (!start->isRecorded || !end->isRecorded)
    return InvalidHandle;
  *ms = (float)(end->time - start->time);
  return end->time > waitedUntil ? NotReady : 0;
}

int cublasCreate_v2(void **handle) { return cuCtxGetCurrent(handle); }
int cublasDestroy_v2(void *handle) { return handle != &context; }

int cublasSetMathMode(void *handle, int mode) {
  mathMode = mode;
  return handle != &context;
}

/* Matrices lie by column. */
int cublasGemmEx(void *handle, int transposeA, int transposeB, int m, int n,
                 int k, const float *alpha, const float *a, int typeA, int lda,
                 const float *b, int typeB, int ldb, const float *beta,
                 float *c, int typeC, int ldc, int compute) {
  if (handle != &context || mathMode != 0 || transposeA || transposeB ||
      typeA || typeB || typeC || compute != Compute32F)
    return Invalid;
  for (int j = 0; j < n; ++j)
    for (int i = 0; i < m; ++i) {
      float sum = 0;
      for (int p = 0; p < k; ++p)
        sum += a[i + p * lda] * b[p + j * ldb];
      c[i + j * ldc] = *alpha * sum + *beta * c[i + j * ldc];
    }
  now += GemmMs;
  return 0;
}
