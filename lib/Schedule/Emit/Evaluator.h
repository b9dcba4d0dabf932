#ifndef HEDDLE_LIB_SCHEDULE_EMIT_EVALUATOR_H
#define HEDDLE_LIB_SCHEDULE_EMIT_EVALUATOR_H

#include "Kernel.h"
#include "Lanes.h"

namespace heddle {

/// Builds the values of a kernel, on demand, for one point and its lanes.
class Evaluator {
public:
  /// Builds in the builder's current block.
  Evaluator(KernelBuilder &builder, const Kernel &kernel);
  /// Starts at the point of `outer`, and leaves to it what it can build.
  static Evaluator inside(Evaluator &outer);

  /// Moves to the point numbered `number` among those of `dims`. With more than
  /// one lane, these are the next points along the last of `dims`.
  void bind(llvm::ArrayRef<unsigned> dims, Index number, int64_t lanes = 1);
  /// Moves to `indices` along `dims`.
  void place(llvm::ArrayRef<unsigned> dims, llvm::ArrayRef<Index> indices);
  Index getIndex(unsigned dim) const { return point[dim]; }
  int64_t getLanes() const { return lanes; }

  void define(mlir::Value value, const Lanes &result) { known[value] = result; }
  Lanes get(mlir::Value value);
  /// The values built here.
  const llvm::DenseMap<mlir::Value, Lanes> &getKnown() const { return known; }

  /// Makes the stores that lie within rows, or else the others.
  void storeAll(bool withinRow);
  /// The value of the reduction `result`, given what its terms add up to.
  mlir::Value complete(mlir::Value result, mlir::Value total);
  void finish(mlir::Value result, mlir::Value total) {
    define(result, Lanes::packed(complete(result, total), lanes));
  }

  /// Asked first for each value, unless empty.
  std::function<std::optional<Lanes>(mlir::Value)> recall;

  KernelBuilder &builder;
  const Kernel &kernel;

private:
  llvm::SmallVector<Index> locate(const Ref &ref, int64_t lane);
  Lanes load(const Ref &ref);
  Lanes compute(mlir::Value value);

  mlir::Block *block;
  Evaluator *outer = nullptr;
  DimSet bound = 0;
  llvm::SmallVector<Index> point;
  unsigned laneDim = 0;
  int64_t lanes = 1;
  llvm::DenseMap<mlir::Value, Lanes> known;
};

/// The lanes to take along the last of `dims` to access `refs`, or 1. Adds what
/// that assumes; a single dimension may have a tail only with `allowsTail`.
int64_t planLanes(const Kernel &kernel, llvm::ArrayRef<Ref> refs,
                  llvm::ArrayRef<unsigned> dims, bool allowsTail,
                  Assumptions &assumptions, int64_t most);

} // namespace heddle

#endif // HEDDLE_LIB_SCHEDULE_EMIT_EVALUATOR_H
