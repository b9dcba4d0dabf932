#ifndef HEDDLE_MAPPING_INLINING_H
#define HEDDLE_MAPPING_INLINING_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace heddle {

/// Inlines the calls in `root` that `isWanted` accepts, then those that this
/// brings in, and erases private callees that are left unused. Unlike MLIR's
/// pass, it also inlines into launches and kernels. Calls of functions that are
/// recursive or have several blocks stay.
void inlineCalls(
    mlir::Operation *root,
    llvm::function_ref<bool(mlir::func::CallOp, mlir::func::FuncOp)> isWanted);

} // namespace heddle

#endif // HEDDLE_MAPPING_INLINING_H
