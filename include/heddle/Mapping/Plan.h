#ifndef HEDDLE_MAPPING_PLAN_H
#define HEDDLE_MAPPING_PLAN_H

#include "heddle/Analysis/Conflicts.h"
#include "heddle/Analysis/Workers.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

#include <deque>

namespace heddle {

/// What the user asks of a mapping. Empty sizes are inferred.
struct MappingOptions {
  Levels levels = Levels::All;
  const Target *target = &getDefaultTarget();
  llvm::SmallVector<int64_t> gridDims, blockDims, warpDims, linearDims;
  std::optional<int64_t> warpSize;
  bool syncAfterDistribute = true;
  bool keepBarriers = false;
  bool unguarded = false;
};

/// A barrier, and the hazard that needs it. `Reach::Thread` means none.
struct Sync {
  Reach reach = Reach::Thread;
  mlir::LocationAttr earlier, later;
  /// Null if an op's effects are unknown.
  mlir::Value earlierBuffer, laterBuffer;
  enum class Cause : uint8_t { Data, Overlap, Reuse, Broadcast, Requested };
  Cause cause = Cause::Data;

  explicit operator bool() const { return reach != Reach::Thread; }
};

struct Scope;
struct Sequence;

/// A piece of the code that one group runs.
struct Step {
  enum class Kind : uint8_t {
    Everyone, ///< Ops that each thread runs.
    Leader,   ///< Ops that the first thread runs.
    Receive,  ///< Each thread fetches what the step before it computed.
    Reduce,   ///< One `heddle.reduce`; by shuffles, within each warp.
    Combine,  ///< The rest of that op, if its shuffles span several warps.
    Loop,     ///< One mapped loop.
    Control   ///< One op whose regions the group goes through together.
  };
  Kind kind = Kind::Everyone;
  llvm::SmallVector<mlir::Operation *> ops;
  /// For `Leader` and `Receive`, the results that all threads need.
  llvm::SmallVector<mlir::Value, 0> broadcasts;
  Scope *inner = nullptr;
  std::vector<Sequence> regions;
  /// What the step touches, unless it is a `Loop` or `Control`.
  std::vector<Access> accesses;
  /// For a hand-written barrier, the threads that it orders.
  Reach orders = Reach::Thread;
  /// Whether all threads of the block must go through the step.
  bool blockWide = false;
  /// For `Reduce` and `Combine`, whether the step is done by shuffles.
  bool shuffles = false;
  Sync before, after;
};

/// The steps of one block of ops.
struct Sequence {
  /// Null for the top level of a new launch.
  mlir::Block *block = nullptr;
  int depth = 0;
  /// Whether the code was written for each thread, not to run once.
  bool perThread = false;
  std::vector<Step> steps;
  Sync atEnd;
};

/// The body of a mapped loop or, without `loop`, of the kernel.
struct Scope {
  const MappedLoop *loop = nullptr;
  const Scope *parent = nullptr;
  Assignment assignment;
  Sequence body;
  /// Whether a group may run the body more than once.
  bool repeats = false;
  /// Whether idle threads go through the body too, to reach its barriers.
  bool lockstep = false;
  /// Whether the body is kept to one thread until threads are mapped.
  bool marksOnce = false;
  /// The identities of the buffers that each iteration makes anew.
  llvm::SmallPtrSet<const void *, 2> buffers;

  const Group &getGroup() const { return assignment.inner; }
};

/// Where one buffer, or one broadcast value, is kept.
struct Storage {
  /// An allocation, a private attribution, or the value to broadcast.
  mlir::Value value;
  bool isBroadcast = false;
  Scope *scope = nullptr;
  bool inWorkgroup = false;
  /// Whether each thread keeps the one row that it alone touches.
  bool isSplit = false;
  /// The buffer's type with each size at its upper bound.
  mlir::MemRefType bounded;
  /// Elements added to each row to spread columns over the banks.
  int64_t padding = 0;
  /// Which copy a thread uses, and how many the block has.
  Coordinate slice;
  int64_t offset = 0;
  /// What the allocation asks for, if the code can tell.
  int64_t alignment = 1;

  mlir::MemRefType getPaddedType() const;
  int64_t getAlignment(const Target &target) const {
    return std::max(alignment, target.vectorBytes);
  }
  int64_t getSliceBytes(const Target &target) const;
  int64_t getBytes(const Target &target) const {
    return getSliceBytes(target) * slice.getStaticExtent();
  }
};

/// Loop dimensions whose trip counts size an axis of the grid at run time.
struct GridDemand {
  const MappedLoop *loop;
  llvm::SmallVector<unsigned, 3> dims;
  int64_t perBlock;
};

/// A barrier, and where it stands.
struct PlacedSync : Sync {
  bool isBlockWide;
  /// It is before this op or, with `isAtEnd`, at the end of its body.
  mlir::Location anchor;
  bool isAtEnd;
  /// Whether it is the named barrier of a warpgroup.
  bool isNamed = false;
};

/// Everything that mapping one kernel will do. It refers to the IR, which must
/// not change inside the kernel before the plan is applied.
struct KernelPlan {
  MappingOptions options;
  /// The kernel is a launch, or else a loop to wrap in one, or else a block.
  mutable mlir::gpu::LaunchOp launch;
  mutable mlir::scf::ForallOp wrapped;
  mlir::Block *block = nullptr;
  mlir::LocationAttr loc;

  LoopTree loops;
  LaunchShape shape;
  bool setsGrid = false, setsBlock = false;
  std::string gridReason, blockReason;
  /// A dynamic axis is the largest of its floor and its demands.
  Dim3 gridFloor = {1, 1, 1};
  std::array<llvm::SmallVector<GridDemand, 0>, 3> gridDemands;
  /// The launch is skipped if this loop has no iterations.
  const MappedLoop *gate = nullptr;

  /// The kernel's own scope first, and each scope before those in it.
  std::deque<Scope> scopes;
  std::vector<Storage> storage;
  llvm::SmallVector<mlir::Operation *> deallocations;
  /// Workgroup bytes that the launch had, and that the plan adds.
  int64_t existingBytes = 0, addedBytes = 0;
  /// Whether the added buffers are views of one, and whether that is dynamic.
  bool usesArena = false, usesDynamicMemory = false;
  /// Where parallelism was given up for correctness.
  llvm::SmallVector<std::pair<mlir::Location, std::string>, 0> remarks;
  /// Whether each warpgroup may have a named barrier of its own.
  bool namesBarriers = false;

  mlir::Location getLoc() const { return loc; }
  mlir::MLIRContext *getContext() const { return getLoc().getContext(); }
  /// The kernel's top-level ops, without a terminator.
  llvm::SmallVector<mlir::Operation *> getOps() const;
  /// Whether a sync of `reach` for `group` is a barrier of the whole block.
  bool isBlockBarrier(Reach reach, const Group &group) const;
  /// The barriers that the plan adds.
  std::vector<PlacedSync> getSyncs() const;
};

/// The sizes that a launch has, or `ShapedType::kDynamic`.
Dim3 getStaticSizes(mlir::gpu::KernelDim3 sizes);

/// Calls `visit` on each step of `sequence` and of its control flow, but not on
/// those of inner loops.
template <typename SequenceT, typename Visit>
void forEachStep(SequenceT &sequence, const Visit &visit) {
  for (auto &step : sequence.steps) {
    visit(step);
    for (auto &region : step.regions)
      forEachStep(region, visit);
  }
}

} // namespace heddle

#endif // HEDDLE_MAPPING_PLAN_H
