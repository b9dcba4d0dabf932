#include "BufferBounds.h"
#include "BufferUses.h"
#include "IR/Contract.h"
#include "Planning.h"
#include "Scratch.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/bit.h"

using namespace mlir;
using namespace heddle;

/// Numbers the groups of `scope` within a block.
static Coordinate numberGroups(const Scope &scope, const KernelPlan &plan) {
  MLIRContext *context = plan.getContext();
  Coordinates axes;
  for (const Scope *outer = &scope; outer->loop; outer = outer->parent) {
    Level level = outer->loop->mapping.level;
    if (level == Level::Global)
      return plan.scopes.front().getGroup().getThreadNumber(context);
    if (level == Level::Block)
      break;
    for (const Deal &deal : outer->assignment.deals) {
      int64_t count = deal.workers.getStaticExtent();
      if (outer->assignment.mask)
        count = llvm::bit_width(*outer->assignment.mask);
      else if (deal.trips > 0)
        count = std::min(count, deal.trips);
      axes.push_back({deal.workers.id, getAffineConstantExpr(count, context)});
    }
  }
  return linearize(axes, context);
}

/// Whether `op` calls a function that may store a buffer in memory.
static bool callsStorer(Operation *op, EffectAnalysis &effects,
                        DenseSet<Region *> &seen) {
  Region *callee = effects.getCallee(op);
  return callee && seen.insert(callee).second &&
         callee
             ->walk([&](Operation *nested) {
               return storesBuffer(nested) || callsStorer(nested, effects, seen)
                          ? WalkResult::interrupt()
                          : WalkResult::advance();
             })
             .wasInterrupted();
}

/// One copy serves all iterations, so no iteration may keep it for another.
static LogicalResult checkLifetime(Value buffer, ArrayRef<OpOperand *> uses,
                                   EffectAnalysis &effects) {
  DenseSet<Region *> seen;
  for (OpOperand *use : uses) {
    Operation *user = use->getOwner(), *parent = user->getParentOp();
    bool isCarried = user->hasTrait<OpTrait::IsTerminator>() &&
                     isa<LoopLikeOpInterface>(parent) &&
                     parent->isAncestor(buffer.getParentBlock()->getParentOp());
    bool isStored = (storesBuffer(user) && use->getOperandNumber() == 0) ||
                    callsStorer(user, effects, seen);
    if (!isCarried && !isStored && user->getNumSuccessors() == 0)
      continue;
    InFlightDiagnostic error =
        emitError(buffer.getLoc())
        << "this buffer may outlive the loop iteration that makes it, and a "
           "kernel has one copy of it; allocate the buffers before the loop "
           "and swap them or, on tensors, write each result back with "
           "bufferization.materialize_in_destination";
    error.attachNote(user->getLoc()) << "it escapes here";
    return failure();
  }
  return success();
}

/// Bufferization asks for 64 bytes everywhere, which plain accesses do not
/// need.
static int64_t getNeededAlignment(Value buffer, ArrayRef<OpOperand *> uses) {
  Operation *op = buffer.getDefiningOp();
  auto asked = op ? op->getAttrOfType<IntegerAttr>("alignment") : nullptr;
  int64_t needed =
      asked && !canRetype(buffer, /*changesLayout=*/false) ? asked.getInt() : 1;
  for (OpOperand *use : uses) {
    needed = std::max(needed, getContract(use->getOwner()).alignment);
    if (auto assumed = use->getOwner()->getAttrOfType<IntegerAttr>("alignment"))
      needed = std::max(needed, assumed.getInt());
  }
  return needed;
}

namespace {
struct StorageFinder {
  Planning &state;
  KernelPlan &plan = state.plan;
  DenseSet<Operation *> freed = {};

  LogicalResult addBuffer(Value buffer, Scope &scope, bool isShared);
  LogicalResult addBroadcast(Value value, Scope &scope);
  LogicalResult visit(Operation *op, Scope &scope, bool perThread);
  LogicalResult visit(Sequence &sequence, Scope &scope);
  bool hasSeparateWrites(Value buffer);
  FailureOr<bool> staysInOneThread(Value buffer);
  LogicalResult adoptHostBuffers();
  LogicalResult checkPrivateBytes();
};
} // namespace

