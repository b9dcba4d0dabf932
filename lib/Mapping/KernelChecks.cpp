#include "IR/Contract.h"
#include "Planning.h"
#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace heddle;

bool heddle::isOnceRegion(Operation *op) {
  return isa<scf::IfOp>(op) && op->getNumResults() == 0 &&
         op->hasAttr(kOnceAttrName);
}

/// Whether the code in `op` runs once, not once for each thread.
static bool runsOnce(Operation *op) {
  return isMappedLoop(op) || isOnceRegion(op);
}

/// Calls `visit` on the kernel's ops until it fails.
static LogicalResult walkKernel(const KernelPlan &plan,
                                function_ref<WalkResult(Operation *)> visit) {
  return failure(llvm::any_of(plan.getOps(), [&](Operation *op) {
    return op->walk<WalkOrder::PreOrder>(visit).wasInterrupted();
  }));
}

/// Mapping rewrites the kernel alone, so a callee must not need it.
static LogicalResult checkCallee(Planning &state, Operation *call,
                                 DenseSet<Region *> &seen) {
  Region *callee = state.effects.getCallee(call);
  if (!callee || !seen.insert(callee).second)
    return success();
  WalkResult result = callee->walk([&](Operation *op) -> WalkResult {
    StringRef problem;
    if (isMappedLoop(op) || isa<gpu::LaunchOp, gpu::LaunchFuncOp>(op))
      problem = "holds a mapped loop or a launch";
    else if (isa<memref::AllocOp>(op))
      problem = "allocates a buffer";
    else if (isa<gpu::ThreadIdOp, gpu::BlockDimOp, gpu::GlobalIdOp, LinearIdOp>(
                 op) ||
             (state.plan.setsGrid && isa<gpu::BlockIdOp, gpu::GridDimOp>(op)))
      problem = "reads the launch's ids or sizes";
    else
      return checkCallee(state, op, seen);
    InFlightDiagnostic error =
        emitError(call->getLoc())
        << "the function called here " << problem
        << ", which mapping cannot follow; inline it first";
    error.attachNote(op->getLoc()) << "in the function";
    return WalkResult::interrupt();
  });
  return failure(result.wasInterrupted());
}

/// The first op outside the mapped loops that writes memory, or null.
static Operation *findWriteBesideLoops(Planning &state,
                                       function_ref<bool(Operation *)> isLoop) {
  Operation *found = nullptr;
  (void)walkKernel(state.plan, [&](Operation *op) {
    if (isLoop(op))
      return WalkResult::skip();
    if (op->hasTrait<OpTrait::HasRecursiveMemoryEffects>() ||
        !state.effects.get(op).writes)
      return WalkResult::advance();
    found = op;
    return WalkResult::interrupt();
  });
  return found;
}

/// Code written for each thread or block fixes how many of them there are.
static LogicalResult checkResizing(Planning &state) {
  KernelPlan &plan = state.plan;
  auto refuse = [&](Operation *witness, const Twine &message) {
    InFlightDiagnostic error = emitError(plan.getLoc(), message);
    error.attachNote(witness->getLoc()) << "this op";
    return failure();
  };
  if (plan.setsGrid && plan.launch.hasClusterSize())
    return emitError(plan.getLoc())
           << "the grid of a launch with clusters cannot be changed; give the "
              "launch its final grid";
  Operation *write = findWriteBesideLoops(state, runsOnce);
  if (state.perThread && plan.setsBlock && write)
    return refuse(write, "cannot resize this launch's block: code outside its "
                         "loops has effects in each thread; keep its size as "
                         "block_dims, or give the launch one thread");

  Operation *counts = nullptr;
  if (state.perThread && plan.setsBlock)
    plan.launch.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (isa<gpu::AllReduceOp, gpu::NumSubgroupsOp>(op))
        counts = op;
      return runsOnce(op) ? WalkResult::skip() : WalkResult::advance();
    });
  if (counts)
    return refuse(counts, "cannot resize this launch's block: a value outside "
                          "its loops depends on the number of threads; keep "
                          "its size as block_dims");

  Dim3 grid = getStaticSizes(plan.launch.getGridSizeOperandValues());
  if (grid == Dim3{1, 1, 1}) {
    // Every block would run a thread loop that a later step is to map.
    if (plan.options.levels == Levels::Blocks)
      write = findWriteBesideLoops(
          state, [&](Operation *op) { return plan.loops.lookup(op); });
    if (!plan.setsGrid || !state.perThread || !write)
      return success();
    if (plan.options.gridDims.empty()) {
      state.singleBlock = true;
      plan.remarks.emplace_back(
          write->getLoc(),
          "the launch keeps one block, since more would repeat this effect");
      return success();
    }
    return refuse(write, "cannot resize this launch's grid: code outside its "
                         "loops has effects in each thread; drop grid_dims, or "
                         "give the launch one thread");
  }

  auto isOverBlocks = [&](Operation *op) {
    const MappedLoop *loop = plan.loops.lookup(op);
    return loop && (loop->mapping.level == Level::Block ||
                    loop->mapping.level == Level::Global);
  };
  if (llvm::none_of(plan.loops.getRoots(), [&](const MappedLoop *loop) {
        return isOverBlocks(loop->op);
      })) {
    if (!plan.setsGrid || plan.shape.grid == grid) {
      // Each block runs the kernel as before, so blocks are not ours to map.
      plan.options.gridDims.clear();
      plan.setsGrid = false;
      return success();
    }
  }
  Operation *witness = findWriteBesideLoops(state, isOverBlocks);
  gpu::KernelDim3 ids = plan.launch.getBlockIds();
  for (Value id : {ids.x, ids.y, ids.z})
    if (!id.use_empty())
      witness = *id.user_begin();
  plan.launch.walk([&](gpu::BlockIdOp id) { witness = id; });
  plan.launch.walk([&](gpu::GlobalIdOp id) { witness = id; });
  if (!witness)
    return success();
  return refuse(witness, "cannot map blocks in this launch: it has several "
                         "blocks and code written for each of them; give the "
                         "launch one block");
}

