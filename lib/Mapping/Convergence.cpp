#include "Analysis/Induction.h"
#include "Planning.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace heddle;

bool heddle::isSafeWhenIdle(Operation *op) {
  // Others call pure what is undefined for some operands.
  if (!llvm::is_contained({"affine", "arith", "gpu", "heddle", "index", "math",
                           "memref", "ub", "vector"},
                          op->getName().getDialectNamespace()) ||
      isa<memref::AssumeAlignmentOp, memref::DistinctObjectsOp, math::IPowIOp>(
          op))
    return false;
  // These count as pure even where they divide by a value.
  if (APInt divisor;
      isa<arith::RemUIOp, arith::RemSIOp, arith::FloorDivSIOp>(op))
    return matchPattern(op->getOperand(1), m_ConstantInt(&divisor)) &&
           divisor.isStrictlyPositive();
  if (auto split = dyn_cast<affine::AffineDelinearizeIndexOp>(op))
    return split.getDynamicBasis().empty();
  if (auto map = op->getAttrOfType<AffineMapAttr>("map"))
    for (AffineExpr result : map.getValue().getResults())
      if (result
              .walk([](AffineExpr part) {
                auto binary = dyn_cast<AffineBinaryOpExpr>(part);
                bool divides = binary && part.getKind() > AffineExprKind::Mul &&
                               !isa<AffineConstantExpr>(binary.getRHS());
                return divides ? WalkResult::interrupt()
                               : WalkResult::advance();
              })
              .wasInterrupted())
        return false;
  return op->getNumRegions() == 0 && isPure(op);
}

/// Whether some threads of a block may have no iteration while others have.
static bool mayIdle(const Scope &scope) {
  if (!scope.loop || scope.loop->mapping.level == Level::Block)
    return false;
  auto isRagged = [](const Deal &deal) {
    return deal.fit != Fit::Exact && (deal.trips == 0 || !deal.dividesEvenly());
  };
  const Assignment &assignment = scope.assignment;
  return !assignment.active.empty() || assignment.mask ||
         llvm::any_of(assignment.deals, isRagged) || mayIdle(*scope.parent);
}

namespace {
/// Finds the loops that the whole block must go through in step.
struct Convergence {
  Planning &state;
  KernelPlan &plan = state.plan;
  /// The outermost loop that splits the block, if any.
  Operation *split = nullptr;
  /// Whether the whole block can be brought to the current point.
  bool reachable = true;
  DenseMap<Value, bool> uniform = DenseMap<Value, bool>();

  bool isUniform(Value value);
  bool isUniform(ValueRange values) {
    return llvm::all_of(values, [&](Value value) { return isUniform(value); });
  }
  bool hasUniformPath(Operation *op);
  bool require(const Sync &sync, const Scope &scope);
  FailureOr<bool> visit(Sequence &sequence, Scope &scope);
  FailureOr<bool> visit(Scope &scope);
};
} // namespace

/// Whether every thread of the block, idle or not, computes the same `value`.
bool Convergence::isUniform(Value value) {
  if (!split || !split->isAncestor(value.getParentBlock()->getParentOp()))
    return !state.uniformity.varies(value);
  if (auto found = uniform.find(value); found != uniform.end())
    return found->second;
  Operation *op = value.getDefiningOp();
  bool result = false;
  if (op)
    result = isSafeWhenIdle(op) && !state.uniformity.varies(value) &&
             isUniform(op->getOperands());
  else if (scf::ForOp loop = findCountedLoop(value))
    result = hasUniformPath(loop);
  return uniform[value] = result;
}

bool Convergence::hasUniformPath(Operation *op) {
  if (!split)
    return true;
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return isUniform(
        op->getOperands().take_front(loop.getNumControlOperands()));
  return !isa<scf::WhileOp>(op) && isUniform(op->getOperands());
}

/// Whether `sync` needs the whole block.
bool Convergence::require(const Sync &sync, const Scope &scope) {
  if (!plan.isBlockBarrier(sync.reach, scope.getGroup()))
    return false;
  if (!reachable && state.confined.insert(scope.loop).second)
    plan.remarks.emplace_back(
        scope.loop->op.getLoc(),
        "the loops inside this one run on the first thread of its group: they "
        "need a barrier, the group has none of its own, and control flow "
        "differs across the block; make each group a whole warp, or the bounds "
        "and conditions the same for all groups");
  return true;
}

FailureOr<bool> Convergence::visit(Sequence &sequence, Scope &scope) {
  bool any = require(sequence.atEnd, scope);
  for (Step &step : sequence.steps) {
    if (step.blockWide && !reachable)
      return emitError(step.ops.front()->getLoc())
             << "the whole block must reach this op, but control flow in the "
                "loops around it differs between threads; move it out of them";
    if (step.blockWide && step.kind == Step::Kind::Everyone &&
        !step.accesses.empty() && split && mayIdle(scope))
      return emitError(step.ops.front()->getLoc())
             << "the whole block must reach a barrier in this op, but threads "
                "with no iteration must not do the rest of it; inline the "
                "call, or move the barrier out";
    if (step.inner) {
      std::optional<bool> inside = visit(*step.inner);
      if (!inside)
        return failure();
      step.blockWide = *inside;
    }
    for (Sequence &region : step.regions) {
      llvm::SaveAndRestore within(
          reachable, reachable && hasUniformPath(step.ops.front()));
      std::optional<bool> inside = visit(region, scope);
      if (!inside)
        return failure();
      step.blockWide |= *inside;
    }
    any |= require(step.before, scope);
    any |= require(step.after, scope);
    any |= step.blockWide;
  }
  return any;
}

FailureOr<bool> Convergence::visit(Scope &scope) {
  bool splits = scope.getGroup().size != volume(plan.shape.block);
  llvm::SaveAndRestore within(
      reachable, reachable && (!scope.loop || hasUniformPath(scope.loop->op)));
  llvm::SaveAndRestore outermost(
      split, splits && !split ? scope.loop->op.getOperation() : split);
  std::optional<bool> needsBlock = visit(scope.body, scope);
  if (!needsBlock)
    return failure();
  scope.lockstep = splits && *needsBlock;
  return *needsBlock;
}

LogicalResult heddle::ensureConvergence(Planning &state) {
  if (state.plan.options.levels == Levels::Blocks)
    return success();
  return success(
      succeeded(Convergence{state}.visit(state.plan.scopes.front())));
}
