#ifndef HEDDLE_TRANSFORM_PASSES_H
#define HEDDLE_TRANSFORM_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace heddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "heddle/Transform/Passes.h.inc"

/// Does the work of `--heddle-adopt-schedule` on `root`; `target` may be empty.
void adoptSchedule(mlir::Operation *root, llvm::StringRef target = "");

} // namespace heddle

#endif // HEDDLE_TRANSFORM_PASSES_H