LogicalResult StorageFinder::addBuffer(Value buffer, Scope &scope,
                                       bool isShared) {
  llvm::SetVector<OpOperand *> uses = findUses(buffer);
  std::optional<MemRefType> bounded = boundType(buffer);
  if (!bounded ||
      failed(checkLifetime(buffer, uses.getArrayRef(), state.effects)))
    return failure();
  for (OpOperand *use : uses) {
    if (getContract(use->getOwner()).has(Contract::Starts) &&
        hasEffect<MemoryEffects::Read>(use->getOwner(), use->get()))
      return emitError(use->getOwner()->getLoc())
             << "an asynchronous copy reads global memory, and a kernel's own "
                "buffers are not there; allocate its source outside the loops";
    isShared |= use->getOwner()->hasTrait<OpTrait::IsTerminator>();
    if (isa<memref::DeallocOp>(use->getOwner()))
      freed.insert(use->getOwner());
  }
  bool wantsWorkgroup = isWorkgroupMemory(*bounded);
  bool inWorkgroup = wantsWorkgroup || (isShared && scope.getGroup().size > 1);
  if (inWorkgroup && !wantsWorkgroup && bounded->getMemorySpace() &&
      !canRetype(buffer, /*changesLayout=*/false))
    return emitError(buffer.getLoc())
           << "several threads share this buffer, so it cannot stay in its "
              "memory space; give it the workgroup space, or none";
  scope.buffers.insert(buffer.getAsOpaquePointer());
  plan.storage.push_back({buffer, /*isBroadcast=*/false, &scope, inWorkgroup,
                          /*isSplit=*/false, *bounded, 0,
                          numberGroups(scope, plan), 0,
                          getNeededAlignment(buffer, uses.getArrayRef())});
  return success();
}

LogicalResult StorageFinder::addBroadcast(Value value, Scope &scope) {
  if (!MemRefType::isValidElementType(value.getType()) ||
      isa<UnrankedMemRefType>(value.getType()))
    return emitError(value.getLoc())
           << "one thread runs this op, and its result of type "
           << value.getType()
           << " cannot be passed to the others; move it into the loop that "
              "uses it";
  scope.buffers.insert(value.getAsOpaquePointer());
  plan.storage.push_back({value, /*isBroadcast=*/true, &scope,
                          /*inWorkgroup=*/true, /*isSplit=*/false,
                          MemRefType::get({}, value.getType()), 0,
                          numberGroups(scope, plan), 0});
  return success();
}

LogicalResult StorageFinder::visit(Operation *op, Scope &scope,
                                   bool perThread) {
  WalkResult result = op->walk([&](Operation *nested) -> WalkResult {
    if (!perThread && isa<memref::DeallocOp>(nested) && !freed.contains(nested))
      return emitError(nested->getLoc())
             << "a kernel cannot free a buffer that it did not make; free it "
                "after the loops";
    if (!isAllocation(nested)) {
      if (perThread || !hasEffect<MemoryEffects::Allocate>(nested))
        return success();
      return emitError(nested->getLoc())
             << "'" << nested->getName()
             << "' would allocate on the heap in a kernel; use memref.alloc or "
                "memref.alloca";
    }
    Value buffer = nested->getResult(0);
    // Deeper in, whichever thread runs the op has the buffer to itself.
    bool isShared = nested == op && !perThread;
    if (perThread && isa<memref::AllocaOp>(nested) &&
        !isWorkgroupMemory(buffer.getType()))
      return success();
    if (failed(addBuffer(buffer, scope, isShared)))
      return failure();
    if (perThread)
      plan.storage.back().inWorkgroup =
          isWorkgroupMemory(plan.storage.back().bounded);
    return success();
  });
  return failure(result.wasInterrupted());
}

LogicalResult StorageFinder::visit(Sequence &sequence, Scope &scope) {
  for (Step &step : sequence.steps) {
    if (step.inner && failed(visit(step.inner->body, *step.inner)))
      return failure();
    for (Sequence &region : step.regions)
      if (failed(visit(region, scope)))
        return failure();
    if (step.kind == Step::Kind::Receive)
      for (Value value : step.broadcasts)
        if (failed(addBroadcast(value, scope)))
          return failure();
    // Which group a buffer belongs to is not known until threads are mapped.
    bool isEarly = plan.options.levels == Levels::Blocks &&
                   (plan.loops.leavesLoops() || state.perThread);
    if (isEarly || step.kind == Step::Kind::Loop ||
        step.kind == Step::Kind::Control)
      continue;
    for (Operation *op : step.ops)
      if (failed(visit(op, scope, sequence.perThread)))
        return failure();
  }
  return success();
}

/// Whether no two threads of a block write the same element of `buffer`.
bool StorageFinder::hasSeparateWrites(Value buffer) {
  SmallVector<Access> writes;
  for (const Scope &scope : plan.scopes)
    forEachStep(scope.body, [&](const Step &step) {
      for (const Access &access : step.accesses)
        if (access.writes && (access.buffer.value == buffer ||
                              access.buffer.kind == Buffer::Kind::Unknown))
          writes.push_back(access);
    });
  Encounter encounter;
  encounter.grid = plan.shape.grid;
  encounter.block = plan.shape.block;
  return llvm::all_of(writes, [&](const Access &earlier) {
    return llvm::all_of(writes, [&](const Access &later) {
      return state.solver.solve(earlier, later, encounter) == Reach::Thread;
    });
  });
}

