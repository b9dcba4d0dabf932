// The CUDA driver API, opened at run time so that building needs no toolkit.

#include "heddle/Runtime/Device.h"
#include "heddle/runtime.h"

#include <dlfcn.h>
#include <map>
#include <mutex>

using namespace heddle::runtime;

namespace {
// Values from cuda.h.
constexpr int kComputeMajor = 75, kComputeMinor = 76;
constexpr int kMaxDynamicSharedBytes = 8;
constexpr int kJitErrorLog = 5, kJitErrorLogBytes = 6;
constexpr int kPinned = 1, kOnDevice = 1, kReleaseThreshold = 4;

struct PoolProperties {
  int allocationType = kPinned, handleTypes = 0;
  int locationType = kOnDevice, device = 0;
  std::array<uint64_t, 9> unused = {};
};

/// The freed bytes that a pool keeps, so that the next run need not wait for
/// them.
constexpr uint64_t kPoolBytes = uint64_t{256} << 20;

/// What one context has loaded of one program.
struct Module {
  void *handle = nullptr;
  std::map<int64_t, void *> functions;
  std::map<int64_t, int64_t> dynamicBytes;
};
using Modules = std::map<unsigned long long, Module>;

class CudaDevice final : public Device {
public:
  bool open() override;
  const std::string &getName() override { return name; }
  std::string getArchitecture() override { return architecture; }
  bool getOrdinal(int *ordinal) override {
    return call("cuCtxGetDevice", ordinal);
  }
  bool allocate(size_t bytes, void **pointer) override;
  // The driver would not wait for the users of memory from a pool.
  bool free(void *pointer) override {
    return call("cuCtxSynchronize") && call("cuMemFree_v2", pointer);
  }
  bool allocateInOrder(size_t bytes, void **pointer, void *stream) override;
  bool freeInOrder(void *pointer, void *stream) override {
    return call("cuMemFreeAsync", pointer, stream);
  }
  bool startTimer(void *stream) override;
  bool stopTimer(void *stream, double *seconds) override;
  bool copy(void *to, const void *from, size_t bytes, Direction direction,
            void *stream) override;
  bool launch(Program &program, const Launch &launch, void *stream) override;
  bool synchronize(void *stream) override {
    return call("cuStreamSynchronize", stream);
  }

private:
  /// Calls the driver's `function`, whose parameters have the arguments' types.
  template <typename... Arguments>
  bool call(const char *function, Arguments... arguments) {
    void *address = find(function);
    if (!address)
      return fail(std::string("the CUDA driver is too old: it has no ") +
                  function);
    int status = reinterpret_cast<int (*)(Arguments...)>(address)(arguments...);
    return status == 0 || report(function, status);
  }
  void *find(const char *function);
  bool report(const char *function, int status);
  bool describe();
  bool loadFunction(Program &program, const Launch &launch, void **function);

  std::recursive_mutex mutex;
  void *library = nullptr, *primary = nullptr;
  std::map<const char *, void *> symbols;
  std::map<Program *, Modules> programs;
  std::map<int, void *> pools;
  std::array<void *, 2> events = {};
  std::string name, architecture;
};
} // namespace

void *CudaDevice::find(const char *function) {
  std::scoped_lock lock(mutex);
  void *&address = symbols[function];
  if (!address)
    address = dlsym(library, function);
  return address;
}

bool CudaDevice::report(const char *function, int status) {
  const char *text = nullptr;
  if (void *address = find("cuGetErrorString"))
    reinterpret_cast<int (*)(int, const char **)>(address)(status, &text);
  return fail(std::string(function) + " failed with CUDA error " +
              std::to_string(status) + ": " + (text ? text : "unknown"));
}

bool CudaDevice::describe() {
  int device = 0, major = 0, minor = 0;
  std::array<char, 256> text = {};
  if (!call("cuCtxGetDevice", &device) ||
      !call("cuDeviceGetName", text.data(), static_cast<int>(text.size() - 1),
            device) ||
      !call("cuDeviceGetAttribute", &major, kComputeMajor, device) ||
      !call("cuDeviceGetAttribute", &minor, kComputeMinor, device))
    return false;
  name = text.data();
  architecture = "sm_" + std::to_string(major) + std::to_string(minor);
  return true;
}

