#ifndef HEDDLE_LIB_SCHEDULE_EMIT_SWEEP_H
#define HEDDLE_LIB_SCHEDULE_EMIT_SWEEP_H

#include "Evaluator.h"

namespace heddle {

/// One thread's part in a sweep over the row at which `row` stands.
struct Sweep {
  Evaluator &row;
  /// From 1.
  unsigned number;
  /// Without, it only adds up.
  bool stores = true;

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

#endif // HEDDLE_LIB_SCHEDULE_EMIT_SWEEP_H
