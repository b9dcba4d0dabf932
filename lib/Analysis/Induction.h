#ifndef HEDDLE_ANALYSIS_INDUCTION_H
#define HEDDLE_ANALYSIS_INDUCTION_H

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace heddle {

/// The loop whose induction variable is `value`, or null. MLIR's own function
/// also names the owner of a carried value.
inline mlir::scf::ForOp findCountedLoop(mlir::Value value) {
  mlir::scf::ForOp loop = mlir::scf::getForInductionVarOwner(value);
  return loop && value == loop.getInductionVar() ? loop : nullptr;
}

} // namespace heddle

#endif // HEDDLE_ANALYSIS_INDUCTION_H
