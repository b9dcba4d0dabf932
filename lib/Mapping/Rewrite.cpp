// The one rewrite for all levels. It moves each op, in the order of the plan's
// steps, to the insertion point, inside whatever guards the step calls for.

#include "AffineRepair.h"
#include "Distribute.h"
#include "Launch.h"
#include "Memory.h"
#include "Planning.h"
#include "Verifier.h"
#include "heddle/IR/Heddle.h"
#include "heddle/Mapping/Report.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

using namespace mlir;
using namespace heddle;

namespace {
struct Emitter {
  RewriterBase &rewriter;
  const KernelPlan &plan;
  Ids &ids;
  Memory &memory;
  /// For each value being broadcast, what its users hold meanwhile.
  IRMapping standIns = {};

  void moveHere(Operation *op) {
    rewriter.moveOpBefore(op, rewriter.getInsertionBlock(),
                          rewriter.getInsertionPoint());
  }
  void guard(Location loc, Value condition, function_ref<void()> emitBody);
  void emitSync(const Sync &sync, const Group &group);
  void emitEveryone(const Step &step, Value active);
  void emitLeader(const Step &step, const Scope &scope, Value active);
  void emitReceive(const Step &step, Value active);
  Value shuffle(ReduceOp op, Value value, int64_t lanes);
  void emitReduce(const Step &step, const Scope &scope, Value active);
  void emitCombine(const Step &step, const Scope &scope, Value active);
  void emitLoop(const Scope &scope, Value active);
  void emitControl(const Step &step, const Scope &scope, Value active);
  void emit(const Sequence &sequence, const Scope &scope, Value active);
};
} // namespace

/// What a thread that skipped an op holds in place of its result. A number is
/// zero, not poison, since idle threads may go on to branch on it.
static Value buildPlaceholder(OpBuilder &builder, Location loc, Type type) {
  if (getElementTypeOrSelf(type).isSignlessIntOrIndexOrFloat() &&
      !isa<BaseMemRefType>(type))
    return arith::ConstantOp::create(builder, loc, builder.getZeroAttr(type));
  return ub::PoisonOp::create(builder, loc, type);
}

/// Emits a body that only runs if `condition`, which may be null, holds.
void Emitter::guard(Location loc, Value condition,
                    function_ref<void()> emitBody) {
  if (!condition)
    return emitBody();
  auto draft =
      scf::IfOp::create(rewriter, loc, condition, /*withElseRegion=*/false);
  OpBuilder::InsertionGuard restore(rewriter);
  rewriter.setInsertionPoint(draft.thenYield());
  emitBody();

  auto isOutside = [&](OpOperand &use) {
    return !draft->isAncestor(use.getOwner());
  };
  SmallVector<Value> escaping;
  for (Operation &op : *draft.thenBlock())
    for (Value result : op.getResults())
      if (llvm::any_of(result.getUses(), isOutside))
        escaping.push_back(result);
  if (escaping.empty())
    return;

  rewriter.setInsertionPoint(draft);
  auto branch =
      scf::IfOp::create(rewriter, loc, ValueRange(escaping).getTypes(),
                        condition, /*withElseRegion=*/true);
  for (auto [value, result] : llvm::zip(escaping, branch.getResults()))
    rewriter.replaceUsesWithIf(value, result, isOutside);
  rewriter.eraseOp(draft.thenYield());
  rewriter.mergeBlocks(draft.thenBlock(), branch.thenBlock());
  rewriter.setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(rewriter, loc, escaping);
  rewriter.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(
      rewriter, loc, llvm::map_to_vector(escaping, [&](Value value) {
        return buildPlaceholder(rewriter, loc, value.getType());
      }));
  rewriter.eraseOp(draft);
}

void Emitter::emitSync(const Sync &sync, const Group &group) {
  if (!sync)
    return;
  Location loc = sync.later;
  if (plan.isBlockBarrier(sync.reach, group)) {
    gpu::BarrierOp::create(rewriter, loc);
    return;
  }
  int64_t warpSize = plan.options.target->warpSize;
  int64_t lanes = sync.reach == Reach::Warp ? warpSize : group.size;
  AffineExpr thread =
      plan.scopes.front().getGroup().getThreadNumber(loc.getContext()).id;
  if (lanes > warpSize) {
    // Barrier 0 is the block's.
    Value id = arith::IndexCastUIOp::create(
        rewriter, loc, rewriter.getI32Type(),
        ids.getValue(loc, thread.floorDiv(lanes) + 1));
    NVVM::BarrierOp::create(
        rewriter, loc, TypeRange(), id,
        arith::ConstantIntOp::create(rewriter, loc, lanes, 32), nullptr,
        Value());
    return;
  }
  Value mask = arith::ConstantIntOp::create(
      rewriter, loc,
      static_cast<int32_t>(llvm::maskTrailingOnes<uint32_t>(lanes)), 32);
  if (lanes != warpSize) {
    Value first =
        ids.getValue(loc, (thread % warpSize).floorDiv(lanes) * lanes);
    first = arith::IndexCastUIOp::create(rewriter, loc, mask.getType(), first);
    mask = arith::ShLIOp::create(rewriter, loc, mask, first);
  }
  NVVM::SyncWarpOp::create(rewriter, loc, mask);
}

