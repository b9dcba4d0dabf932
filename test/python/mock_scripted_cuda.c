/* A stand-in for the driver on which a kernel's time, and its fate, follow from
 * its block's size. MOCK_CUDA_SCRIPT is a list such as "64=3 128=hang": a
 * launch takes that many milliseconds, 10 if it is not listed, or else it does
 * a `hang`, a `fault`, a `crash`, or leaves its three buffers `wrong`. */

#define cuModuleGetFunction plainGetFunction
#define cuLaunchKernel plainLaunchKernel
#include "mock_timed_cuda.c"
#undef cuLaunchKernel
#undef cuModuleGetFunction

#include <unistd.h>

int cuModuleGetFunction(void **function) { return plainGetFunction(function); }
int cuFuncSetAttribute(void) { return 0; }

int cuGetErrorString(int status, const char **text) {
  *text = "an illegal memory access";
  return 0;
}

int cuLaunchKernel(void *function, unsigned gridX, unsigned gridY,
                   unsigned gridZ, unsigned blockX, unsigned blockY,
                   unsigned blockZ, unsigned dynamicBytes, void *stream,
                   float ***parameters) {
  char key[32], fate[16] = "10";
  snprintf(key, sizeof key, " %u=", blockX * blockY * blockZ);
  const char *found = strstr(getenv("MOCK_CUDA_SCRIPT"), key);
  if (found)
    sscanf(found + strlen(key), "%15s", fate);
  if (!strcmp(fate, "hang"))
    pause();
  if (!strcmp(fate, "crash"))
    _exit(9);
  for (int index = 0; index < 3 && !strcmp(fate, "wrong"); ++index)
    **parameters[index] = 1e9;
  now += atof(fate);
  return !strcmp(fate, "fault");
}
