// The shapes of kernel that a fusion can take.

#ifndef HEDDLE_LIB_SCHEDULE_STRATEGIES_H
#define HEDDLE_LIB_SCHEDULE_STRATEGIES_H

#include "Evaluator.h"

namespace heddle {

/// Schedules consecutive linalg ops for which `isFusable` holds, and erases
/// them.
void scheduleLinalgOps(llvm::ArrayRef<mlir::Operation *> ops,
                       const Target &target);

/// A thread for each row, or for a few adjacent ones. Takes any fusion.
void buildPointwise(KernelBuilder &builder, const Fusion &fusion);

/// The dimension along which some large loads, but not the stores, are dense.
std::optional<unsigned> findTransposedDim(const Fusion &fusion);
void buildTranspose(KernelBuilder &builder, const Fusion &fusion, unsigned dim);

/// A warp or a block for each row. Takes any fusion with reductions.
void buildRows(KernelBuilder &builder, const Fusion &fusion);

/// A block for some adjacent rows, each of which is strided in memory. Takes
/// fusions of one sweep.
void buildColumns(KernelBuilder &builder, const Fusion &fusion);
/// The blocks that this makes.
Index countColumnBlocks(const Fusion &fusion, const Target &target);

bool isContraction(const Fusion &fusion);
void buildContraction(KernelBuilder &builder, const Fusion &fusion);

/// One thread's part in a sweep over the row at which `row` stands.
struct Sweep {
  Evaluator &row;
  /// From 1.
  unsigned number;

  /// The results of the reductions that this sweep makes.
  Values getReductions() const;
  llvm::SmallVector<Combiner> getCombiners() const;
  Values getNeutrals() const;
  /// Adds the terms at `point` to `totals` and, in the last sweep, stores.
  Values visit(Evaluator &point, mlir::ValueRange totals) const;
  /// Visits the share of `worker`, by `lanes` along the row, and returns its
  /// totals. The slices of a row have `workers` each.
  Values run(Index worker, int64_t workers, int64_t lanes) const;
  void finish(mlir::ValueRange totals) const;
};

} // namespace heddle

#endif // HEDDLE_LIB_SCHEDULE_STRATEGIES_H
