#ifndef HEDDLE_LIB_SCHEDULE_COMBINER_H
#define HEDDLE_LIB_SCHEDULE_COMBINER_H

#include "KernelBuilder.h"

namespace heddle {

/// An operation that may be reassociated, and so shared among threads.
struct Combiner {
  mlir::vector::CombiningKind kind = mlir::vector::CombiningKind::ADD;
  /// Of the type to accumulate in, which is f32 for narrower floats.
  mlir::TypedAttr neutral;

  /// The combiner that `op` is, if any.
  static std::optional<Combiner> match(mlir::Operation *op);

  mlir::Type getType() const { return neutral.getType(); }
  /// A vector unless `lanes` is 1.
  mlir::Value getNeutral(KernelBuilder &builder, int64_t lanes = 1) const;
  /// Widens `term` as needed.
  mlir::Value combine(KernelBuilder &builder, mlir::Value total,
                      mlir::Value term) const;
  /// Adds `start`, unless that is null, and rounds to elements of `type`.
  mlir::Value finish(KernelBuilder &builder, mlir::Value total,
                     mlir::Value start, mlir::Type type) const;
};

/// Has each of `threads` threads compute one partial result for each combiner,
/// and returns the totals.
Values reduceAcrossThreads(KernelBuilder &builder, int64_t threads,
                           llvm::ArrayRef<Combiner> combiners,
                           llvm::function_ref<Values(Index)> body);

} // namespace heddle

#endif // HEDDLE_LIB_SCHEDULE_COMBINER_H
