#include "BufferUses.h"
#include "Planning.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Interfaces/ValueBoundsOpInterface.h"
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

/// The type of `buffer` with each dynamic size at its upper bound.
static FailureOr<MemRefType> boundType(Value buffer) {
  auto type = cast<MemRefType>(buffer.getType());
  SmallVector<int64_t> shape(type.getShape());
  for (auto [dim, size] : llvm::enumerate(shape)) {
    if (ShapedType::isStatic(size))
      continue;
    Value operand =
        buffer.getDefiningOp()->getOperand(type.getDynamicDimIndex(dim));
    std::optional<int64_t> bound =
        ValueBoundsConstraintSet::computeConstantBound(
            presburger::BoundType::UB, operand, nullptr, /*closedUB=*/true);
    if (!bound)
      return emitError(buffer.getLoc())
             << "a buffer in a kernel needs a static bound on its size, and "
                "dimension "
             << dim
             << " has none; bound it with affine.min, or allocate the buffer "
                "outside the loops";
    size = std::max<int64_t>(*bound, 0);
  }
  MemRefType bounded = MemRefType::Builder(type).setShape(shape);
  if (!type.getLayout().isIdentity() &&
      (!type.hasStaticShape() || !getBufferBytes(type)))
    return emitError(buffer.getLoc())
           << "a buffer in a kernel needs a layout with static strides; "
              "allocate it with the default layout";
  // Far beyond any memory, but sums of sizes cannot overflow.
  if (getBufferBytes(bounded).value_or(INT64_MAX) > (int64_t{1} << 48))
    return emitError(buffer.getLoc())
           << "this buffer is too large for a kernel; allocate it outside the "
              "loops";
  return bounded;
}

/// One copy serves all iterations, so no iteration may keep it for another.
static LogicalResult checkLifetime(Value buffer, ArrayRef<OpOperand *> uses) {
  for (OpOperand *use : uses) {
    Operation *user = use->getOwner(), *parent = user->getParentOp();
    bool isCarried = user->hasTrait<OpTrait::IsTerminator>() &&
                     isa<LoopLikeOpInterface>(parent) &&
                     parent->isAncestor(buffer.getParentBlock()->getParentOp());
    bool isStored = isa<memref::StoreOp>(user) && use->getOperandNumber() == 0;
    if (!isCarried && !isStored && user->getNumSuccessors() == 0)
      continue;
    InFlightDiagnostic error =
        emitError(buffer.getLoc())
        << "this buffer may outlive the loop iteration that makes it, and a "
           "kernel has one copy of it; allocate the buffers before the loop "
           "and swap them";
    error.attachNote(user->getLoc()) << "it escapes here";
    return failure();
  }
  return success();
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
  bool staysInOneThread(Value buffer);
  LogicalResult adoptHostBuffers();
  LogicalResult checkPrivateBytes();
};
} // namespace

LogicalResult StorageFinder::addBuffer(Value buffer, Scope &scope,
                                       bool isShared) {
  llvm::SetVector<OpOperand *> uses = findUses(buffer);
  std::optional<MemRefType> bounded = boundType(buffer);
  if (!bounded || failed(checkLifetime(buffer, uses.getArrayRef())))
    return failure();
  for (OpOperand *use : uses) {
    isShared |= use->getOwner()->hasTrait<OpTrait::IsTerminator>();
    if (isa<memref::DeallocOp>(use->getOwner()))
      freed.insert(use->getOwner());
  }
  bool wantsWorkgroup =
      gpu::GPUDialect::hasWorkgroupMemoryAddressSpace(*bounded);
  bool inWorkgroup = wantsWorkgroup || (isShared && scope.getGroup().size > 1);
  if (inWorkgroup && !wantsWorkgroup && bounded->getMemorySpace() &&
      !canRetype(buffer, /*changesLayout=*/false))
    return emitError(buffer.getLoc())
           << "several threads share this buffer, so it cannot stay in its "
              "memory space; give it the workgroup space, or none";
  scope.buffers.insert(buffer.getAsOpaquePointer());
  plan.storage.push_back({buffer, /*isBroadcast=*/false, &scope, inWorkgroup,
                          /*isSplit=*/false, *bounded, 0,
                          numberGroups(scope, plan), 0});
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
        !gpu::GPUDialect::hasWorkgroupMemoryAddressSpace(
            cast<MemRefType>(buffer.getType())))
      return success();
    if (failed(addBuffer(buffer, scope, isShared)))
      return failure();
    if (perThread)
      plan.storage.back().inWorkgroup =
          gpu::GPUDialect::hasWorkgroupMemoryAddressSpace(
              plan.storage.back().bounded);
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

/// Whether one loop, each of whose iterations gets one thread, alone uses
/// `buffer`.
bool StorageFinder::staysInOneThread(Value buffer) {
  llvm::SetVector<OpOperand *> uses = findUses(buffer);
  return llvm::any_of(plan.scopes, [&](const Scope &scope) {
    return scope.loop && scope.getGroup().isSingleThread() &&
           llvm::all_of(uses, [&](OpOperand *use) {
             Operation *user = use->getOwner();
             return scope.loop->op->isAncestor(user) ||
                    isMemoryEffectFree(user) || isa<memref::DeallocOp>(user);
           });
  });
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
    if (failed(addBuffer(buffer, plan.scopes.front(),
                         !state.perThread && !staysInOneThread(buffer))))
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
    for (Value buffer : plan.launch.getPrivateAttributions())
      if (!finder.staysInOneThread(buffer) &&
          failed(finder.addBuffer(buffer, root, /*isShared=*/true)))
        return failure();
  if (failed(finder.adoptHostBuffers()) ||
      failed(finder.visit(root.body, root)))
    return failure();
  plan.deallocations.assign(finder.freed.begin(), finder.freed.end());
  moveToRegisters(state);
  return finder.checkPrivateBytes();
}
