#include "IR/Contract.h"
#include "Planning.h"
#include "heddle/Analysis/AccessFinder.h"
#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace heddle;
using Kind = Step::Kind;

namespace {
/// Divides a kernel into scopes and steps, from the outside in.
class StepBuilder {
public:
  explicit StepBuilder(Planning &state, Operation *anchor)
      : state(state), plan(state.plan),
        model(anchor, state.uniformity, state.perThread) {}

  LogicalResult buildKernel();

private:
  bool isControl(Operation *op, const Effects &effects, bool guards);
  FailureOr<Kind> classify(Operation *op, bool guards);
  LogicalResult checkKnown(Operation *op, DenseSet<Region *> &seen);
  LogicalResult buildLoop(Step &step);
  LogicalResult buildControl(Step &step, bool perThread);
  void addBroadcast(Step &leader, Step &receive);
  LogicalResult complete(Step &step, bool perThread);
  LogicalResult build(Sequence &sequence, ArrayRef<Operation *> ops);
  LogicalResult build(Sequence &sequence, Block &block);

  Planning &state;
  KernelPlan &plan;
  IndexModel model;
  Scope *scope = nullptr;
  bool repeats = false;
};
} // namespace

static bool yieldsBuffer(Operation *op) {
  return llvm::any_of(op->getResultTypes(), llvm::IsaPred<BaseMemRefType>);
}

static bool isEachThread(const Scope &scope) {
  return scope.loop && scope.loop->op->hasAttr(kEachThreadAttrName);
}

