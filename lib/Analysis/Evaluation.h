#ifndef HEDDLE_LIB_ANALYSIS_EVALUATION_H
#define HEDDLE_LIB_ANALYSIS_EVALUATION_H

#include "mlir/IR/Value.h"
#include <optional>

namespace heddle {

/// The integer that `result` is when its op has these `operands`, if the op is
/// plain arithmetic and can say. Truth is -1.
std::optional<int64_t> evaluate(mlir::OpResult result,
                                llvm::ArrayRef<int64_t> operands);

} // namespace heddle

#endif // HEDDLE_LIB_ANALYSIS_EVALUATION_H
