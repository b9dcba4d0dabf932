// Where each element of a tensor comes from, for the ops that a consumer can
// look through.

#ifndef HEDDLE_LIB_PARTITION_ELEMENTS_H
#define HEDDLE_LIB_PARTITION_ELEMENTS_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace heddle {

/// The indices of an element, in terms of some op's loops.
using Indices = llvm::SmallVector<mlir::AffineExpr, 4>;

/// An element of `tensor`, which is meant only where all tests hold.
struct Source {
  /// `index` is a multiple of `step`, from 0 to `last`.
  struct Test {
    mlir::AffineExpr index;
    int64_t last, step;
  };

  mlir::Value tensor;
  Indices at;
  llvm::SmallVector<Test, 0> tests = {};
};

enum class Derivation : uint8_t {
  Opaque,
  /// A reshape or a slice, which has one source.
  View,
  /// A padding, a concatenation or an insertion: the element is that of the
  /// first source whose tests hold. A source may be a scalar.
  Pieces,
  /// An elementwise `linalg.generic`, with a source for each operand.
  Computed
};

Derivation getDerivation(mlir::Operation *op);

/// Whether `tensor` is a view of a buffer that may change after it is made.
bool standsForBuffer(mlir::Value tensor);

/// Whether `op` sets each element of `output` exactly once.
bool coversOutput(mlir::linalg::LinalgOp op, mlir::OpOperand &output);

/// The values of an elementwise op's loops at its element `at`.
Indices findLoops(mlir::linalg::GenericOp op,
                  llvm::ArrayRef<mlir::AffineExpr> at);

/// The sources of the operands of `op` where its loops are `loops`.
llvm::SmallVector<Source> findOperands(mlir::linalg::GenericOp op,
                                       llvm::ArrayRef<mlir::AffineExpr> loops);

/// The sources of the element `at` of `op`, which is not opaque. `ranges` are
/// the sizes of the loops that the indices are in terms of.
llvm::SmallVector<Source> findSources(mlir::Operation *op,
                                      llvm::ArrayRef<mlir::AffineExpr> at,
                                      llvm::ArrayRef<int64_t> ranges);

} // namespace heddle

#endif // HEDDLE_LIB_PARTITION_ELEMENTS_H
