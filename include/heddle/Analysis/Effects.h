#ifndef HEDDLE_ANALYSIS_EFFECTS_H
#define HEDDLE_ANALYSIS_EFFECTS_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/Operation.h"
#include "mlir/IR/SymbolTable.h"

namespace heddle {

/// What an op does, with everything in it and everything it calls. Making and
/// freeing buffers is no effect here, since mapping replaces both.
struct Effects {
  bool reads = false;
  /// Also set for effects that are unknown.
  bool writes = false;
  /// Needs all lanes of a warp, or all threads of a block.
  bool collective = false;
  /// Needs all threads of a block.
  bool blockWide = false;
  /// Gives values that differ between threads.
  bool varies = false;

  Effects &operator|=(const Effects &other);
};

/// Whether `op` makes a buffer.
bool isAllocation(mlir::Operation *op);

/// Whether `op` is a barrier of any scope.
bool isBarrier(mlir::Operation *op);

/// Whether `op` tells threads apart other than by `gpu.thread_id`.
bool readsLane(mlir::Operation *op);

bool hasOneThread(mlir::gpu::LaunchOp launch);

/// The value of `op`, if it reads a lane's or a warp's id or the number of
/// warps in a launch of one thread, outside its mapped loops. A kernel with
/// shuffles or the like is written for whole warps, so there it has none.
std::optional<int64_t> getSerialLaneValue(mlir::Operation *op);

/// Answers questions about effects, looking at each function once.
class EffectAnalysis {
public:
  Effects get(mlir::Operation *op);

  /// The body of the function that `op` calls, or null.
  mlir::Region *getCallee(mlir::Operation *op);

private:
  mlir::SymbolTableCollection symbols;
  llvm::DenseMap<mlir::Region *, Effects> callees;
};

} // namespace heddle

#endif // HEDDLE_ANALYSIS_EFFECTS_H
