// Checks mapped kernels again, from their IR alone.

#ifndef HEDDLE_LIB_MAPPING_VERIFIER_H
#define HEDDLE_LIB_MAPPING_VERIFIER_H

#include "heddle/Target/Target.h"
#include "mlir/IR/Operation.h"

namespace heddle {

/// The name of the location of each branch and loop that mapping has made.
constexpr llvm::StringLiteral kMappingLocName = "mapping";
bool isMadeByMapping(mlir::Operation *op);

/// Proves of each launch in `root` that none of those keeps an op from part of
/// the team that must run it, and that its memory fits `target`.
mlir::LogicalResult verifyKernels(mlir::Operation *root, const Target &target);

} // namespace heddle

#endif // HEDDLE_LIB_MAPPING_VERIFIER_H
