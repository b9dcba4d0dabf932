/* usage: reverse OFFSET CALLS STREAM
 * Reverses the rows that start OFFSET floats into a buffer, CALLS times. */

#include "harness.h"

int main(int argc, char **argv) {
  if (argc != 4)
    return 3;
  size_t offset = atol(argv[1]), count = offset + 2 * 16384;
  void *stream = (void *)strtoul(argv[3], NULL, 0);
  float *buffer = makeRamp(count);
  for (int call = 0; call < atoi(argv[2]); ++call)
    check(heddle_reverse(buffer + offset, stream));
  printAndFree(buffer, count, stream);
  return 0;
}
