#ifndef HEDDLE_EXECUTION_REFERENCE_H
#define HEDDLE_EXECUTION_REFERENCE_H

#include "mlir/IR/BuiltinOps.h"

namespace heddle {

struct ReferenceOptions {
  /// Accumulates reductions of narrower floats in f64.
  bool widen = true;
  /// Runs each parallel loop from its last iteration to its first.
  bool reverse = false;
  /// Unless 0, runs each parallel loop in an order that this number picks.
  uint64_t shuffle = 0;
};

/// An op in a parallel loop of `program` that only has a meaning once the loop
/// is mapped, such as a shuffle; null if there is none.
mlir::Operation *findOpWithoutOrder(mlir::ModuleOp program);

/// Prepares an unmapped program to run with its loops in order. None of this
/// goes through the mapper.
mlir::LogicalResult makeReference(mlir::ModuleOp program,
                                  ReferenceOptions options);

} // namespace heddle

#endif // HEDDLE_EXECUTION_REFERENCE_H
