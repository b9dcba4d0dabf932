#ifndef HEDDLE_LIB_PARTITION_CONSUMER_H
#define HEDDLE_LIB_PARTITION_CONSUMER_H

#include "Elements.h"
#include "llvm/ADT/DenseSet.h"

namespace heddle {

/// An op on tensors that stores its result, and computes on the fly those of
/// its producers that do not. It is a `linalg.generic`, or made of pieces.
struct Consumer {
  explicit Consumer(mlir::Operation *op);

  /// What it reads. Tensors that it reads in place are left out.
  llvm::SmallVector<Source> getSources() const;
  /// Replaces the op by a `linalg.generic` that looks through `absorbed`.
  mlir::linalg::GenericOp
  rebuild(const llvm::DenseSet<mlir::Operation *> &absorbed) const;

  mlir::Operation *op;
  /// The sizes of the op's loops, without those of one iteration.
  llvm::SmallVector<int64_t> ranges;
  /// Each of the op's loops, in terms of those.
  Indices loops;
};

/// Marks the product that `op` yields, if any, as used more than once.
void markRounded(mlir::linalg::GenericOp op);

} // namespace heddle

#endif // HEDDLE_LIB_PARTITION_CONSUMER_H
