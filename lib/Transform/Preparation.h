#ifndef HEDDLE_LIB_TRANSFORM_PREPARATION_H
#define HEDDLE_LIB_TRANSFORM_PREPARATION_H

#include "heddle/Target/Target.h"
#include "mlir/IR/BuiltinOps.h"

namespace heddle {

struct Numerics {
  bool reassociates = true, allowsTf32 = false;
};

bool hasTensors(mlir::Operation *program);

/// Tensors are values, so the buffers that stand for them must not overlap.
void markTensorArguments(mlir::ModuleOp program);

/// Rewrites ops such as `linalg.softmax` as the linalg ops that they stand for.
void decomposeAggregates(mlir::ModuleOp program);

/// Inlines the calls in kernels that mapping would otherwise refuse.
void inlineIntoKernels(mlir::ModuleOp program);

/// The stage `prepare`.
mlir::LogicalResult prepare(mlir::ModuleOp program, Numerics numerics = {});

/// Notes on each op what later stages may do to it.
void markNumerics(mlir::ModuleOp program, Numerics numerics);

/// Applies a user's schedule, bufferizes, and maps what is left in launches.
mlir::LogicalResult applySchedule(mlir::ModuleOp program,
                                  mlir::ModuleOp schedule,
                                  const Target &target);

/// Lets value bounds see through `arith.minsi`, remainders and masks.
void registerBounds(mlir::DialectRegistry &registry);

/// `bufferize` with no simplification.
mlir::LogicalResult bufferizePlainly(mlir::ModuleOp program);

} // namespace heddle

#endif // HEDDLE_LIB_TRANSFORM_PREPARATION_H
