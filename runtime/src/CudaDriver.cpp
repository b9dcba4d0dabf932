#include "CudaDriver.h"
#include <dlfcn.h>

using namespace heddle::runtime;

bool CudaDriver::load() {
  std::scoped_lock lock(mutex);
  if (!library)
    library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  return library || fail(std::string("no CUDA driver was found: ") + dlerror());
}

void *CudaDriver::find(const char *function) {
  std::scoped_lock lock(mutex);
  void *&address = symbols[function];
  if (!address)
    address = dlsym(library, function);
  return address;
}

bool CudaDriver::report(const char *function, int status) {
  const char *text = nullptr;
  if (void *address = find("cuGetErrorString"))
    reinterpret_cast<int (*)(int, const char **)>(address)(status, &text);
  return fail(std::string(function) + " failed with CUDA error " +
              std::to_string(status) + ": " + (text ? text : "unknown"));
}
