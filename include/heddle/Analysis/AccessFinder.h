#ifndef HEDDLE_ANALYSIS_ACCESSFINDER_H
#define HEDDLE_ANALYSIS_ACCESSFINDER_H

#include "heddle/Analysis/Effects.h"
#include "heddle/Analysis/IndexModel.h"

#include <vector>

namespace heddle {

/// Appends to `accesses` all that `op` may touch when it runs at the place
/// that `model` describes, through views, choices of buffer and calls.
void findAccesses(mlir::Operation *op, IndexModel &model,
                  EffectAnalysis &effects, std::vector<Access> &accesses);

} // namespace heddle

#endif // HEDDLE_ANALYSIS_ACCESSFINDER_H
