#ifndef HEDDLE_CODEGEN_SIGNATURE_H
#define HEDDLE_CODEGEN_SIGNATURE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinTypes.h"

namespace heddle {

/// An argument or result of the entry function.
///
/// It is passed in 8-byte slots. A scalar takes one. A buffer takes a pointer
/// to its first element, its sizes, its strides and, for a result, the
/// allocation that the caller must free.
struct Parameter {
  mlir::Type element;
  /// Null for a scalar.
  mlir::MemRefType buffer;
  unsigned slot = 0;
  /// What the program may do to an argument's elements.
  bool isRead = false, isWritten = false;
  /// Whether it is a tensor whose first elements never matter.
  bool isOverwritten = false;

  unsigned getSizeSlot(unsigned dim) const { return slot + 1 + dim; }
  unsigned getStrideSlot(unsigned dim) const {
    return getSizeSlot(buffer.getRank() + dim);
  }
  unsigned getAllocationSlot() const { return getStrideSlot(buffer.getRank()); }
};

struct Signature {
  llvm::SmallVector<Parameter> arguments, results;
  unsigned numSlots = 0;

  /// Reads the signature of a bufferized function, or reports a type that
  /// cannot be passed.
  static mlir::FailureOr<Signature> get(mlir::func::FuncOp entry);
};

/// Whether scalars and arrays of `type` can be passed to a program.
bool isPassableElement(mlir::Type type);

} // namespace heddle

#endif // HEDDLE_CODEGEN_SIGNATURE_H
