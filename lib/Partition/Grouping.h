#ifndef HEDDLE_LIB_PARTITION_GROUPING_H
#define HEDDLE_LIB_PARTITION_GROUPING_H

#include "Fusion.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace heddle {

/// Whether the iterations that `op` calls parallel may touch one another's
/// elements, as far as can be seen.
bool conflictsWithItself(mlir::linalg::LinalgOp op);

/// The op that gives the next value of `output` from the last and a term that
/// follows from no output. Only in a scan does anything else use either value.
mlir::Operation *findCombiner(mlir::linalg::LinalgOp op,
                              mlir::OpOperand &output);

/// Whether a `Fusion` can express `op`.
bool isFusable(mlir::linalg::LinalgOp op);

/// Consecutive linalg ops on buffers that can run as one kernel. Each covers
/// the space of the first one given, or just its parallel dimensions.
class OpGroup {
public:
  explicit OpGroup(mlir::linalg::LinalgOp anchor);

  /// Adds `op`, which lies just before or after the group. If that is not
  /// sound, returns false and leaves the group unfit for use.
  bool add(mlir::linalg::LinalgOp op, bool isBefore);
  /// Fills in `fusion`, which is empty.
  void fuse(Fusion &fusion) const;

  llvm::SmallVector<mlir::Operation *> getOps() const;
  /// Where the user would look for the kernel.
  mlir::Location getLoc() const;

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
  bool staysWithinPoints(const Member &writer, const Member &other) const;

  llvm::SmallVector<Member> members;
  llvm::SmallVector<Fusion::Extent> extents;
  Dims parallelDims, reductionDims;
};

/// Whether nothing but `ops` can see what they leave in `buffer`.
bool isOnlyUsedBy(mlir::Value buffer, llvm::ArrayRef<mlir::Operation *> ops);

/// Divides consecutive ops, for which `isFusable` holds, into kernels.
std::vector<OpGroup> findGroups(llvm::ArrayRef<mlir::Operation *> ops);

} // namespace heddle

#endif // HEDDLE_LIB_PARTITION_GROUPING_H
