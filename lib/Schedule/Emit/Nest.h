#ifndef HEDDLE_LIB_SCHEDULE_EMIT_NEST_H
#define HEDDLE_LIB_SCHEDULE_EMIT_NEST_H

#include "Lanes.h"

namespace heddle {

/// An `scf.parallel`, taken as one loop with those perfectly nested in it.
struct Nest {
  struct Range {
    mlir::Value iv;
    Index first, step, trips;
  };

  /// Builds the trip counts at the insertion point.
  Nest(KernelBuilder &builder, mlir::scf::ParallelOp loop);

  llvm::SmallVector<Index> getTrips() const;
  Index countIterations() const { return multiply(getTrips()); }
  /// Builds the iteration numbered `number`, and returns what it reduces.
  Values buildIteration(KernelBuilder &builder, Index number) const;

  mutable mlir::scf::ParallelOp loop;
  /// Ordered so that the last moves the least through memory.
  llvm::SmallVector<Range> ranges;
  /// The body, without terminators.
  llvm::SmallVector<mlir::Operation *> ops;
  Values terms;
};

/// Whether `value` is `iv`, or computed from it without reading memory.
bool followsFrom(mlir::Value value, mlir::Value iv);

} // namespace heddle

#endif // HEDDLE_LIB_SCHEDULE_EMIT_NEST_H
