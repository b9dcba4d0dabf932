/* What the C programs here share. The test defines DEVICE, and generates
 * kernel.h from the MLIR file of the same name as the program. */

#ifndef HARNESS_H
#define HARNESS_H

#include "heddle/runtime.h"
#include "kernel.h"

#include <stdio.h>
#include <stdlib.h>

static inline void check(int status) {
  if (status != 0) {
    fprintf(stderr, "error: %s\n", heddleGetLastError());
    exit(2);
  }
}

/* A device buffer that holds 0, 1, 2 and so on. */
static inline float *makeRamp(size_t count) {
  float *host = malloc(count * sizeof(float));
  for (size_t i = 0; i < count; ++i)
    host[i] = (float)i;
  void *buffer;
  check(heddleAllocate(DEVICE, count * sizeof(float), &buffer));
  check(heddleCopyToDevice(DEVICE, buffer, host, count * sizeof(float), NULL));
  free(host);
  return buffer;
}

static inline void printAndFree(float *buffer, size_t count, void *stream) {
  float *host = malloc(count * sizeof(float));
  check(heddleCopyToHost(DEVICE, host, buffer, count * sizeof(float), stream));
  for (size_t i = 0; i < count; ++i)
    printf("%.9g\n", host[i]);
  free(host);
  check(heddleFree(DEVICE, buffer));
}

#endif
