// The stages of planning, in the order in which they run.

#ifndef HEDDLE_LIB_MAPPING_PLANNING_H
#define HEDDLE_LIB_MAPPING_PLANNING_H

#include "heddle/Analysis/Effects.h"
#include "heddle/Analysis/Uniformity.h"
#include "heddle/Mapping/Plan.h"

namespace heddle {

/// What the stages share besides the plan.
struct Planning {
  KernelPlan &plan;
  ConflictSolver &solver;
  EffectAnalysis effects = {};
  Uniformity uniformity = {};
  /// Whether the kernel's top level was written for several threads.
  bool perThread = false;
  /// Loops whose bodies get a single worker.
  llvm::DenseSet<const MappedLoop *> confined = {};
  /// Whether the whole kernel gets a single block.
  bool singleBlock = false;
  /// Whether the code names workgroup or private memory itself.
  bool usesKernelMemory = false;
};

/// Whether `op` holds a former block loop's body; see `kOnceAttrName`.
bool isOnceRegion(mlir::Operation *op);

/// Whether `op` is harmless on any operands, so that idle threads may run it.
bool isSafeWhenIdle(mlir::Operation *op);

/// Sets the plan's block size and bases, given or inferred, within the limits.
mlir::LogicalResult chooseBlock(Planning &state);

/// Sets the plan's grid in the same way.
mlir::LogicalResult chooseGrid(Planning &state);

/// Refuses code whose meaning mapping would change, and finds what varies.
mlir::LogicalResult checkKernel(Planning &state);

/// Assigns each loop's workers and divides the code into steps.
mlir::LogicalResult buildScopes(Planning &state);

/// Decides which memory each buffer and broadcast value lives in.
mlir::LogicalResult findStorage(Planning &state);

/// Splits among their threads the shared buffers that need no sharing, and has
/// reductions over them use shuffles. Part of `findStorage`.
void moveToRegisters(Planning &state);

/// Pads and places the workgroup buffers, and checks that they fit.
mlir::LogicalResult layOutWorkgroup(Planning &state);

/// A dependence between blocks, which no barrier can order, in `scope`.
Sync findGridHazard(Planning &state, Scope &scope);

/// Covers all hazards within blocks.
void placeBarriers(Planning &state);

/// Makes every barrier reachable by all of its threads, or else adds to
/// `state.confined`, after which planning starts again.
mlir::LogicalResult ensureConvergence(Planning &state);

} // namespace heddle

#endif // HEDDLE_LIB_MAPPING_PLANNING_H
