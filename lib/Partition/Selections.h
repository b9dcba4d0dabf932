#ifndef HEDDLE_LIB_PARTITION_SELECTIONS_H
#define HEDDLE_LIB_PARTITION_SELECTIONS_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/PatternMatch.h"

namespace heddle {

/// If `op`, on tensors, keeps the best of its terms by compare and select, as
/// an argmax does, replaces it by reductions that may be reassociated. Returns
/// the ops that it made.
llvm::SmallVector<mlir::linalg::GenericOp>
splitSelection(mlir::RewriterBase &rewriter, mlir::linalg::GenericOp op);

} // namespace heddle

#endif // HEDDLE_LIB_PARTITION_SELECTIONS_H
