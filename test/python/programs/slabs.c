/* Calls a product four times: twice alike, then with another right operand, and
 * then with fewer rows. Each free marks the end of a call in the driver's log.
 */

#include "heddle/runtime.h"
#include "kernel.h"

static void *allocate(void) {
  void *memory = 0;
  return heddleAllocate(DEVICE, 1 << 16, &memory) ? 0 : memory;
}

int main(void) {
  void *a = allocate(), *b = allocate(), *other = allocate(), *c = allocate();
  for (int call = 0; call < 4; ++call) {
    int rows = call < 3 ? 128 : 64;
    if (heddle_slabs(a, rows, call < 2 ? b : other, c, rows, 0) ||
        heddleFree(DEVICE, allocate()))
      return 1;
  }
  return 0;
}
