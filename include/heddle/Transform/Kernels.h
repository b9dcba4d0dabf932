#ifndef HEDDLE_TRANSFORM_KERNELS_H
#define HEDDLE_TRANSFORM_KERNELS_H

#include "heddle/Mapping/Mapping.h"

namespace heddle {

using KernelPlans = std::vector<std::unique_ptr<KernelPlan>>;

/// Whether `launch` holds anything that mapping has yet to rewrite.
bool needsMapping(mlir::gpu::LaunchOp launch);

/// Plans the kernels that `roots` name. Without `generateLaunch` each root must
/// be a launch; with it, a root stands for the launches and loops in it.
mlir::FailureOr<KernelPlans>
planKernels(llvm::ArrayRef<mlir::Operation *> roots,
            const MappingOptions &options, bool generateLaunch);

} // namespace heddle

#endif // HEDDLE_TRANSFORM_KERNELS_H
