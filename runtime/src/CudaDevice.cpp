#include "CudaGraph.h"
#include "heddle/runtime.h"

#include <unordered_map>
#include <utility>

using namespace heddle::runtime;

namespace {
// Values from cuda.h.
constexpr int kMaxDynamicSharedBytes = 8;
constexpr int kJitErrorLog = 5, kJitErrorLogBytes = 6;
constexpr int kNonBlocking = 1, kRelaxedCapture = 2;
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
  void *context = nullptr, *handle = nullptr;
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
  bool free(void *pointer) override;
  bool allocateInOrder(size_t bytes, void **pointer, void *stream) override;
  bool freeInOrder(void *pointer, void *stream) override;
  bool startTimer(void *stream) override;
  bool stopTimer(void *stream, double *seconds) override;
  bool copy(void *to, const void *from, size_t bytes, Direction direction,
            void *stream) override;
  bool launch(Program &program, const Launch &launch, void *stream) override;
  bool synchronize(void *stream) override {
    return call("cuStreamSynchronize", stream);
  }
  bool identify(void *stream, Queue *queue) override;
  bool launchAll(Program &program, Batch &batch,
                 std::unique_ptr<Replay> &replay, void *stream) override;
  bool bypassCapture(const std::function<bool(void *)> &work) override;
  bool unloadKernels(Program &program) override;

private:
  template <typename... Arguments>
  bool call(const char *function, Arguments... arguments) {
    return driver.call(function, arguments...);
  }
  template <typename Work>
  bool within(void *context, Work work);
  bool adopt(void *pointer);
  void *disown(void *pointer);
  bool loadFunction(Program &program, const Launch &launch, void **function);

  std::recursive_mutex mutex;
  CudaDriver &driver = getCudaDriver();
  void *primary = nullptr;
  /// The context of each allocation.
  std::unordered_map<void *, void *> owners;
  /// What was freed on a stream that was being captured.
  std::vector<void *> postponed;
  std::map<Program *, Modules> programs;
  std::map<int, void *> pools;
  std::array<void *, 2> events = {};
  std::string name, architecture;
};
} // namespace

/// As the thread's last `open` found it.
static thread_local void *currentContext;

bool CudaDevice::open() {
  std::scoped_lock lock(mutex);
  if (!driver.load())
    return false;
  void *context = nullptr;
  if ((name.empty() && !call("cuInit", 0U)) ||
      !call("cuCtxGetCurrent", &context))
    return false;
  int device = 0;
  if (!context && !primary &&
      !(call("cuDeviceGet", &device, 0) &&
        call("cuDevicePrimaryCtxRetain", &primary, device)))
    return false;
  currentContext = context ? context : primary;
  return (context || call("cuCtxSetCurrent", primary)) &&
         (!name.empty() || driver.describeGpu(&name, &architecture));
}

template <typename Work>
bool CudaDevice::within(void *context, Work work) {
  if (context == currentContext)
    return work();
  if (!call("cuCtxSetCurrent", context))
    return false;
  bool ok = work();
  return call("cuCtxSetCurrent", currentContext) && ok;
}

bool CudaDevice::adopt(void *pointer) {
  std::scoped_lock lock(mutex);
  owners[pointer] = currentContext;
  return true;
}

/// The context in which to free `pointer`.
void *CudaDevice::disown(void *pointer) {
  std::scoped_lock lock(mutex);
  auto entry = owners.extract(pointer);
  return entry ? entry.mapped() : currentContext;
}

bool CudaDevice::free(void *pointer) {
  std::unique_lock lock(mutex);
  std::vector<void *> pointers = std::exchange(postponed, {});
  lock.unlock();
  pointers.push_back(pointer);
  bool ok = true;
  // The driver would not wait for the users of memory from a pool.
  for (void *one : pointers)
    ok &= within(disown(one), [&] {
      return call("cuCtxSynchronize") && call("cuMemFree_v2", one);
    });
  return ok;
}

bool CudaDevice::freeInOrder(void *pointer, void *stream) {
  void *owner = disown(pointer);
  return within(owner, [&] {
    int status = 0;
    if (!call("cuStreamIsCapturing", stream, &status))
      return false;
    if (status == 0)
      return call("cuMemFreeAsync", pointer, stream);
    // A graph cannot free what it did not allocate.
    std::scoped_lock lock(mutex);
    owners[pointer] = owner;
    postponed.push_back(pointer);
    return true;
  });
}

bool CudaDevice::allocate(size_t bytes, void **pointer) {
  // The driver refuses 0 bytes, but an empty buffer needs an address too.
  return call("cuMemAlloc_v2", pointer, bytes == 0 ? size_t{1} : bytes) &&
         adopt(*pointer);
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
              pool, stream) &&
         adopt(*pointer);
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
    module.context = currentContext;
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

bool CudaDevice::launchAll(Program &program, Batch &batch,
                           std::unique_ptr<Replay> &replay, void *stream) {
  auto *graph = static_cast<CudaGraph *>(replay.get());
  if (graph && graph->suits(batch))
    return graph->launch(
        batch,
        [&](const Launch &launch, void **function) {
          return loadFunction(program, launch, function);
        },
        stream);
  // A graph pays off only for several launches that come again.
  replay = batch.starts.size() > 1 ? std::make_unique<CudaGraph>(driver, batch)
                                   : nullptr;
  return Device::launchAll(program, batch, replay, stream);
}

bool CudaDevice::identify(void *stream, Queue *queue) {
  int status = 0;
  if (!call("cuStreamIsCapturing", stream, &status) ||
      !call("cuCtxGetId", static_cast<void *>(nullptr), &queue->context))
    return false;
  queue->isCapturing = status != 0;
  queue->takesBatches = true;
  if (queue->isCapturing || !driver.has("cuStreamGetId"))
    return Device::identify(stream, queue);
  return call("cuStreamGetId", stream, &queue->stream);
}

bool CudaDevice::bypassCapture(const std::function<bool(void *)> &work) {
  const char *exchange = "cuThreadExchangeStreamCaptureMode";
  int mode = kRelaxedCapture;
  if (driver.has(exchange) && !call(exchange, &mode))
    return false;
  void *stream = nullptr;
  bool ok = call("cuStreamCreate", &stream, kNonBlocking) && work(stream);
  ok &= !stream || call("cuStreamDestroy_v2", stream);
  return (!driver.has(exchange) || call(exchange, &mode)) && ok;
}

bool CudaDevice::unloadKernels(Program &program) {
  std::scoped_lock lock(mutex);
  if (!std::exchange(program.loaded, nullptr))
    return true;
  bool ok = true;
  auto modules = programs.extract(&program);
  for (const auto &entry : modules.mapped()) {
    const Module &module = entry.second;
    ok &= !module.handle || within(module.context, [&] {
      return call("cuCtxSynchronize") && call("cuModuleUnload", module.handle);
    });
  }
  return ok;
}

CudaDriver &heddle::runtime::getCudaDriver() {
  static auto *driver = new CudaDriver;
  return *driver;
}

Device &heddle::runtime::getCudaDevice() {
  // Never destroyed: at exit, the driver may be gone before it.
  static auto *device = new CudaDevice;
  return *device;
}
