#ifndef HEDDLE_LIB_ANALYSIS_FEASIBILITY_H
#define HEDDLE_LIB_ANALYSIS_FEASIBILITY_H

#include "mlir/Analysis/Presburger/IntegerRelation.h"

namespace heddle {

/// False only if `set` certainly holds no integer point. Unlike MLIR's own
/// test, this gives up, with true, after a fixed number of steps.
bool mayHoldPoint(const mlir::presburger::IntegerRelation &set);

} // namespace heddle

#endif // HEDDLE_LIB_ANALYSIS_FEASIBILITY_H
