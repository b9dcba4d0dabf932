#ifndef HEDDLE_LIB_MAPPING_COVERAGE_H
#define HEDDLE_LIB_MAPPING_COVERAGE_H

#include "mlir/IR/Operation.h"

namespace heddle {

/// Whether it is proved that, each time `read` runs, `writes` have just written
/// every element that it reads. Each is the use of a buffer by an op.
bool isCovered(mlir::OpOperand &read, llvm::ArrayRef<mlir::OpOperand *> writes);

} // namespace heddle

#endif // HEDDLE_LIB_MAPPING_COVERAGE_H
