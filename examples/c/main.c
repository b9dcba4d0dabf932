/* Calls the kernel of saxpy.mlir, through the header that Heddle wrote. */

#include "saxpy.h"

#include <heddle/runtime.h>
#include <stdio.h>
#include <stdlib.h>

enum { Count = 1003 };

static void check(int status) {
  if (status == 0)
    return;
  fprintf(stderr, "error: %s\n", heddleGetLastError());
  exit(EXIT_FAILURE);
}

static float *upload(const float *values) {
  void *copy = NULL;
  check(heddleAllocate(DEVICE, Count * sizeof(float), &copy));
  check(heddleCopyToDevice(DEVICE, copy, values, Count * sizeof(float), NULL));
  return copy;
}

int main(void) {
  float values[Count];
  for (int i = 0; i < Count; ++i)
    values[i] = (float)i;
  float *x = upload(values), *y = upload(values);
  check(heddle_saxpy(2, x, Count, y, Count, NULL));
  check(heddleCopyToHost(DEVICE, values, y, sizeof values, NULL));
  check(heddleFree(DEVICE, x));
  check(heddleFree(DEVICE, y));

  double sum = 0;
  for (int i = 0; i < Count; ++i)
    sum += values[i];
  printf("y[%d] = %g, sum = %.0f\n", Count - 1, values[Count - 1], sum);
  return EXIT_SUCCESS;
}
