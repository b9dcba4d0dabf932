// Whether a buffer that is made outside an op carries data from one run of the
// op to the next.

#ifndef HEDDLE_LIB_MAPPING_SCRATCH_H
#define HEDDLE_LIB_MAPPING_SCRATCH_H

#include "mlir/IR/Operation.h"

namespace heddle {

/// Whether sequential code may run `op` again while `buffer` lives.
bool repeatsWithin(mlir::Operation *op, mlir::Value buffer);

/// An op in `holder` that reads `buffer` with no write to it before, or null.
mlir::Operation *findEarlyRead(mlir::Operation *holder, mlir::Value buffer);

} // namespace heddle

#endif // HEDDLE_LIB_MAPPING_SCRATCH_H
