#ifndef HEDDLE_TARGET_TARGET_H
#define HEDDLE_TARGET_TARGET_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <array>
#include <cstdint>
#include <string>

namespace heddle {

/// Sizes along x, y and z.
using Dim3 = std::array<int64_t, 3>;

inline int64_t volume(const Dim3 &size) { return size[0] * size[1] * size[2]; }

enum class Vendor : uint8_t { Nvidia, Amd };

/// What Heddle knows about one kind of GPU. Sizes of memory are in bytes.
struct Target {
  llvm::StringRef name;
  Vendor vendor = Vendor::Nvidia;
  /// The LLVM features to compile with; for NVIDIA, the PTX version.
  llvm::StringRef features;
  /// The most workgroup memory that one block can opt in to.
  int64_t maxWorkgroupBytes = 0;
  int64_t workgroupBytesPerCore = 0;
  int64_t threadsPerCore = 0;
  int64_t blocksPerCore = 0;
  int64_t warpSize = 32;
  int64_t maxThreads = 1024;
  Dim3 maxBlock = {1024, 1024, 64};
  Dim3 maxGrid = {2147483647, 65535, 65535};
  /// Past this, workgroup memory must be dynamic.
  int64_t maxStaticWorkgroupBytes = 49152;
  int64_t maxPrivateBytes = 524288;
  int64_t banks = 32;
  int64_t bankBytes = 4;
  int64_t sectorBytes = 32;
  /// The widest access of one thread, and so the alignment worth having.
  int64_t vectorBytes = 16;
  int64_t warpsPerWarpgroup = 4;
  /// Of the largest card that is common.
  int64_t cores = 108;
  /// The threads of a block that has no reason to be another size, and the
  /// number of such blocks that keeps all cores busy.
  int64_t usualThreads = 256, fillingBlocks = 1024;
  int64_t maxRegisters = 255;
  int64_t maxParameterBytes = 4096;
  /// Whether it has `mma.sync` of 16 x 8 results, `ldmatrix` and `cp.async`.
  bool hasMatrixInstructions = false, hasAsyncCopies = false;
  /// Whether it has `wgmma`, the tensor memory accelerator and `setmaxnreg`.
  bool hasWarpgroupInstructions = false;
  int64_t registersPerCore = 65536;
};

llvm::ArrayRef<Target> getTargets();

/// The target called `name`, or null.
const Target *findTarget(llvm::StringRef name);

/// The newest target whose code runs on `architecture`, such as "sm_87", or
/// null.
const Target *findNewestTarget(llvm::StringRef architecture);

const Target &getDefaultTarget();

/// The error for a name that `findTarget` does not know.
std::string describeUnknownTarget(llvm::StringRef name);

} // namespace heddle

#endif // HEDDLE_TARGET_TARGET_H