void Emitter::emitEveryone(const Step &step, Value active) {
  // Idle threads must compute what steers them to the barriers.
  auto isForAll = [&](Operation *op) {
    return !active || step.blockWide || isAllocation(op) ||
           isa<memref::DeallocOp>(op) || isSafeWhenIdle(op);
  };
  for (ArrayRef<Operation *> rest = step.ops; !rest.empty();) {
    bool forAll = isForAll(rest.front());
    ArrayRef<Operation *> run =
        rest.take_while([&](Operation *op) { return isForAll(op) == forAll; });
    rest = rest.drop_front(run.size());
    guard(run.front()->getLoc(), forAll ? Value() : active, [&] {
      for (Operation *op : run)
        moveHere(op);
    });
  }
}

void Emitter::emitLeader(const Step &step, const Scope &scope, Value active) {
  Location loc = step.ops.front()->getLoc();
  for (Value value : step.broadcasts)
    standIns.map(
        value,
        ub::PoisonOp::create(rewriter, loc, value.getType()).getResult());
  Value isLeader = ids.test(loc, scope.getGroup().selectLeader());
  guard(loc, conjoin(rewriter, loc, active, isLeader), [&] {
    for (Operation *op : step.ops)
      moveHere(op);
    Region *inside = rewriter.getInsertionBlock()->getParent();
    for (Value value : step.broadcasts) {
      rewriter.replaceUsesWithIf(
          value, standIns.lookup(value), [&](OpOperand &use) {
            return !inside->isAncestor(use.getOwner()->getParentRegion());
          });
      memref::StoreOp::create(rewriter, value.getLoc(), value,
                              memory.getSlot(value));
    }
  });
}

void Emitter::emitReceive(const Step &step, Value active) {
  guard(step.broadcasts.front().getLoc(), active, [&] {
    for (Value value : step.broadcasts)
      rewriter.replaceOp(standIns.lookup(value).getDefiningOp(),
                         memref::LoadOp::create(rewriter, value.getLoc(),
                                                memory.getSlot(value)));
  });
}

/// Gives each run of `lanes` lanes the combination of their values.
Value Emitter::shuffle(ReduceOp op, Value value, int64_t lanes) {
  Location loc = op.getLoc();
  Type type = value.getType();
  for (int64_t distance = lanes / 2; distance > 0; distance /= 2) {
    Value other = value;
    if (type.isIndex())
      other = arith::IndexCastOp::create(rewriter, loc, rewriter.getI64Type(),
                                         other);
    other = gpu::ShuffleOp::create(rewriter, loc, other, distance,
                                   plan.options.target->warpSize,
                                   gpu::ShuffleMode::XOR)
                .getShuffleResult();
    if (type.isIndex())
      other = arith::IndexCastOp::create(rewriter, loc, type, other);
    value =
        vector::makeArithReduction(rewriter, loc, op.getKind(), value, other);
  }
  return value;
}

void Emitter::emitReduce(const Step &step, const Scope &scope, Value active) {
  if (!step.shuffles)
    return emitEveryone(step, active);
  auto op = cast<ReduceOp>(step.ops.front());
  Location loc = op.getLoc();
  int64_t warpSize = plan.options.target->warpSize;
  AffineExpr thread = scope.getGroup().getThreadNumber(op.getContext()).id;
  guard(loc, active, [&] {
    Value own = memref::LoadOp::create(rewriter, loc, op.getPartials(),
                                       ids.getValue(loc, thread));
    Value total = shuffle(op, own, warpSize);
    if (scope.getGroup().size == warpSize)
      return rewriter.replaceOp(op, total);
    guard(loc, ids.test(loc, IdBound{thread % warpSize, 1}), [&] {
      Value slots = memory.getSlot(op);
      memref::StoreOp::create(rewriter, loc, total, slots,
                              ids.getValue(loc, thread.floorDiv(warpSize)));
    });
  });
}

void Emitter::emitCombine(const Step &step, const Scope &scope, Value active) {
  if (!step.shuffles)
    return;
  auto op = cast<ReduceOp>(step.ops.front());
  Location loc = op.getLoc();
  int64_t warps = scope.getGroup().size / plan.options.target->warpSize;
  AffineExpr thread = scope.getGroup().getThreadNumber(op.getContext()).id;
  guard(loc, active, [&] {
    Value slots = memory.getSlot(op);
    Value one = memref::LoadOp::create(rewriter, loc, slots,
                                       ids.getValue(loc, thread % warps));
    rewriter.replaceOp(op, shuffle(op, one, warps));
  });
}

