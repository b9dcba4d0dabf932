// `wgmma`, in its two forms: the op of `nvvm`, and inline assembly where the
// left operand is in registers, which that op cannot say.

#ifndef HEDDLE_LIB_IR_WARPGROUP_H
#define HEDDLE_LIB_IR_WARPGROUP_H

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace heddle {

struct WarpgroupProduct {
  static constexpr int64_t kRows = 64, kDepthBytes = 32;

  struct Factor {
    mlir::NVVM::WGMMATypes type;
    /// A descriptor of shared memory or, on the left, four words.
    llvm::SmallVector<mlir::Value, 4> values;
    /// Whether it is dense across the sum, and not along it.
    bool isTransposed = false;
  };

  /// Nothing also for one that negates, saturates or sums in 16 bits.
  static std::optional<WarpgroupProduct> match(mlir::Operation *op);
  /// Returns the new sums.
  mlir::Value build(mlir::ImplicitLocOpBuilder &builder) const;

  /// A struct, with a field for every two columns. Null for matched assembly,
  /// whose first operands they are.
  mlir::Value sums;
  Factor left, right;
  bool accumulates = true;
};

/// `values` again, but no use of them can move above this point, and nothing
/// that computes them below it. The registers of a `wgmma` need that.
llvm::SmallVector<mlir::Value> pin(mlir::ImplicitLocOpBuilder &builder,
                                   mlir::ValueRange values);
bool isPin(mlir::Operation *op);

/// A struct of `fields`, and the inverse.
mlir::Value buildStruct(mlir::ImplicitLocOpBuilder &builder,
                        mlir::ValueRange fields);
llvm::SmallVector<mlir::Value> getFields(mlir::ImplicitLocOpBuilder &builder,
                                         mlir::Value whole);

} // namespace heddle

#endif // HEDDLE_LIB_IR_WARPGROUP_H
