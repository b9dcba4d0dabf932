#ifndef HEDDLE_LIB_TRANSFORM_PREPARATION_H
#define HEDDLE_LIB_TRANSFORM_PREPARATION_H

#include "mlir/IR/BuiltinOps.h"

namespace heddle {

bool hasTensors(mlir::Operation *program);

/// Tensors are values, so the buffers that stand for them must not overlap.
void markTensorArguments(mlir::ModuleOp program);

/// Rewrites ops such as `linalg.softmax` as the linalg ops that they stand for.
void decomposeAggregates(mlir::ModuleOp program);

/// Lets value bounds see through `arith.minsi`, remainders and masks.
void registerBounds(mlir::DialectRegistry &registry);

} // namespace heddle

#endif // HEDDLE_LIB_TRANSFORM_PREPARATION_H
