#ifndef HEDDLE_LIB_PARTITION_COMBINER_H
#define HEDDLE_LIB_PARTITION_COMBINER_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace heddle {

/// Marks an op that must keep its place in a reduction.
constexpr llvm::StringLiteral kOrderedAttrName = "heddle.ordered";

/// An operation that may be reassociated, and so shared among threads.
struct Combiner {
  mlir::vector::CombiningKind kind = mlir::vector::CombiningKind::ADD;
  /// Of the type to accumulate in, which is f32 for narrower floats.
  mlir::TypedAttr neutral;

  /// The combiner that `op` is, if any.
  static std::optional<Combiner> match(mlir::Operation *op);
  /// Those of all reductions of `loop`, if each is one.
  static std::optional<std::vector<Combiner>>
  matchAll(mlir::scf::ParallelOp loop);

  mlir::Type getType() const { return neutral.getType(); }
  /// A vector unless `lanes` is 1.
  mlir::Value getNeutral(mlir::ImplicitLocOpBuilder &builder,
                         int64_t lanes = 1) const;
  /// Widens `term` as needed.
  mlir::Value combine(mlir::ImplicitLocOpBuilder &builder, mlir::Value total,
                      mlir::Value term) const;
  /// Adds `start`, unless that is null, and rounds to elements of `type`.
  mlir::Value finish(mlir::ImplicitLocOpBuilder &builder, mlir::Value total,
                     mlir::Value start, mlir::Type type) const;
};

} // namespace heddle

#endif // HEDDLE_LIB_PARTITION_COMBINER_H
