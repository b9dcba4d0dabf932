#include "Planning.h"
#include "heddle/Mapping/Mapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace heddle;

Planner::Result Planner::planLaunch(gpu::LaunchOp launch) {
  if (!launch.getBody().hasOneBlock())
    return emitError(launch.getLoc())
           << "only a launch with structured control flow can be mapped; lift "
              "its branches to scf first";
  auto plan = std::make_unique<KernelPlan>();
  plan->launch = launch;
  plan->loc = launch.getLoc();
  plan->block = &launch.getBody().front();
  return complete(std::move(plan));
}

Planner::Result Planner::planNewLaunch(scf::ForallOp loop) {
  auto plan = std::make_unique<KernelPlan>();
  plan->wrapped = loop;
  plan->loc = loop.getLoc();
  return complete(std::move(plan));
}

Planner::Result Planner::planBlock(Block &body) {
  auto plan = std::make_unique<KernelPlan>();
  plan->block = &body;
  plan->loc = body.getParentOp()->getLoc();
  if ((options.levels != Levels::Threads && options.gridDims.empty()) ||
      (options.levels != Levels::Blocks && options.blockDims.empty()))
    return emitError(plan->getLoc())
           << "only the sizes of a gpu.launch can be inferred; give the grid "
              "and block sizes of this kernel";
  return complete(std::move(plan));
}

/// Gives up the grid for one block, or refuses if the user chose the grid.
static LogicalResult keepToOneBlock(Planning &state, const Sync &hazard) {
  KernelPlan &plan = state.plan;
  Location loc = plan.loops.getRoots().empty()
                     ? plan.getLoc()
                     : plan.loops.getRoots().front()->op.getLoc();
  bool isGiven =
      !plan.options.gridDims.empty() ||
      (plan.launch &&
       getStaticSizes(plan.launch.getGridSizeOperandValues()) != Dim3{1, 1, 1});
  if (isGiven) {
    InFlightDiagnostic error =
        emitError(loc)
        << "code in this launch depends on what other blocks do, and nothing "
           "orders blocks; drop grid_dims to run it on one block, or move that "
           "code to a launch of its own";
    error.attachNote(Location(hazard.earlier)) << "the earlier access";
    error.attachNote(Location(hazard.later)) << "the later access";
    return failure();
  }
  plan.remarks.emplace_back(
      loc, "this loop runs on one block, since code in its launch depends on "
           "what other blocks would do; move that code to a launch of its own");
  state.singleBlock = true;
  return success();
}

/// Confines each scope in which one block would have to wait for another.
static LogicalResult separateBlocks(Planning &state) {
  for (Scope &scope : state.plan.scopes) {
    if (!scope.getGroup().spansBlocks())
      continue;
    Sync hazard = findGridHazard(state, scope);
    if (!hazard)
      continue;
    if (!scope.loop)
      return keepToOneBlock(state, hazard);
    state.confined.insert(scope.loop);
    state.plan.remarks.emplace_back(
        scope.loop->op.getLoc(),
        "the block loops inside this one run on one block, since the code "
        "around them depends on them and nothing orders blocks");
  }
  return success();
}

/// The loop without whose iterations the launch does nothing, if it can have
/// none and the host can tell.
static const MappedLoop *findGate(const KernelPlan &plan) {
  if (!plan.setsGrid || !plan.options.gridDims.empty() ||
      plan.loops.getRoots().size() != 1 ||
      (plan.launch && plan.launch.getAsyncToken()))
    return nullptr;
  const MappedLoop *loop = plan.loops.getRoots().front();
  for (Operation *op : plan.getOps())
    if (op != loop->op && !isMemoryEffectFree(op))
      return nullptr;
  if (llvm::is_contained(loop->trips, 0))
    return loop;
  auto isInside = [&](Value bound) {
    return plan.launch && !matchPattern(bound, m_Constant()) &&
           plan.launch.getBody().isAncestor(bound.getParentRegion());
  };
  bool canTell = ShapedType::isDynamicShape(loop->trips) &&
                 llvm::none_of(loop->op.getOperands(), isInside);
  return canTell ? loop : nullptr;
}

Planner::Result Planner::complete(std::unique_ptr<KernelPlan> plan) {
  plan->options = options;
  FailureOr<LoopTree> loops = LoopTree::build(plan->getOps(), options.levels);
  if (failed(loops))
    return failure();
  plan->loops = std::move(*loops);
  Planning state{*plan, solver};
  if (failed(chooseBlock(state)) || failed(chooseGrid(state)) ||
      failed(checkKernel(state)))
    return failure();

  // Each fallback changes who runs what, so the plan is made again.
  auto countFallbacks = [&] { return plan->remarks.size(); };
  while (true) {
    size_t fallbacks = countFallbacks();
    if (failed(chooseGrid(state)) || failed(buildScopes(state)) ||
        failed(findStorage(state)) || failed(separateBlocks(state)))
      return failure();
    if (countFallbacks() != fallbacks)
      continue;
    if (failed(layOutWorkgroup(state)))
      return failure();
    placeBarriers(state);
    if (failed(ensureConvergence(state)))
      return failure();
    if (countFallbacks() == fallbacks)
      break;
  }
  plan->gate = findGate(*plan);
  return plan;
}
