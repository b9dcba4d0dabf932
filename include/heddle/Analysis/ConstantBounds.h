#ifndef HEDDLE_ANALYSIS_CONSTANTBOUNDS_H
#define HEDDLE_ANALYSIS_CONSTANTBOUNDS_H

#include "mlir/Analysis/Presburger/IntegerRelation.h"
#include "mlir/IR/AffineMap.h"
#include "mlir/IR/OpDefinition.h"

namespace heddle {

/// The least or the greatest value of `map`'s one result, by MLIR's value
/// bounds, less the steps at which those are wrong.
std::optional<int64_t>
findConstantBound(mlir::presburger::BoundType side, mlir::AffineMap map,
                  llvm::ArrayRef<mlir::OpFoldResult> operands);

} // namespace heddle

#endif // HEDDLE_ANALYSIS_CONSTANTBOUNDS_H
