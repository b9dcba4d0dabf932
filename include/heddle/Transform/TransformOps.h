#ifndef HEDDLE_TRANSFORM_TRANSFORMOPS_H
#define HEDDLE_TRANSFORM_TRANSFORMOPS_H

#include "mlir/Dialect/Transform/IR/TransformDialect.h"
#include "mlir/Dialect/Transform/Interfaces/TransformInterfaces.h"

#define GET_OP_CLASSES
#include "heddle/Transform/TransformOps.h.inc"

namespace heddle {

/// Adds Heddle's dialect and its transform ops to `registry`.
void registerHeddle(mlir::DialectRegistry &registry);

} // namespace heddle

#endif // HEDDLE_TRANSFORM_TRANSFORMOPS_H
