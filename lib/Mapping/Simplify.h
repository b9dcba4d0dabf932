// MLIR's rewrites, each under the conditions that make it right.

#ifndef HEDDLE_LIB_MAPPING_SIMPLIFY_H
#define HEDDLE_LIB_MAPPING_SIMPLIFY_H

#include "mlir/IR/Operation.h"

namespace heddle {

/// The name of the location of a copy that may read what nothing has written.
constexpr llvm::StringLiteral kCopyLocName = "copy";

/// Rewrites the ops that MLIR would fold or bufferize wrongly into forms that
/// it gets right. Running it again changes nothing.
void guardUpstream(mlir::Operation *root);

/// The part of that which folding needs.
void guardFolds(mlir::Operation *root);

/// Has `init`, a tensor that an op writes to, be a copy of itself.
void copyFirst(mlir::OpOperand &init);

/// MLIR's canonicalizer, with its patterns guarded.
void canonicalize(mlir::Operation *root);

} // namespace heddle

#endif // HEDDLE_LIB_MAPPING_SIMPLIFY_H
