#include "CudaDriver.h"
#include <array>
#include <dlfcn.h>

using namespace heddle::runtime;

/// From cuda.h.
static constexpr int kComputeMajor = 75, kComputeMinor = 76;

bool CudaDriver::load() {
  std::scoped_lock lock(mutex);
  if (!library)
    library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  return library || fail(std::string("no CUDA driver was found: ") + dlerror());
}

bool CudaDriver::describeGpu(std::string *name, std::string *architecture) {
  int device = 0, major = 0, minor = 0;
  std::array<char, 256> text = {};
  if (!call("cuCtxGetDevice", &device) ||
      !call("cuDeviceGetName", text.data(), static_cast<int>(text.size() - 1),
            device) ||
      !call("cuDeviceGetAttribute", &major, kComputeMajor, device) ||
      !call("cuDeviceGetAttribute", &minor, kComputeMinor, device))
    return false;
  *name = text.data();
  *architecture = "sm_" + std::to_string(major) + std::to_string(minor);
  return true;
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
