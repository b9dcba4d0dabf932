// Any op of a tile program as scalar code for one of its points.

#ifndef HEDDLE_TILE_POINTS_H
#define HEDDLE_TILE_POINTS_H

#include "Schedule/Emit/KernelBuilder.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace heddle {

/// The independent iterations of an op for which `isTileOp` holds, or the one
/// of any other.
struct Points {
  Points(KernelBuilder &builder, mlir::Operation *op);
  void build(llvm::ArrayRef<Index> point) const;

  KernelBuilder &builder;
  mlir::Operation *op;
  llvm::SmallVector<Index> sizes;
  /// The dimension that moves the least through memory.
  unsigned densest = 0;
};

llvm::SmallVector<Index> getLoopSizes(KernelBuilder &builder,
                                      mlir::linalg::LinalgOp op);
unsigned findDensestLoop(mlir::linalg::LinalgOp op);
/// The element of `operand` at `point` of the loops of `op`.
llvm::SmallVector<Index> locate(KernelBuilder &builder,
                                mlir::linalg::LinalgOp op,
                                mlir::OpOperand &operand,
                                llvm::ArrayRef<Index> point);
/// Builds `values` of the body of `op`, and loads only what they need.
Values evaluate(KernelBuilder &builder, mlir::linalg::LinalgOp op,
                llvm::ArrayRef<Index> point, mlir::ValueRange values);

} // namespace heddle

#endif // HEDDLE_TILE_POINTS_H
