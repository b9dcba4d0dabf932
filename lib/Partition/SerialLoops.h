// Finds the parallel work in loops that do not call themselves parallel.

#ifndef HEDDLE_LIB_PARTITION_SERIALLOOPS_H
#define HEDDLE_LIB_PARTITION_SERIALLOOPS_H

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace heddle {

/// Whether `op` touches an intermediate buffer of some kernel.
bool isInMidGraph(mlir::Operation *op);

/// Whether `op` is a host loop that only computes, loads and stores, and does
/// so in mid-graph or more than a few times.
bool isSerialWork(mlir::Operation *op);

/// Replaces `loop` by an `scf.parallel` over the loops of its nest whose
/// iterations are proved independent, or only add to memory. Null if there are
/// none.
mlir::scf::ParallelOp parallelize(mlir::scf::ForOp loop);

/// How often the innermost op in `op` runs; infinite if that is not known.
double countSteps(mlir::Operation *op);

} // namespace heddle

#endif // HEDDLE_LIB_PARTITION_SERIALLOOPS_H