/// Whether the group must go through `op`'s regions together.
bool StepBuilder::isControl(Operation *op, const Effects &effects,
                            bool guards) {
  if (isEachThread(*scope) ||
      !op->hasTrait<OpTrait::HasRecursiveMemoryEffects>() ||
      isa<scf::ForallOp, scf::ParallelOp, gpu::WarpExecuteOnLane0Op>(op))
    return false;
  if (guards && effects.writes && (effects.collective || yieldsBuffer(op)))
    return true;
  if (effects.blockWide && !state.uniformity.diverges(op) &&
      plan.options.levels != Levels::Blocks)
    return true;
  return op
      ->walk([&](Operation *nested) {
        return plan.loops.lookup(nested) || isOnceRegion(nested)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

/// Whether each thread runs the body of `scope` once, as if written for it.
static bool isOneEach(const Scope &scope) {
  if (!scope.loop)
    return true;
  const Assignment &assignment = scope.assignment;
  return (scope.loop->mapping.level == Level::Block ||
          (assignment.active.empty() && !assignment.mask &&
           llvm::all_of(
               assignment.deals,
               [](const Deal &deal) { return deal.fit == Fit::Exact; }))) &&
         isOneEach(*scope.parent);
}

/// Refuses an op, in `op` or in what it calls, that mapping knows nothing of.
LogicalResult StepBuilder::checkKnown(Operation *op, DenseSet<Region *> &seen) {
  WalkResult result = op->walk([&](Operation *nested) -> WalkResult {
    if (isOpaque(nested))
      return emitError(nested->getLoc())
             << "mapping does not know which threads must run '"
             << nested->getName()
             << "'; put it in a thread loop with one iteration for each "
                "thread or in code for each thread, or map with `unguarded`";
    if (Region *callee = state.effects.getCallee(nested);
        callee && seen.insert(callee).second)
      for (Operation &inner : callee->getOps())
        if (failed(checkKnown(&inner, seen)))
          return failure();
    return success();
  });
  return failure(result.wasInterrupted());
}

FailureOr<Kind> StepBuilder::classify(Operation *op, bool guards) {
  if (plan.loops.lookup(op))
    return Kind::Loop;
  if (isa<ReduceOp>(op))
    return Kind::Reduce;
  Effects effects = state.effects.get(op);
  if (effects.collective && !effects.blockWide && scope->getGroup().confined &&
      getContract(op).team != Team::Own)
    return emitError(op->getLoc())
           << "this op needs all lanes of a warp, but the loop around it must "
              "run on one thread, as its barriers cannot be reached; make the "
              "control flow around it the same for the whole block";
  if (isControl(op, effects, guards))
    return Kind::Control;
  bool holdsLoop = op->walk([&](scf::ForallOp nested) {
                       return plan.loops.lookup(nested)
                                  ? WalkResult::interrupt()
                                  : WalkResult::advance();
                     }).wasInterrupted();
  if (holdsLoop)
    return emitError(op->getLoc())
           << "a mapped loop cannot be inside '" << op->getName()
           << "'; use scf.for, scf.if or scf.while around it";
  if (!guards || !effects.writes)
    return Kind::Everyone;
  if (!effects.collective)
    return Kind::Leader;
  if (state.effects.getCallee(op) || scope->getGroup().spansBlocks() ||
      scope->getGroup().size > plan.shape.warpSize)
    return emitError(op->getLoc())
           << "this op needs all lanes but has effects that must happen once; "
              "put it directly in a warp loop, or map with `unguarded`";
  return Kind::Everyone;
}

LogicalResult StepBuilder::buildLoop(Step &step) {
  const MappedLoop &loop = *plan.loops.lookup(step.ops.front());
  if (state.uniformity.diverges(loop.op))
    return emitError(loop.op.getLoc())
           << "the bounds of this loop differ between the threads that share "
              "it; compute them from values that all of them agree on";
  std::optional<Assignment> assignment = assignWorkers(
      loop, scope->getGroup(), plan.shape, state.confined.contains(&loop));
  if (!assignment)
    return failure();
  Scope &inner = plan.scopes.emplace_back();
  inner.loop = &loop;
  inner.parent = scope;
  inner.assignment = std::move(*assignment);
  inner.repeats = repeats || inner.assignment.strides();
  step.inner = &inner;
  if (isEachThread(inner) && !isOneEach(inner))
    return emitError(loop.op.getLoc())
           << "these tiles were spread over " << loop.trips.front()
           << " threads, and the block has " << volume(plan.shape.block)
           << "; give the distribution the same block_dims as the mapping";

  IndexModel::Frame frame(model);
  model.enter(loop, inner.assignment);
  Group &group = inner.assignment.inner;
  if (plan.options.levels == Levels::Blocks && group.size > 1) {
    inner.marksOnce = true;
    model.assume(selectFirst(group.threads));
    group.threads.clear();
    group.size = 1;
  }
  llvm::SaveAndRestore within(scope, &inner);
  llvm::SaveAndRestore again(repeats, inner.repeats);
  return build(inner.body, *loop.op.getBody());
}

LogicalResult StepBuilder::buildControl(Step &step, bool perThread) {
  Operation *op = step.ops.front();
  bool once = isOnceRegion(op);
  if (!once && state.uniformity.diverges(op))
    return emitError(op->getLoc())
           << "threads may take different paths through this op, but all must "
              "reach the mapped loop or collective op in it; make its "
              "condition or bounds the same for all threads";
  llvm::SaveAndRestore again(repeats, repeats || isa<LoopLikeOpInterface>(op));
  for (Region &region : op->getRegions()) {
    if (region.empty())
      continue;
    if (!region.hasOneBlock())
      return emitError(op->getLoc())
             << "only structured control flow can hold a mapped loop; lift the "
                "branches in this op to scf";
    IndexModel::Frame frame(model);
    model.enter(region.front(), /*learn=*/!once);
    Sequence &sequence = step.regions.emplace_back();
    sequence.perThread = perThread && !once;
    if (failed(build(sequence, region.front())))
      return failure();
  }
  return success();
}

/// Records the accesses to the slots through which values are broadcast.
void StepBuilder::addBroadcast(Step &leader, Step &receive) {
  for (Step *step : {&receive, &leader}) {
    IndexModel::Frame frame(model);
    if (step == &leader)
      model.assume(scope->getGroup().selectLeader());
    for (Value value : leader.broadcasts) {
      Access &access = step->accesses.emplace_back();
      access.op = value.getDefiningOp();
      access.buffer = {
          Buffer::Kind::Distinct, value.getAsOpaquePointer(), value, {}};
      access.writes = step == &leader;
      model.describe(access, {});
    }
  }
}

LogicalResult StepBuilder::complete(Step &step, bool perThread) {
  if (step.kind == Kind::Loop)
    return buildLoop(step);
  if (step.kind == Kind::Control)
    return buildControl(step, perThread);
  if (step.kind == Kind::Combine)
    return success();
  IndexModel::Frame frame(model);
  if (step.kind == Kind::Leader)
    model.assume(scope->getGroup().selectLeader());
  for (Operation *op : step.ops) {
    findAccesses(op, model, state.effects, step.accesses);
    step.blockWide |= state.effects.get(op).blockWide;
    if (!isBarrier(op))
      continue;
    Value lanes = getLaneMask(op);
    step.orders = !lanes                             ? Reach::Group
                  : getConstantIntValue(lanes) == -1 ? Reach::Warp
                                                     : Reach::Thread;
  }
  for (const Access &access : step.accesses)
    state.usesKernelMemory |=
        access.buffer.value && isKernelMemory(access.buffer.value.getType());
  return success();
}

/// Gives the leader the ops that only it needs, which spares the others their
/// loads and the barriers that those would take.
static void moveInputsToLeader(llvm::MapVector<Operation *, Kind> &kinds,
                               EffectAnalysis &effects) {
  for (auto &[op, kind] : llvm::reverse(kinds)) {
    if (kind != Kind::Everyone || op->use_empty() || yieldsBuffer(op) ||
        op->hasTrait<OpTrait::ConstantLike>() || effects.get(op).collective)
      continue;
    Block *block = op->getBlock();
    if (llvm::all_of(op->getUsers(), [&](Operation *user) {
          return kinds.lookup(block->findAncestorOpInBlock(*user)) ==
                 Kind::Leader;
        }))
      kind = Kind::Leader;
  }
}

/// Groups `kinds` into steps. Pure ops slip ahead of the leader's ops, so that
/// those share one guard.
static std::vector<Step>
formSteps(const llvm::MapVector<Operation *, Kind> &kinds,
          EffectAnalysis &effects) {
  std::vector<Step> steps;
  llvm::SetVector<Operation *> open;
  auto add = [&](Kind kind) -> Step & {
    steps.emplace_back().kind = kind;
    return steps.back();
  };
  auto close = [&] {
    if (open.empty())
      return;
    Step &leader = add(Kind::Leader);
    llvm::append_range(leader.ops, open.takeVector());
    for (Operation *op : leader.ops)
      for (Value result : op->getResults())
        if (llvm::any_of(result.getUsers(), [&](Operation *user) {
              return kinds.lookup(op->getBlock()->findAncestorOpInBlock(
                         *user)) != Kind::Leader;
            }))
          leader.broadcasts.push_back(result);
    if (auto values = leader.broadcasts; !values.empty())
      add(Kind::Receive).broadcasts = values;
  };
  for (auto [op, kind] : kinds) {
    if (kind == Kind::Leader) {
      open.insert(op);
      // Only at the top level is such a result a symbol for affine ops.
      if (op->getParentOp()->hasTrait<OpTrait::AffineScope>() && !isPure(op) &&
          llvm::any_of(op->getResultTypes(), llvm::IsaPred<IndexType>))
        close();
      continue;
    }
    Effects all = kind == Kind::Everyone ? effects.get(op) : Effects{true};
    if (all.reads || all.collective || !(isPure(op) || isAllocation(op)) ||
        op->getNumRegions() != 0 ||
        llvm::any_of(op->getOperands(), [&](Value operand) {
          return open.contains(operand.getDefiningOp());
        }))
      close();
    // A step that writes or orders stays alone, so that barriers fit around it.
    bool joins = kind == Kind::Everyone && !all.writes && !all.collective &&
                 !steps.empty() && steps.back().kind == Kind::Everyone;
    if (joins) {
      Effects last = effects.get(steps.back().ops.back());
      joins = !last.writes && !last.collective;
    }
    (joins ? steps.back() : add(kind)).ops.push_back(op);
    if (kind == Kind::Reduce)
      add(Kind::Combine).ops.push_back(op);
  }
  close();
  return steps;
}

LogicalResult StepBuilder::build(Sequence &sequence,
                                 ArrayRef<Operation *> ops) {
  bool guards = !sequence.perThread && !plan.options.unguarded &&
                !scope->getGroup().isSingleThread();
  // A step that maps only blocks leaves that choice to a later one.
  bool choosesThreads = !plan.options.unguarded &&
                        plan.options.levels != Levels::Blocks &&
                        (guards || !isOneEach(*scope));
  llvm::MapVector<Operation *, Kind> kinds;
  for (Operation *op : ops) {
    std::optional<Kind> kind = classify(op, guards);
    if (!kind)
      return failure();
    DenseSet<Region *> seen;
    if (choosesThreads && *kind != Kind::Loop && *kind != Kind::Control &&
        failed(checkKnown(op, seen)))
      return failure();
    kinds[op] = *kind;
  }
  if (guards)
    moveInputsToLeader(kinds, state.effects);
  sequence.depth = model.getDepth();
  sequence.steps = formSteps(kinds, state.effects);
  for (auto [index, step] : llvm::enumerate(sequence.steps)) {
    if (step.kind == Kind::Receive)
      addBroadcast(sequence.steps[index - 1], step);
    else if (failed(complete(step, sequence.perThread)))
      return failure();
  }
  return success();
}

LogicalResult StepBuilder::build(Sequence &sequence, Block &block) {
  sequence.block = &block;
  return build(sequence, llvm::to_vector(llvm::make_pointer_range(
                             block.without_terminator())));
}

LogicalResult StepBuilder::buildKernel() {
  scope = &plan.scopes.emplace_back();
  scope->assignment.inner = Group::getLaunch(plan.shape, plan.getContext());
  scope->body.perThread = state.perThread;
  if (plan.wrapped)
    return build(scope->body, plan.getOps());
  model.enter(*plan.block, /*learn=*/false);
  return build(scope->body, *plan.block);
}

LogicalResult heddle::buildScopes(Planning &state) {
  KernelPlan &plan = state.plan;
  plan.scopes.clear();
  Operation *anchor = plan.wrapped ? plan.wrapped : plan.block->getParentOp();
  return StepBuilder(state, anchor).buildKernel();
}
