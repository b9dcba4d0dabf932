#ifndef HEDDLE_EXECUTION_ARRAY_H
#define HEDDLE_EXECUTION_ARRAY_H

#include "mlir/IR/BuiltinTypes.h"
#include "llvm/Support/Error.h"

#include <vector>

namespace heddle {

/// Dense data in row-major order on the host. A scalar has no dimensions.
struct Array {
  mlir::Type element;
  llvm::SmallVector<int64_t> shape;
  std::vector<char> bytes;

  /// An array of zeros, or an error if it would not fit in memory.
  static llvm::Expected<Array> create(mlir::Type element,
                                      llvm::ArrayRef<int64_t> shape);

  int64_t size() const { return llvm::product_of(shape); }
  bool isFloat() const { return mlir::isa<mlir::FloatType>(element); }

  /// The same bytes; for complex numbers, as floats in a last dimension of 2.
  Array toParts() &&;

  /// For arrays of integers.
  int64_t getInt(int64_t index) const;
  void setInt(int64_t index, int64_t value);
  /// For any array but a complex one.
  double getDouble(int64_t index) const;
  /// For arrays of floats; rounds to nearest.
  void setDouble(int64_t index, double value);

  /// The element, with enough digits to tell it from its neighbours.
  std::string format(int64_t index) const;
};

/// Such as "4x8xf32".
std::string formatType(mlir::Type element, llvm::ArrayRef<int64_t> shape);

/// The indices of the element with the row-major number `index`.
llvm::SmallVector<int64_t> getIndices(int64_t index,
                                      llvm::ArrayRef<int64_t> shape);

/// Such as "[2, 5]".
std::string formatIndices(llvm::ArrayRef<int64_t> indices);

/// Calls `visit` with each element's row-major number and its offset under
/// `strides`.
void forEachOffset(llvm::ArrayRef<int64_t> shape,
                   llvm::ArrayRef<int64_t> strides,
                   llvm::function_ref<void(int64_t, int64_t)> visit);

} // namespace heddle

#endif // HEDDLE_EXECUTION_ARRAY_H
