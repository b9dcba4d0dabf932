#ifndef HEDDLE_LIB_MAPPING_BUFFERUSES_H
#define HEDDLE_LIB_MAPPING_BUFFERUSES_H

#include "mlir/IR/PatternMatch.h"
#include "llvm/ADT/SetVector.h"

namespace heddle {

/// The uses of `buffer` and of every memref that may be a view of it.
llvm::SetVector<mlir::OpOperand *> findUses(mlir::Value buffer);

/// Whether the users of `buffer` would accept another layout or memory space.
/// Those that address whole vectors accept only the latter.
bool canRetype(mlir::Value buffer, bool changesLayout);

/// Replaces `buffer`, for which `canRetype` holds, and updates its views'
/// types.
void replaceAndRetype(mlir::RewriterBase &rewriter, mlir::Value buffer,
                      mlir::Value replacement);

/// The indices at which `use` loads from or stores to its buffer, if it does.
std::optional<mlir::MutableOperandRange> getIndices(mlir::OpOperand &use);

/// Whether `op` stores a buffer itself in memory.
bool storesBuffer(mlir::Operation *op);

} // namespace heddle

#endif // HEDDLE_LIB_MAPPING_BUFFERUSES_H
