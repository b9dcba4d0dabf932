#ifndef HEDDLE_LIB_PARTITION_INDEXING_H
#define HEDDLE_LIB_PARTITION_INDEXING_H

#include "mlir/IR/Builders.h"

namespace heddle {

/// Builds `index` of `dims`, none of which is negative. Unlike MLIR's own
/// expansion, it divides without regard to signs wherever that is right.
mlir::Value buildIndex(mlir::ImplicitLocOpBuilder &builder,
                       mlir::AffineExpr index, mlir::ValueRange dims);

} // namespace heddle

#endif // HEDDLE_LIB_PARTITION_INDEXING_H
