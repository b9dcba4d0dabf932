#ifndef HEDDLE_LIB_CHECK_WIDENING_H
#define HEDDLE_LIB_CHECK_WIDENING_H

#include "mlir/IR/BuiltinOps.h"

namespace heddle {

/// Makes the linalg reductions and `scf.reduce`s of a bufferized program
/// accumulate in f64 where they add or multiply narrower floats.
void widenReductions(mlir::ModuleOp program);

} // namespace heddle

#endif // HEDDLE_LIB_CHECK_WIDENING_H
