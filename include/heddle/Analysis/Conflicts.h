#ifndef HEDDLE_ANALYSIS_CONFLICTS_H
#define HEDDLE_ANALYSIS_CONFLICTS_H

#include "heddle/Analysis/Access.h"
#include "heddle/Target/Target.h"

#include <map>

namespace heddle {

/// How far apart two threads are, and so what it takes to order them.
enum class Reach : uint8_t {
  Thread, ///< They are the same thread.
  Warp,   ///< They are in one warp of the hardware.
  Group,  ///< They are in one block.
  Grid
};

/// How an earlier and a later access are related.
struct Encounter {
  Dim3 grid = {1, 1, 1};
  Dim3 block = {1, 1, 1};
  /// The hardware's, or 0 if `Reach::Warp` is of no use.
  int64_t warpSize = 0;
  bool acrossBlocks = false;
  /// Variables defined at up to this depth have the same value in both.
  int sharedDepth = 0;
  /// The same for the ids of workers.
  int sharedWorkerDepth = 0;
  /// The induction variable of a loop that advances between the two, if any.
  mlir::Value advancing;
  /// Whether that loop advances by exactly one iteration.
  bool adjacent = false;
};

/// Decides whether different threads can touch the same bytes. Answers are
/// remembered, so one solver should serve many kernels of a context.
class ConflictSolver {
public:
  /// The furthest apart that two threads can be when one does `earlier` and the
  /// other `later`, to the same byte, and the order matters. What cannot be
  /// decided within a fixed number of steps is taken to be possible.
  Reach solve(const Access &earlier, const Access &later,
              const Encounter &encounter);

private:
  Reach solveAligned(const Access &earlier, const Access &later,
                     const Encounter &encounter);

  std::map<llvm::SmallVector<int64_t, 24>, Reach> answers;
};

} // namespace heddle

#endif // HEDDLE_ANALYSIS_CONFLICTS_H
