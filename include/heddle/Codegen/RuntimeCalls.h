// Builds calls from generated code to C functions, and what they take.

#ifndef HEDDLE_CODEGEN_RUNTIMECALLS_H
#define HEDDLE_CODEGEN_RUNTIMECALLS_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"

namespace heddle {

/// Calls the C function `name`, passing each `index` as an `int64_t`. Returns
/// null if `result` is.
mlir::Value callRuntime(mlir::ImplicitLocOpBuilder &builder,
                        llvm::StringRef name, mlir::Type result,
                        mlir::ValueRange arguments);

mlir::Value buildInt(mlir::ImplicitLocOpBuilder &builder, int64_t value,
                     unsigned width = 64);

/// A pointer to a copy of `text` that ends in a zero.
mlir::Value buildString(mlir::ImplicitLocOpBuilder &builder,
                        llvm::StringRef text);

/// A memref taken apart. All but the pointer are `i64`.
struct BufferParts {
  mlir::MemRefType type;
  mlir::Value base, offset;
  llvm::SmallVector<mlir::Value> sizes, strides;

  static BufferParts split(mlir::ImplicitLocOpBuilder &builder,
                           mlir::Value buffer);
  /// The memref again. Parts that `type` fixes may be null.
  mlir::Value join(mlir::ImplicitLocOpBuilder &builder) const;

  /// The address of the element at `indices`, or of the first one.
  mlir::Value getAddress(mlir::ImplicitLocOpBuilder &builder,
                         mlir::ValueRange indices = {}) const;
  /// The bytes from the first element to the end of the last; negative if a
  /// size or stride is.
  mlir::Value getSpan(mlir::ImplicitLocOpBuilder &builder) const;
};

} // namespace heddle

#endif // HEDDLE_CODEGEN_RUNTIMECALLS_H
