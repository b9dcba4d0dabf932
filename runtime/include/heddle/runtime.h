/* What a program that links a compiled Heddle object can call. Functions that
 * return an int give 0 on success; otherwise see heddleGetLastError. */

#ifndef HEDDLE_RUNTIME_H
#define HEDDLE_RUNTIME_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this is also C. */
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum { HeddleDeviceCuda = 0, HeddleDeviceCpu = 1 } HeddleDevice;

/* Why the calling thread's last failed call failed. */
const char *heddleGetLastError(void);

/* The device's name, or null if it cannot be used. CUDA uses the thread's
 * current context, or else the primary context of the first GPU. */
const char *heddleGetDeviceName(HeddleDevice device);

/* Device memory, aligned to 256 bytes. */
int heddleAllocate(HeddleDevice device, size_t bytes, void **pointer);
/* Waits for all work on the GPU that owns `pointer`. */
int heddleFree(HeddleDevice device, void *pointer);
/* Frees once the work now on `stream` is done, and does not wait. */
int heddleFreeAsync(HeddleDevice device, void *pointer, void *stream);

/* These wait for `stream`, a CUstream or null, and return when done. */
int heddleCopyToDevice(HeddleDevice device, void *to, const void *from,
                       size_t bytes, void *stream);
int heddleCopyToHost(HeddleDevice device, void *to, const void *from,
                     size_t bytes, void *stream);
int heddleSynchronize(HeddleDevice device, void *stream);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif /* HEDDLE_RUNTIME_H */
