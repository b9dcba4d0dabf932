#ifndef HEDDLE_LIB_CHECK_INSTRUMENT_H
#define HEDDLE_LIB_CHECK_INSTRUMENT_H

#include "mlir/IR/BuiltinOps.h"

#include <vector>

namespace heddle {

constexpr uint64_t kMaxAccessSites = uint64_t{1} << 20;
/// What instrumented code passes in place of a dimension that it overruns.
constexpr int64_t kInBounds = -1, kMaskedOff = -2;
/// What it passes in place of a size that only the launch knows.
constexpr int64_t kDynamicSharedBytes = INT64_MIN;

enum class AccessKind : uint8_t { Read, Write, Atomic };

/// What an access that outlasts its op is part of.
enum class Async : uint8_t {
  None,
  /// These last until their thread waits for their group.
  Copy,
  BulkStore,
  /// The same, but the whole warpgroup waits.
  Product,
  /// Lasts until a thread sees the phase of its mbarrier complete.
  BulkLoad
};

struct AccessSite {
  mlir::Location loc;
  AccessKind kind;
  int64_t bytes;
  /// How many calls in a row make one instruction: a masked vector's lanes.
  int64_t calls;
  /// What the op promises of its address.
  int64_t alignment = 1;
  Async async = Async::None;
  /// Whether it only copies, so that what it reads need not have been written.
  bool isCopy = false;
};

enum class Space : uint8_t { Global, Workgroup, Private };

struct BufferSite {
  std::string name;
  Space space;
  /// Whether it starts out with nothing written.
  bool isScratch;
  int64_t elementBytes;
  /// With dynamic sizes; empty for a layout with gaps.
  llvm::SmallVector<int64_t> shape;
  /// Whether each block or thread gets a copy, once the loops are mapped.
  bool isPerWorker = false;
};

/// What the numbers that instrumented code passes to the checker stand for.
struct Sites {
  std::vector<AccessSite> accesses;
  std::vector<BufferSite> buffers;
  std::vector<mlir::Location> loops;
  /// Where the program had vector transfers before they were lowered.
  llvm::DenseSet<mlir::Location> transfers;
  /// Whether some warp sync may name only some of the lanes.
  bool hasPartialSyncs = false;
  /// Whether some barrier may order only some of the threads.
  bool hasCountedBarriers = false;
  /// Where the program had asynchronous ops.
  llvm::DenseMap<mlir::Location, Async> asyncOps;
};

/// Keeps what lowering would hide from `instrument`, such as unused loads.
void prepareToInstrument(mlir::ModuleOp module, Sites &sites);

/// Makes `module` tell the checker of each buffer and access and, with
/// `watchLoops`, of each iteration of a parallel loop. Accesses that the
/// checker rejects are skipped. Fails on an op whose effects cannot be
/// followed.
mlir::LogicalResult instrument(mlir::ModuleOp module, llvm::StringRef entry,
                               bool watchLoops, Sites &sites);

} // namespace heddle

#endif // HEDDLE_LIB_CHECK_INSTRUMENT_H