bool CudaDevice::open() {
  std::scoped_lock lock(mutex);
  if (!library)
    library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return fail(std::string("no CUDA driver was found: ") + dlerror());
  void *context = nullptr;
  if ((name.empty() && !call("cuInit", 0U)) ||
      !call("cuCtxGetCurrent", &context))
    return false;
  int device = 0;
  if (!context && !primary &&
      !(call("cuDeviceGet", &device, 0) &&
        call("cuDevicePrimaryCtxRetain", &primary, device)))
    return false;
  return (context || call("cuCtxSetCurrent", primary)) &&
         (!name.empty() || describe());
}

bool CudaDevice::allocate(size_t bytes, void **pointer) {
  // The driver refuses 0 bytes, but an empty buffer needs an address too.
  return call("cuMemAlloc_v2", pointer, bytes == 0 ? size_t{1} : bytes);
}

bool CudaDevice::allocateInOrder(size_t bytes, void **pointer, void *stream) {
  std::scoped_lock lock(mutex);
  PoolProperties properties;
  if (!call("cuCtxGetDevice", &properties.device))
    return false;
  void *&pool = pools[properties.device];
  return (pool || (call("cuMemPoolCreate", &pool, &properties) &&
                   call("cuMemPoolSetAttribute", pool, kReleaseThreshold,
                        &kPoolBytes))) &&
         call("cuMemAllocFromPoolAsync", pointer, std::max(bytes, kAlignment),
              pool, stream);
}

bool CudaDevice::startTimer(void *stream) {
  for (void *&event : events)
    if (!event && !call("cuEventCreate", &event, 0U))
      return false;
  return call("cuEventRecord", events[0], stream);
}

bool CudaDevice::stopTimer(void *stream, double *seconds) {
  float milliseconds = 0;
  bool ok = call("cuEventRecord", events[1], stream) &&
            call("cuEventSynchronize", events[1]) &&
            call("cuEventElapsedTime", &milliseconds, events[0], events[1]);
  *seconds = milliseconds / 1e3;
  return ok;
}

bool CudaDevice::copy(void *to, const void *from, size_t bytes,
                      Direction direction, void *stream) {
  if (bytes == 0)
    return true;
  if (direction == Direction::OnDevice)
    return call("cuMemcpyDtoDAsync_v2", to, from, bytes, stream);
  return call(direction == Direction::ToDevice ? "cuMemcpyHtoDAsync_v2"
                                               : "cuMemcpyDtoHAsync_v2",
              to, from, bytes, stream) &&
         synchronize(stream);
}

bool CudaDevice::loadFunction(Program &program, const Launch &launch,
                              void **function) {
  std::scoped_lock lock(mutex);
  // Ids, unlike the addresses of contexts and programs, are never reused.
  unsigned long long context = 0;
  if (!call("cuCtxGetId", static_cast<void *>(nullptr), &context))
    return false;
  if (!program.loaded)
    program.loaded = &(programs[&program] = {});
  Module &module = (*static_cast<Modules *>(program.loaded))[context];
  if (!module.handle) {
    std::array<char, 4096> log = {};
    std::array options = {kJitErrorLog, kJitErrorLogBytes};
    std::array<uintptr_t, 2> values = {reinterpret_cast<uintptr_t>(log.data()),
                                       log.size() - 1};
    if (!call("cuModuleLoadDataEx", &module.handle, program.ptx,
              static_cast<unsigned>(options.size()), options.data(),
              values.data()))
      return fail(heddleGetLastError() + std::string("\n") + log.data());
  }
  void *&loaded = module.functions[launch.kernel];
  if (!loaded && !call("cuModuleGetFunction", &loaded, module.handle,
                       program.kernels[launch.kernel].name))
    return false;
  int64_t &allowed = module.dynamicBytes[launch.kernel];
  if (launch.dynamicBytes > allowed) {
    if (!call("cuFuncSetAttribute", loaded, kMaxDynamicSharedBytes,
              static_cast<int>(launch.dynamicBytes)))
      return false;
    allowed = launch.dynamicBytes;
  }
  *function = loaded;
  return true;
}

bool CudaDevice::launch(Program &program, const Launch &launch, void *stream) {
  void *function = nullptr;
  auto size = [](int64_t value) { return static_cast<unsigned>(value); };
  return loadFunction(program, launch, &function) &&
         call("cuLaunchKernel", function, size(launch.grid[0]),
              size(launch.grid[1]), size(launch.grid[2]), size(launch.block[0]),
              size(launch.block[1]), size(launch.block[2]),
              size(launch.dynamicBytes), stream, launch.arguments,
              static_cast<void **>(nullptr));
}

Device &heddle::runtime::getCudaDevice() {
  static CudaDevice device;
  return device;
}
