// Which accesses of a parallel loop can take several adjacent points at once.

#ifndef HEDDLE_TILE_RUNS_H
#define HEDDLE_TILE_RUNS_H

#include "Schedule/Emit/Lanes.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace heddle {

/// For an index from outside the kernel, what it is a multiple of. For such a
/// buffer, the elements to which its rows are aligned.
using Facts = llvm::MapVector<mlir::Value, int64_t>;

/// `length` adjacent points along `dim`, from a multiple of `length`.
struct Run {
  unsigned dim = 0;
  int64_t length = 1;
};

class RunAnalysis {
public:
  /// `isKnown` says whether a fact holds of a value from outside `kernel`.
  RunAnalysis(mlir::scf::ParallelOp loop, Run run, mlir::Operation *kernel,
              const Target &target,
              std::function<bool(mlir::Value, int64_t)> isKnown)
      : loop(loop), run(run), kernel(kernel), target(target),
        isKnown(std::move(isKnown)) {}

  /// Whether `value` is the same at all points of a run.
  bool isStill(mlir::Value value) { return getMotion(value) == Motion::Still; }
  /// Whether `op` is a load or a store that one aligned access can do for a
  /// run.
  bool isVector(mlir::Operation *op);
  /// Whether no run crosses the loop's end.
  bool isWhole() {
    return isMultiple(loop.getUpperBound()[run.dim], run.length);
  }

private:
  /// A ramp goes up by one from a multiple of the run's length.
  enum class Motion : uint8_t { Still, Ramp, Other };

  Motion getMotion(mlir::Value value);
  Motion findMotion(mlir::Operation *op);
  bool isMultiple(mlir::OpFoldResult number, int64_t factor);
  bool isMultiple(mlir::AffineExpr number, mlir::AffineMap map,
                  mlir::ValueRange operands, int64_t factor);
  bool findMultiple(mlir::Value value, int64_t factor);
  bool isAligned(mlir::Value buffer);

  mlir::scf::ParallelOp loop;
  Run run;
  mlir::Operation *kernel;
  const Target &target;
  std::function<bool(mlir::Value, int64_t)> isKnown;
  llvm::DenseMap<mlir::Value, Motion> motions;
  llvm::DenseMap<std::pair<mlir::Value, int64_t>, bool> multiples;
};

/// The buffer of a `memref.load` or `memref.store`, or null.
mlir::Value getAccessed(mlir::Operation *op);
/// Whether `value` is defined in `op`.
bool isDefinedIn(mlir::Value value, mlir::Operation *op);

} // namespace heddle

#endif // HEDDLE_TILE_RUNS_H
