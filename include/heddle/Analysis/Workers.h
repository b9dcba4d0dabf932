#ifndef HEDDLE_ANALYSIS_WORKERS_H
#define HEDDLE_ANALYSIS_WORKERS_H

#include "heddle/Analysis/LoopTree.h"
#include "heddle/Target/Target.h"
#include "mlir/IR/AffineExpr.h"

namespace heddle {

/// Workers' ids are affine expressions of six dimensions, the thread's x, y and
/// z and then the block's, and of three symbols, the grid's size.
constexpr unsigned kNumIdDims = 6;
constexpr unsigned kNumIdSymbols = 3;

/// The sizes that a kernel's workers are drawn from.
struct LaunchShape {
  /// May hold `ShapedType::kDynamic`.
  Dim3 grid = {1, 1, 1};
  Dim3 block = {1, 1, 1};
  int64_t warpSize = 1;
  int64_t warpgroupSize = 1;
  /// Bases for the linear warp and thread ids, fastest first; may be empty.
  llvm::SmallVector<int64_t> warpBasis, linearBasis;
};

/// A worker's position along one axis, and the length of that axis.
struct Coordinate {
  mlir::AffineExpr id;
  mlir::AffineExpr extent;

  /// The extent, or `ShapedType::kDynamic`.
  int64_t getStaticExtent() const;
};
using Coordinates = llvm::SmallVector<Coordinate, 3>;

/// The one coordinate that numbers all of `axes`, fastest first.
Coordinate linearize(llvm::ArrayRef<Coordinate> axes,
                     mlir::MLIRContext *context);

/// The condition `id < limit`.
struct IdBound {
  mlir::AffineExpr id;
  int64_t limit;
};
using IdBounds = llvm::SmallVector<IdBound, 3>;

/// The conditions that select the first position of `axes`.
IdBounds selectFirst(llvm::ArrayRef<Coordinate> axes);

/// The workers that together run one iteration of a loop, or a whole kernel.
struct Group {
  Level level = Level::Block;
  /// The axes of `level` that are left for loops further in.
  Coordinates units;
  /// The threads in each unit.
  Coordinates threads;
  /// The number of threads in a block that belong to the group.
  int64_t size = 1;
  /// Whether those threads are adjacent, starting at a multiple of `size`.
  bool contiguous = true;
  /// Whether the group was cut to one thread, which runs all loops in order.
  bool confined = false;

  /// The group of a whole launch.
  static Group getLaunch(const LaunchShape &shape, mlir::MLIRContext *context);

  bool spansBlocks() const;
  bool isSingleThread() const { return size == 1 && !spansBlocks(); }
  /// The conditions that select the group's first thread.
  IdBounds selectLeader() const;
  /// The thread's number among those of the group in its block.
  Coordinate getThreadNumber(mlir::MLIRContext *context) const;
};

/// How a number of iterations compares with a number of workers.
enum class Fit : uint8_t {
  Exact,   ///< One iteration each.
  Guarded, ///< At most one iteration each.
  Strided  ///< Worker w of n takes iterations w, w + n, w + 2n and so on.
};

/// Loop dimensions that are numbered together and dealt to one axis of workers.
struct Deal {
  Coordinate workers;
  /// The dimensions, fastest first.
  llvm::SmallVector<unsigned, 3> dims;
  /// The product of their trip counts, or `ShapedType::kDynamic`.
  int64_t trips = 0;
  Fit fit = Fit::Exact;

  /// Whether all workers are known to get the same number of iterations.
  bool dividesEvenly() const;
};

/// Which worker runs which iteration of one loop.
struct Assignment {
  /// Fastest first.
  llvm::SmallVector<Deal, 3> deals;
  /// Workers that fail one of these are idle.
  IdBounds active;
  /// With a mask, the one deal's id is a bit's position, and the worker's
  /// number is the count of set bits below it.
  std::optional<uint64_t> mask;
  /// The group that runs the body.
  Group inner;

  bool strides() const;
};

/// Deals the iterations of `loop` to the workers of `outer`, or reports that
/// there are none. With `confine`, the body gets one block (of a block loop) or
/// one thread (of any other).
mlir::FailureOr<Assignment> assignWorkers(const MappedLoop &loop,
                                          const Group &outer,
                                          const LaunchShape &shape,
                                          bool confine);

} // namespace heddle

#endif // HEDDLE_ANALYSIS_WORKERS_H
