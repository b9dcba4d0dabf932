#ifndef HEDDLE_LIB_PARTITION_OUTLINER_H
#define HEDDLE_LIB_PARTITION_OUTLINER_H

#include "heddle/Target/Target.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace heddle {

/// Makes kernel functions, whose arguments keep what the host knows of their
/// buffers: which are distinct, and which are aligned.
class Outliner {
public:
  explicit Outliner(const Target &target) : target(target) {}

  /// Replaces `ops`, which are in order and of which only the last has results,
  /// by a call. The allocations of `temporaries` go with them.
  void outline(llvm::ArrayRef<mlir::Operation *> ops, mlir::Location loc,
               llvm::ArrayRef<mlir::Value> temporaries = {});

private:
  int64_t align(mlir::Value buffer);
  void describeArguments(mlir::func::FuncOp kernel, mlir::ValueRange operands);

  const Target &target;
  mlir::SymbolTableCollection symbols;
  int64_t count = 0;
};

} // namespace heddle

#endif // HEDDLE_LIB_PARTITION_OUTLINER_H
