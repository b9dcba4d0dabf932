#ifndef HEDDLE_LIB_SCHEDULE_GROUPING_H
#define HEDDLE_LIB_SCHEDULE_GROUPING_H

#include "Fusion.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace heddle {

/// Whether the iterations that `op` calls parallel may touch one another's
/// elements, as far as can be seen.
bool conflictsWithItself(mlir::linalg::LinalgOp op);

/// Whether a `Fusion` can express `op`.
bool isFusable(mlir::linalg::LinalgOp op);

/// Consecutive linalg ops on buffers that can run as one kernel. Each covers
/// the space of the first one given, or just its parallel dimensions.
class OpGroup {
public:
  explicit OpGroup(mlir::linalg::LinalgOp anchor);

  /// The group with `op`, which lies just before or after it, if that is sound.
  std::optional<OpGroup> with(mlir::linalg::LinalgOp op) const;
  std::unique_ptr<Fusion> fuse() const;

private:
  struct Member {
    mutable mlir::linalg::LinalgOp op;
    /// For each of its loops, a dimension of the space, or 0.
    llvm::SmallVector<mlir::AffineExpr> loops;
  };

  Ref getRef(const Member &member, mlir::OpOperand &operand) const;
  void matchByBuffers(Member &member) const;
  bool matchBySizes(Member &member) const;
  bool fits(const Member &member) const;
  bool staysWithinPoints() const;
  bool isTemporary(mlir::Value buffer) const;

  llvm::SmallVector<Member> members;
  llvm::SmallVector<Fusion::Extent> extents;
  Dims parallelDims, reductionDims;
};

} // namespace heddle

#endif // HEDDLE_LIB_SCHEDULE_GROUPING_H