void Emitter::emitLoop(const Scope &scope, Value active) {
  Location loc = scope.loop->op.getLoc();
  OpBuilder::InsertionGuard restore(rewriter);
  active = distribute(rewriter, ids, scope, active);
  if (scope.marksOnce) {
    Value isFirst =
        ids.test(loc, selectFirst(plan.scopes.front().getGroup().threads));
    auto once =
        scf::IfOp::create(rewriter, loc, isFirst, /*withElseRegion=*/false);
    once->setAttr(kOnceAttrName, rewriter.getUnitAttr());
    rewriter.setInsertionPoint(once.thenYield());
  }
  emit(scope.body, scope, active);
  rewriter.eraseOp(scope.loop->op);
}

void Emitter::emitControl(const Step &step, const Scope &scope, Value active) {
  Operation *op = step.ops.front();
  if (isOnceRegion(op) && plan.options.levels != Levels::Blocks) {
    emit(step.regions.front(), scope, active);
    rewriter.eraseOp(op);
    return;
  }
  // Where no group has an iteration, nothing says that the step is positive.
  if (auto loop = dyn_cast<scf::ForOp>(op);
      loop && step.blockWide && active && !loop.getConstantStep()) {
    Value one = arith::ConstantOp::create(
        rewriter, op->getLoc(), rewriter.getOneAttr(loop.getStep().getType()));
    Value least =
        arith::MaxSIOp::create(rewriter, op->getLoc(), loop.getStep(), one);
    rewriter.modifyOpInPlace(op, [&] { loop.setStep(least); });
  }
  guard(op->getLoc(), step.blockWide ? Value() : active, [&] {
    moveHere(op);
    OpBuilder::InsertionGuard restore(rewriter);
    for (const Sequence &region : step.regions) {
      rewriter.setInsertionPoint(region.block->getTerminator());
      emit(region, scope, step.blockWide ? active : Value());
    }
  });
}

void Emitter::emit(const Sequence &sequence, const Scope &scope, Value active) {
  for (const Step &step : sequence.steps) {
    emitSync(step.before, scope.getGroup());
    switch (step.kind) {
    case Step::Kind::Everyone:
      emitEveryone(step, active);
      break;
    case Step::Kind::Leader:
      emitLeader(step, scope, active);
      break;
    case Step::Kind::Receive:
      emitReceive(step, active);
      break;
    case Step::Kind::Reduce:
      emitReduce(step, scope, active);
      break;
    case Step::Kind::Combine:
      emitCombine(step, scope, active);
      break;
    case Step::Kind::Loop:
      emitLoop(*step.inner, active);
      break;
    case Step::Kind::Control:
      emitControl(step, scope, active);
      break;
    }
    emitSync(step.after, scope.getGroup());
  }
  emitSync(sequence.atEnd, scope.getGroup());
}

void heddle::getMappingDialects(DialectRegistry &registry) {
  registry.insert<affine::AffineDialect, arith::ArithDialect, gpu::GPUDialect,
                  math::MathDialect, memref::MemRefDialect, NVVM::NVVMDialect,
                  scf::SCFDialect, ub::UBDialect, vector::VectorDialect>();
}

gpu::LaunchOp heddle::applyPlan(RewriterBase &rewriter, const KernelPlan &plan,
                                const KernelHooks &hooks) {
  reportPlan(plan);
  OpBuilder::InsertionGuard restore(rewriter);
  gpu::LaunchOp launch;
  if (plan.launch || plan.wrapped)
    launch = prepareLaunch(rewriter, plan);
  Block &entry = launch ? launch.getBody().front() : *plan.block;
  Ids ids(rewriter, entry, hooks);
  Memory memory(rewriter, plan, launch, entry, ids, hooks);

  const Scope &root = plan.scopes.front();
  rewriter.setInsertionPoint(&entry, entry.without_terminator().end());
  DenseSet<Operation *> authors;
  entry.walk([&](Operation *op) {
    if (isa<scf::IfOp, scf::ForOp>(op) && !isOnceRegion(op))
      authors.insert(op);
  });
  Emitter{rewriter, plan, ids, memory}.emit(root.body, root, nullptr);
  entry.walk([&](Operation *op) {
    if (isa<scf::IfOp, scf::ForOp>(op) && !authors.contains(op))
      op->setLoc(
          NameLoc::get(rewriter.getStringAttr(kMappingLocName), op->getLoc()));
  });
  memory.replaceBuffers();
  repairAffineOps(rewriter, entry);

  // These ops depend on the block, which is not known until threads are mapped.
  if (plan.options.levels == Levels::Blocks)
    return launch;
  entry.walk([&](ReduceOp op) { op.expand(rewriter); });
  entry.walk([&](LinearIdOp op) {
    rewriter.setInsertionPoint(op);
    AffineExpr id = root.getGroup().getThreadNumber(op.getContext()).id;
    rewriter.replaceOp(op, ids.getValue(op.getLoc(), id));
  });
  return launch;
}
