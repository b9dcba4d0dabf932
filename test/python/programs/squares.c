/* usage: squares COUNT
 * Prints the returned buffer's size and stride, the scalar, then the buffer. */

#include "harness.h"

#include <inttypes.h>

int main(int argc, char **argv) {
  if (argc != 2)
    return 3;
  struct {
    int64_t *data, sizes[1], strides[1];
    void *allocation;
  } result;
  int64_t last;
  check(heddle_squares(atol(argv[1]), (void *)&result, &last, NULL));
  printf("%" PRId64 " %" PRId64 " %" PRId64 "\n", result.sizes[0],
         result.strides[0], last);

  size_t bytes = result.sizes[0] * sizeof(int64_t);
  int64_t *host = malloc(bytes);
  check(heddleCopyToHost(DEVICE, host, result.data, bytes, NULL));
  for (int64_t i = 0; i < result.sizes[0]; ++i)
    printf("%" PRId64 "\n", host[i]);
  free(host);
  check(heddleFree(DEVICE, result.allocation));
  return 0;
}
