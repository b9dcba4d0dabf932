#ifndef HEDDLE_LIB_SCHEDULE_NEST_H
#define HEDDLE_LIB_SCHEDULE_NEST_H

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

  /// Ordered so that the last moves the least through memory.
  llvm::SmallVector<Range> ranges;
  /// The body, without terminators.
  llvm::SmallVector<mlir::Operation *> ops;
  Values terms;
};

/// Whether `value` is `iv`, or computed from it without reading memory.
bool followsFrom(mlir::Value value, mlir::Value iv);

/// Schedules a parallel loop of the host, and erases it.
void scheduleLoop(mlir::scf::ParallelOp loop, const Target &target);

/// Whether the reductions of `loop`, if it has any, can be shared out.
bool hasKnownCombiners(mlir::scf::ParallelOp loop);

/// Gives each iteration of `nest`, or each few, to one thread.
void buildFlatLoop(KernelBuilder &builder, const Nest &nest);

/// A small buffer that a loop only updates by atomics of one kind.
struct Table {
  mlir::Value buffer;
  mlir::arith::AtomicRMWKind kind;

  static std::optional<Table> find(const Nest &nest);
  /// Builds a kernel in which each block runs `body` for some of `items` items,
  /// on a table of its own that it then adds to this one.
  void build(KernelBuilder &builder, Index items,
             llvm::function_ref<void(Index, mlir::Value)> body) const;
};

} // namespace heddle

#endif // HEDDLE_LIB_SCHEDULE_NEST_H
