// What generated code calls. Objects are linked with the runtime of the release
// that compiled them or a later one, so entries here are added, never changed.

#ifndef HEDDLE_RUNTIME_ABI_H
#define HEDDLE_RUNTIME_ABI_H

#include <atomic>
#include <cstdint>

namespace heddle::runtime {

/// Starts a thread of a kernel if `*frame` is null, and else resumes it. It
/// returns when the thread ends or has called `heddleCpuWait`.
using CpuEntry = void (*)(void **arguments, void **frame);

struct Kernel {
  const char *name;
  /// Null unless the program is for the CPU device.
  CpuEntry entry;
  int64_t staticWorkgroupBytes;
};

struct Program {
  /// A `HeddleDevice`.
  int64_t device;
  int64_t warpSize;
  /// Null unless the program is for CUDA.
  const char *ptx;
  const Kernel *kernels;
  /// The host code, which reads arguments from and writes results to `slots`.
  void (*body)(int64_t *slots);
  /// The device's, for what it loads; starts as null.
  void *loaded;
};

/// What `heddleCpuRead` gives; all but the last are followed by their y and z.
enum Register : uint8_t {
  ThreadId = 0,
  BlockSize = 3,
  BlockId = 6,
  GridSize = 9,
  LaneId = 12
};

enum class Wait : uint8_t {
  None,
  Block,
  Warp,
  Shuffle,
  Counted,
  Arrive,
  Warpgroup,
  Phase
};

/// In place of a source lane, asks for the mask of the lanes that offer the
/// same.
constexpr int32_t kMatchingLanes = INT32_MIN;

enum class MatrixElement : uint8_t {
  F16,
  Bf16,
  Tf32,
  F64,
  S8,
  U8,
  S4,
  U4,
  E4m3,
  E5m2
};

/// Bits of `heddleBindArgument`'s flags.
enum ArgumentFlag : uint8_t { NoAlias = 1, Written = 2 };

/// A launch is queued as 8-byte words: these, and then one for each parameter.
/// The sizes are those of `heddleLaunch`.
enum LaunchWord : uint8_t {
  KernelWord = 0,
  CountWord = 1,
  SizesWord = 2,
  ParametersWord = 9
};

/// What a tensor map is made of. Dimensions go from the densest on, strides are
/// in bytes, and the enumerations are the driver's.
struct TensorMapFields {
  int64_t base, rank, elementBytes, swizzle, promotion;
  struct Dimension {
    int64_t size, stride, box;
  } dimensions[5];
};
constexpr int64_t kTensorMapBytes = 128;

} // namespace heddle::runtime

extern "C" {

/// Runs `program`'s host code, and returns 0 or else sets the last error.
int heddleInvoke(heddle::runtime::Program *program, int64_t *slots,
                 void *stream);

/// Waits for the device, and frees all that `program` has loaded.
int heddleUnload(heddle::runtime::Program *program);

// The rest is for code that `heddleInvoke` runs. None of it returns on failure.

[[noreturn]] void heddleFail(const char *message);
/// Loops poll this in programs that can be interrupted.
extern std::atomic<int32_t> heddleInterrupted;
[[noreturn]] void heddleInterrupt();

void heddleBindArgument(int64_t index, void *begin, int64_t bytes,
                        int64_t alignment, int64_t flags);
void *heddleNewBuffer(int64_t bytes);
void heddleDeleteBuffer(void *pointer);
/// Leaves the buffer at `pointer` to the caller. Returns what that must free.
void *heddleReturnBuffer(void *pointer);
/// The device's copy of a global.
void *heddleMapGlobal(void *host, int64_t bytes, int64_t writable);
/// Where the host can access `pointer`, until its next call to the runtime.
void *heddleHostAccess(void *pointer, int64_t bytes, int64_t writes);
void heddleCopyBuffer(void *to, void *from, int64_t bytes);
/// `sizes` holds the grid, the block and the bytes of dynamic shared memory.
void heddleLaunch(int64_t kernel, const int64_t *sizes, void **arguments);

/// Comes before the next two, and returns the call's workspace. `token` is a
/// word of the program's that starts as 0.
void *heddleBegin(int64_t *token, int64_t workspaceBytes);
/// Like `heddleMapGlobal`, but the copy lasts until the program is unloaded.
void *heddleMapConstant(void *host, int64_t bytes);
/// Like `heddleLaunch`, but the launch may wait for others, to go with them as
/// one graph. See `LaunchWord`.
void heddleQueue(int64_t *words);
/// Writes a tensor map to `map`. Asks the driver only if `fields` differ from
/// those that the program's map `number` had last.
void heddleMakeTensorMap(int64_t number,
                         const heddle::runtime::TensorMapFields *fields,
                         void *map);

// For kernels on the CPU device.

int32_t heddleCpuRead(int32_t which);
void *heddleCpuWorkgroup();
void *heddleCpuFrame(int64_t bytes);
/// A thread's own heap; what it does not free lasts until its block ends.
void *heddleCpuAllocate(int64_t bytes);
void heddleCpuFree(void *pointer);
/// `lanes` are those that meet or, for a phase, the mbarrier's address plus the
/// parity. `where` names the place for messages.
void heddleCpuWait(int32_t wait, int32_t site, const char *where,
                   int64_t lanes);
/// Comes before a wait for a shuffle; `heddleCpuReceive` comes after it.
void heddleCpuOffer(int64_t value, int32_t sourceLane);
int64_t heddleCpuReceive();
/// The 16 bytes whose address the lane gives to `ldmatrix`, before its warp
/// meets.
void heddleCpuOfferLine(int64_t low, int64_t high);
int32_t heddleCpuReceiveMatrix(int32_t matrix, int32_t isTransposed);
/// The `count` registers of an operand of `mma.sync`, which has `halves` times
/// eight lines. The left one comes first.
void heddleCpuOfferOperand(int32_t isRight, int32_t element, int32_t halves,
                           int32_t count, int64_t first, int64_t second,
                           int64_t third, int64_t fourth);
/// The lane's sum of that number, once its warp has met.
double heddleCpuMultiply(int32_t number, double sum);

/// Starts the thread's part in a `wgmma`, and returns its number there.
int32_t heddleCpuBeginProduct();
/// Where the 16 bytes of that number lie, of the operand that `descriptor`
/// describes.
void *heddleCpuFindLine(int64_t descriptor, int32_t isTransposed, int32_t line);
void heddleCpuOfferWideLine(int32_t isRight, int32_t element,
                            int32_t isTransposed, int32_t line, int64_t low,
                            int64_t high);
/// A word of a left operand that is in registers.
void heddleCpuOfferWord(int32_t element, int32_t number, int32_t word);
/// The bits of the thread's sum of that number, once its warpgroup has met.
int32_t heddleCpuMultiplyWide(int32_t number, int32_t isFloat, int32_t sum);

void heddleCpuInitBarrier(void *barrier, int32_t count);
/// Adds `bytes` to what the phase waits for, and then arrives `count` times.
/// Returns the phase.
int64_t heddleCpuArrive(void *barrier, int32_t count, int32_t bytes);
/// Come before and after the accesses of a bulk load.
void heddleCpuBeginLoad(void *barrier);
void heddleCpuEndLoad(void *barrier, int32_t bytes);
}

#endif // HEDDLE_RUNTIME_ABI_H
