#ifndef HEDDLE_RUNTIME_DEVICE_H
#define HEDDLE_RUNTIME_DEVICE_H

#include "heddle/Runtime/Abi.h"

#include <array>
#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace heddle::runtime {

/// Sets the thread's last error, and returns false.
bool fail(std::string message);

/// Whether this thread runs generated code, which `heddleFail` can end.
bool canEscape();

/// Every device aligns its allocations to this.
constexpr size_t kAlignment = 256;

struct Launch {
  int64_t kernel = 0;
  std::array<int64_t, 3> grid = {}, block = {};
  int64_t dynamicBytes = 0;
  void **arguments = nullptr;
};

enum class Direction : uint8_t { ToDevice, ToHost, OnDevice };

/// What a stream is, as far as sharing memory goes.
struct Queue {
  /// Neither is reused for another context or stream.
  uint64_t context = 0, stream = 0;
  /// Whether the caller records the stream's work, to run it later.
  bool isCapturing = false;
  /// Whether launches gain by going together.
  bool takesBatches = false;
};

/// Launches in a row; see `LaunchWord`.
struct Batch {
  std::vector<int64_t> words;
  /// Where each launch starts in `words`.
  std::vector<size_t> starts;

  /// The launch at `words`, whose arguments are listed in `pointers`.
  static Launch read(int64_t *words, std::vector<void *> &pointers);
};

/// What a device keeps of one batch, to launch the next one faster.
struct Replay {
  virtual ~Replay() = default;
};

class Shelf;

/// Where kernels run. A function that returns false has set the last error.
class Device {
public:
  Device();
  virtual ~Device() = default;

  /// Must succeed on a thread before that uses the device.
  virtual bool open() = 0;
  virtual const std::string &getName() = 0;
  /// Such as "sm_90"; empty for the CPU device.
  virtual std::string getArchitecture() { return ""; }
  /// The number of the GPU that this thread uses.
  virtual bool getOrdinal(int *ordinal) {
    *ordinal = 0;
    return true;
  }
  virtual bool allocate(size_t bytes, void **pointer) = 0;
  virtual bool free(void *pointer) = 0;
  /// For a program's own buffers; neither waits for the device if it can help
  /// it.
  virtual bool allocateInOrder(size_t bytes, void **pointer,
                               void * /*stream*/) {
    return allocate(bytes, pointer);
  }
  virtual bool freeInOrder(void *pointer, void *stream) {
    return synchronize(stream) && free(pointer);
  }
  /// A copy from or to the host is complete when this returns.
  virtual bool copy(void *to, const void *from, size_t bytes,
                    Direction direction, void *stream) = 0;
  virtual bool launch(Program &program, const Launch &launch, void *stream) = 0;
  virtual bool synchronize(void *stream) = 0;
  /// Time the work between them, for one thread at a time. Stopping waits for
  /// it.
  virtual bool startTimer(void *stream);
  virtual bool stopTimer(void *stream, double *seconds);

  virtual bool identify(void *stream, Queue *queue);
  /// `replay` is what the last call with a like batch left there, or null.
  virtual bool launchAll(Program &program, Batch &batch,
                         std::unique_ptr<Replay> &replay, void *stream);
  /// Runs `work` at once, on the stream that it is given, although this thread
  /// is capturing.
  virtual bool bypassCapture(const std::function<bool(void *)> &work) {
    return work(nullptr);
  }
  virtual bool unloadKernels(Program & /*program*/) { return true; }

  /// The constants and workspaces of the programs that have run here.
  Shelf &getShelf() { return *shelf; }

private:
  std::shared_ptr<Shelf> shelf;
  std::chrono::steady_clock::time_point started;
};

/// Sees all that orders the threads of the CPU device. Threads are named by
/// their linear ids.
class Observer {
public:
  virtual ~Observer() = default;

  virtual void beginLaunch(const Launch &launch) = 0;
  virtual void endLaunch() = 0;
  virtual void beginBlock(const std::array<int64_t, 3> &id) = 0;
  virtual void endBlock() = 0;
  /// `thread` runs from now until the next call.
  virtual void resume(int32_t thread) = 0;
  /// All lanes of the current warp have ended or wait for the block.
  virtual void pauseWarp() = 0;
  virtual void passBarrier(int32_t site) = 0;
  virtual void passWarpSync(int32_t site, int32_t firstThread,
                            uint64_t lanes) = 0;
  /// `thread` waits at `site` for `other`, which waits at `otherSite` or, if
  /// that is negative, has ended. The block is then given up.
  virtual void diverge(Wait wait, int32_t site, int32_t thread,
                       int32_t otherSite, int32_t other) = 0;
  /// The warp of `thread` arrives at the counted barrier `id`.
  virtual void arrive(int32_t /*id*/, int32_t /*thread*/) {}
  /// That barrier is full, and the warps whose bits are set go on from it.
  virtual void passCounted(int32_t /*id*/, uint64_t /*warps*/) {}
  /// What `thread`, which offered `own`, gets at `site` from a lane that its
  /// block does not have.
  virtual int64_t readAbsentLane(int32_t /*site*/, int32_t /*thread*/,
                                 int64_t own) {
    return own;
  }

  // The mbarriers of a block are numbered in the order of their first use.
  /// The running thread arrives at one.
  virtual void arriveInPhase(int32_t /*barrier*/) {}
  /// Its next accesses are a bulk load, which the current phase waits for.
  virtual void beginLoad(int32_t /*barrier*/) {}
  virtual void completePhase(int32_t /*barrier*/) {}
  /// It has seen that all phases but the current one are complete.
  virtual void passPhase(int32_t /*barrier*/) {}
  /// What `thread` waits for at `site`, or once did, is amiss.
  virtual void stall(int32_t /*site*/, int32_t /*thread*/,
                     const std::string & /*why*/) {}
};

struct CpuOptions {
  /// With one, blocks run one after another on the calling thread.
  Observer *observer = nullptr;
  /// Runs blocks, warps and lanes from the last to the first.
  bool reversed = false;
  /// Spreads blocks over the cores.
  bool parallel = true;
};

/// How far the CPU device's latest launch has got; no blocks between launches.
struct CpuProgress {
  std::atomic<int64_t> started = 0, blocks = 0;
};
const CpuProgress &getCpuProgress();

std::unique_ptr<Device> makeCpuDevice(CpuOptions options = {});
Device &getCudaDevice();

/// The names and addresses of all that generated code may refer to.
std::vector<std::pair<const char *, void *>> getSymbols();

/// `heddleInvoke` on a device of the caller's choice.
bool invoke(Program &program, Device &device, int64_t *slots, void *stream);

/// `heddleUnload` on such a device. No call of `program` may be under way.
bool unload(Program &program, Device &device);

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_DEVICE_H
