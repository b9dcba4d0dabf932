/* Prints the microseconds of a warm call. call.h defines CALL(), with `turn` in
 * the address of each input, and RESULT, the type of its one result. */

#include "call.h"
#include "heddle/runtime.h"

#include <stdio.h>
#include <time.h>

enum { WarmUps = 100, Calls = 20000 };

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

int main(void) {
  double start = 0;
  for (uintptr_t turn = 0; turn < WarmUps + Calls; ++turn) {
    RESULT result;
    if (turn == WarmUps)
      start = now();
    if (CALL() || heddleFreeAsync(HeddleDeviceCuda, result.allocation, NULL)) {
      fprintf(stderr, "%s\n", heddleGetLastError());
      return 1;
    }
  }
  printf("%f\n", (now() - start) / Calls);
  return 0;
}
