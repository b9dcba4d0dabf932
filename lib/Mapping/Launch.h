#ifndef HEDDLE_LIB_MAPPING_LAUNCH_H
#define HEDDLE_LIB_MAPPING_LAUNCH_H

#include "heddle/Mapping/Plan.h"
#include "mlir/IR/PatternMatch.h"

namespace heddle {

/// Makes or resizes the plan's launch. The ids and sizes that its code already
/// reads keep the values that they had.
mlir::gpu::LaunchOp prepareLaunch(mlir::RewriterBase &rewriter,
                                  const KernelPlan &plan);

} // namespace heddle

#endif // HEDDLE_LIB_MAPPING_LAUNCH_H