static void findVaryingValues(Planning &state) {
  auto markResults = [&](Operation *op) {
    for (Value result : op->getResults())
      state.uniformity.markVarying(result);
  };
  (void)walkKernel(state.plan, [&](Operation *op) {
    if (op->getNumRegions() == 0 && state.effects.get(op).varies &&
        !agreesAcrossGroup(op))
      markResults(op);
    if (state.perThread && isa<gpu::ThreadIdOp, gpu::GlobalIdOp>(op))
      markResults(op);
    return WalkResult::advance();
  });
  if (!state.perThread)
    return;
  gpu::LaunchOp launch = state.plan.launch;
  gpu::KernelDim3 ids = launch.getThreadIds();
  for (Value id : {ids.x, ids.y, ids.z})
    state.uniformity.markVarying(id);
  for (Value buffer : launch.getPrivateAttributions())
    state.uniformity.markVarying(buffer);
  (void)walkKernel(state.plan, [&](Operation *op) {
    if (runsOnce(op))
      return WalkResult::skip();
    if (isAllocation(op)
            ? !isWorkgroupMemory(op->getResult(0).getType())
            : !op->hasTrait<OpTrait::HasRecursiveMemoryEffects>() &&
                  state.effects.get(op).writes)
      markResults(op);
    return WalkResult::advance();
  });
}

/// Code that runs once cannot take its inputs from "the" thread.
static LogicalResult checkRunsOnce(Planning &state, Operation *op) {
  Operation *witness = nullptr;
  visitUsedValuesDefinedAbove(op->getRegions(), [&](OpOperand *use) {
    if (state.uniformity.varies(use->get()))
      witness = use->getOwner();
  });
  op->walk([&](Operation *nested) {
    if (isa<gpu::ThreadIdOp, gpu::GlobalIdOp>(nested))
      witness = nested;
  });
  if (!witness)
    return success();
  InFlightDiagnostic error =
      emitError(op->getLoc())
      << "this loop runs once for the whole block, so it cannot use a value "
         "that differs between threads; use its induction variables, or pass "
         "the value through workgroup memory";
  error.attachNote(witness->getLoc()) << "the value is used here";
  return failure();
}

LogicalResult heddle::checkKernel(Planning &state) {
  if (state.plan.launch && failed(checkResizing(state)))
    return failure();
  findVaryingValues(state);
  // The author's own named barriers might have the same numbers.
  state.plan.namesBarriers =
      state.plan.options.target->hasWarpgroupInstructions &&
      succeeded(walkKernel(state.plan, [](Operation *op) -> WalkResult {
        return failure(isOpaque(op) ||
                       isa<NVVM::BarrierOp, CallOpInterface>(op));
      }));
  DenseSet<Region *> seen;
  if (failed(walkKernel(state.plan, [&](Operation *op) -> WalkResult {
        return checkCallee(state, op, seen);
      })))
    return failure();
  if (!state.perThread)
    return success();
  return walkKernel(state.plan, [&](Operation *op) {
    if (!runsOnce(op))
      return WalkResult::advance();
    return failed(checkRunsOnce(state, op)) ? WalkResult::interrupt()
                                            : WalkResult::skip();
  });
}
