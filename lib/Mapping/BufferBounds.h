#ifndef HEDDLE_LIB_MAPPING_BUFFERBOUNDS_H
#define HEDDLE_LIB_MAPPING_BUFFERBOUNDS_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Value.h"

namespace heddle {

/// The type of `buffer` with each dynamic size at its upper bound. Reports a
/// buffer that has none.
mlir::FailureOr<mlir::MemRefType> boundType(mlir::Value buffer);

} // namespace heddle

#endif // HEDDLE_LIB_MAPPING_BUFFERBOUNDS_H
