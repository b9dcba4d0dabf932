#ifndef HEDDLE_LIB_MAPPING_IDS_H
#define HEDDLE_LIB_MAPPING_IDS_H

#include "heddle/Mapping/Mapping.h"

namespace heddle {

/// Builds expressions of a kernel's ids; each id is made once, at the start.
class Ids {
public:
  Ids(mlir::RewriterBase &rewriter, mlir::Block &entry,
      const KernelHooks &hooks)
      : rewriter(rewriter), entry(entry), hooks(hooks) {}

  mlir::OpFoldResult get(mlir::Location loc, mlir::AffineExpr expr);
  mlir::Value getValue(mlir::Location loc, mlir::AffineExpr expr);

  /// The conjunction of `bounds`, or null if there are none.
  mlir::Value test(mlir::Location loc, llvm::ArrayRef<IdBound> bounds);

private:
  mlir::Value getInput(mlir::Location loc, unsigned position);

  mlir::RewriterBase &rewriter;
  mlir::Block &entry;
  const KernelHooks &hooks;
  std::array<mlir::Value, kNumIdDims + kNumIdSymbols> inputs;
};

/// `a && b`, where null stands for true.
mlir::Value conjoin(mlir::OpBuilder &builder, mlir::Location loc, mlir::Value a,
                    mlir::Value b);

/// The trip count of dimension `dim` of `loop`, which is never negative.
mlir::OpFoldResult buildTrips(mlir::OpBuilder &builder, const MappedLoop &loop,
                              unsigned dim);

/// The product of the trip counts at `dims`.
mlir::OpFoldResult buildTrips(mlir::OpBuilder &builder, const MappedLoop &loop,
                              llvm::ArrayRef<unsigned> dims);

/// `expr` of the symbols `operands`, folded where possible.
mlir::OpFoldResult buildAffine(mlir::OpBuilder &builder, mlir::Location loc,
                               mlir::AffineExpr expr,
                               llvm::ArrayRef<mlir::OpFoldResult> operands);

} // namespace heddle

#endif // HEDDLE_LIB_MAPPING_IDS_H