/// Whether `buffer` is scratch for one loop, each of whose iterations gets one
/// thread.
FailureOr<bool> StorageFinder::staysInOneThread(Value buffer) {
  llvm::SetVector<OpOperand *> uses = findUses(buffer);
  auto owner = llvm::find_if(plan.scopes, [&](const Scope &scope) {
    return scope.loop && scope.getGroup().isSingleThread() &&
           llvm::all_of(uses, [&](OpOperand *use) {
             Operation *user = use->getOwner();
             return scope.loop->op->isAncestor(user) ||
                    isMemoryEffectFree(user) || isa<memref::DeallocOp>(user);
           });
  });
  if (owner == plan.scopes.end() || isWorkgroupMemory(buffer.getType()))
    return false;
  if (!repeatsWithin(owner->loop->op, buffer))
    return true;
  // A thread may read what another wrote when the loop last ran.
  if (!owner->parent->getGroup().spansBlocks() && hasSeparateWrites(buffer))
    return false;
  Operation *read = findEarlyRead(owner->loop->op, buffer);
  if (!read)
    return true;
  InFlightDiagnostic error =
      emitError(owner->loop->op.getLoc())
      << "each thread gets its own copy of a private buffer, and this loop may "
         "read from one what another iteration wrote; allocate it inside the "
         "loop or, to share it, with no memory space";
  error.attachNote(read->getLoc()) << "it is read here";
  return failure();
}

/// Takes in the workgroup and private buffers that are allocated before the
/// kernel, as `transform.structured.promote` leaves them.
LogicalResult StorageFinder::adoptHostBuffers() {
  Operation *kernel = plan.wrapped ? plan.wrapped : plan.launch;
  if (!kernel || !state.usesKernelMemory ||
      (plan.options.levels == Levels::Blocks && plan.loops.leavesLoops()))
    return success();
  llvm::SetVector<Value> captured;
  getUsedValuesDefinedAbove(kernel->getRegions(), captured);
  for (Value buffer : captured) {
    if (!isKernelMemory(buffer.getType()))
      continue;
    Operation *op = buffer.getDefiningOp();
    if (!op || !isAllocation(op) || op->getNumOperands() != 0 ||
        !llvm::all_of(buffer.getUsers(), [&](Operation *user) {
          return kernel->isAncestor(user) || isa<memref::DeallocOp>(user);
        }))
      return emitError(buffer.getLoc())
             << "workgroup and private memory exist only while one kernel "
                "runs; allocate this buffer inside the loop that uses it";
    if (Operation *read = repeatsWithin(kernel, buffer)
                              ? findEarlyRead(kernel, buffer)
                              : nullptr) {
      InFlightDiagnostic error =
          emitError(kernel->getLoc())
          << "workgroup and private memory exist only while one kernel runs, "
             "and this one may read what its last launch wrote; give the "
             "buffer no memory space";
      error.attachNote(read->getLoc()) << "it is read here";
      return failure();
    }
    std::optional<bool> isOwn =
        state.perThread ? true : staysInOneThread(buffer);
    if (!isOwn || failed(addBuffer(buffer, plan.scopes.front(), !*isOwn)))
      return failure();
  }
  return success();
}

LogicalResult StorageFinder::checkPrivateBytes() {
  const Target &target = *plan.options.target;
  int64_t bytes = 0;
  for (const Storage &storage : plan.storage) {
    bytes += storage.inWorkgroup ? 0 : storage.getSliceBytes(target);
    if (bytes > target.maxPrivateBytes)
      return emitError(storage.value.getLoc())
             << "a thread needs " << bytes << " bytes of private memory, and "
             << target.name << " has " << target.maxPrivateBytes
             << "; use smaller tiles, or allocate outside the loops";
  }
  return success();
}

LogicalResult heddle::findStorage(Planning &state) {
  KernelPlan &plan = state.plan;
  plan.storage.clear();
  StorageFinder finder{state};
  Scope &root = plan.scopes.front();
  // What was private to the only thread belongs to the block that replaces it.
  if (plan.launch && !state.perThread && root.getGroup().size > 1)
    for (Value buffer : plan.launch.getPrivateAttributions()) {
      std::optional<bool> isOwn = finder.staysInOneThread(buffer);
      if (!isOwn || (!*isOwn &&
                     failed(finder.addBuffer(buffer, root, /*isShared=*/true))))
        return failure();
    }
  if (failed(finder.adoptHostBuffers()) ||
      failed(finder.visit(root.body, root)))
    return failure();
  plan.deallocations.assign(finder.freed.begin(), finder.freed.end());
  moveToRegisters(state);
  return finder.checkPrivateBytes();
}
