#ifndef HEDDLE_LIB_TRANSFORM_PLANNING_H
#define HEDDLE_LIB_TRANSFORM_PLANNING_H

#include "heddle/Transform/Kernels.h"

namespace heddle {

/// Does what `planKernels` does with `generateLaunch`, on the context's
/// threads.
mlir::FailureOr<KernelPlans> planInParallel(mlir::Operation *root,
                                            const MappingOptions &options);

} // namespace heddle

#endif // HEDDLE_LIB_TRANSFORM_PLANNING_H
