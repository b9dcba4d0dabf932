// Which sizes of buffers are equal, and the host's tests of that.

#ifndef HEDDLE_LIB_PARTITION_SIZES_H
#define HEDDLE_LIB_PARTITION_SIZES_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "llvm/ADT/EquivalenceClasses.h"

namespace heddle {

/// Where a size comes from: null and a constant, a buffer and a dimension, or a
/// value and -1.
using SizeKey = std::pair<mlir::Value, int64_t>;

SizeKey getSizeKey(mlir::Value buffer, unsigned dim);

/// Asserts, before each op of one block in turn, that its operands' dynamic
/// sizes fit together. A kernel would otherwise run past the smaller buffer.
class SizeAsserter {
public:
  void guard(mlir::linalg::LinalgOp op);

private:
  llvm::EquivalenceClasses<SizeKey> equal;
};

} // namespace heddle

#endif // HEDDLE_LIB_PARTITION_SIZES_H
