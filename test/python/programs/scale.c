/* usage: scale COUNT ROWS COLUMNS STRIDE OUT_OFFSET
 * Both matrices lie in one buffer of COUNT floats, which is printed. */

#include "harness.h"

int main(int argc, char **argv) {
  if (argc != 6)
    return 3;
  int64_t count = atol(argv[1]), rows = atol(argv[2]), columns = atol(argv[3]);
  int64_t stride = atol(argv[4]), outOffset = atol(argv[5]);
  float *buffer = makeRamp(count);
  check(heddle_scale(2.5F, buffer, rows, columns, stride, buffer + outOffset,
                     rows, columns, NULL));
  printAndFree(buffer, count, NULL);
  return 0;
}
