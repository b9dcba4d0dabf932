#ifndef HEDDLE_ANALYSIS_UNIFORMITY_H
#define HEDDLE_ANALYSIS_UNIFORMITY_H

#include "mlir/IR/Operation.h"
#include "llvm/ADT/DenseSet.h"

namespace heddle {

/// Tracks which values may differ between the threads of a group, and which
/// ops may lead those threads along different paths.
class Uniformity {
public:
  /// Marks `value`, and all that follows from it.
  void markVarying(mlir::Value value);

  bool varies(mlir::Value value) const { return varying.contains(value); }

  /// Whether threads may disagree on which of `op`'s regions run how often.
  bool diverges(mlir::Operation *op) const { return divergent.contains(op); }

private:
  void follow(mlir::OpOperand &use, llvm::SmallVectorImpl<mlir::Value> &next);

  llvm::DenseSet<mlir::Value> varying;
  llvm::DenseSet<mlir::Operation *> divergent;
};

/// Whether `op` gives one result to all of the group that runs it, whatever its
/// operands.
bool agreesAcrossGroup(mlir::Operation *op);

} // namespace heddle

#endif // HEDDLE_ANALYSIS_UNIFORMITY_H
