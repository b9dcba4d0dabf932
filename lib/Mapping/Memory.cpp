#include "Memory.h"

#include "BufferUses.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace heddle;

static MemRefType inSpace(MemRefType type, Attribute space) {
  return MemRefType::Builder(type).setMemorySpace(space);
}

static MemRefType inWorkgroup(MemRefType type) {
  return inSpace(type, gpu::AddressSpaceAttr::get(
                           type.getContext(), gpu::AddressSpace::Workgroup));
}

Memory::Memory(RewriterBase &rewriter, const KernelPlan &plan,
               gpu::LaunchOp launch, Block &entry, Ids &ids,
               const KernelHooks &hooks)
    : rewriter(rewriter), plan(plan), launch(launch), entry(entry), ids(ids),
      hooks(hooks) {
  for (const Storage &storage : plan.storage)
    if (Operation *op = storage.value.getDefiningOp();
        op && launch && !launch->isAncestor(op))
      rewriter.moveOpBefore(op, &entry, entry.begin());
  if (plan.usesArena) {
    int64_t alignment = plan.options.target->vectorBytes;
    for (const Storage &storage : plan.storage)
      if (storage.inWorkgroup)
        alignment = std::max(alignment, storage.alignment);
    makeArena(alignment);
    arena = align(arena, alignment);
  }
  for (const Storage &storage : plan.storage) {
    if (storage.isBroadcast)
      slots[storage.value] = &storage;
    if (storage.inWorkgroup && !plan.usesArena)
      attributions[&storage] =
          align(makeWorkgroup(inWorkgroup(storage.getPaddedType())),
                storage.alignment);
  }
}

Value Memory::makeWorkgroup(MemRefType type) {
  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPointToStart(&entry);
  if (hooks.buildWorkgroupBuffer)
    return hooks.buildWorkgroupBuffer(rewriter, plan.getLoc(), type);
  Value buffer;
  auto addTo = [&](auto kernel) {
    rewriter.modifyOpInPlace(kernel, [&] {
      buffer = kernel.addWorkgroupAttribution(type, plan.getLoc());
    });
  };
  if (launch)
    addTo(launch);
  else if (auto function = entry.getParent()->getParentOfType<gpu::GPUFuncOp>())
    addTo(function);
  else
    llvm::reportFatalUsageError(
        "this plan needs workgroup memory, so "
        "KernelHooks::buildWorkgroupBuffer must be set");
  return buffer;
}

Value Memory::makePrivate(MemRefType type, const Storage &storage) {
  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPointToStart(&entry);
  return memref::AllocaOp::create(
      rewriter, plan.getLoc(), type,
      rewriter.getI64IntegerAttr(storage.getAlignment(*plan.options.target)));
}

/// An attribution cannot state its alignment, so an op does.
Value Memory::align(Value buffer, int64_t alignment) {
  if (alignment <= plan.options.target->vectorBytes)
    return buffer;
  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPointAfterValue(buffer);
  return memref::AssumeAlignmentOp::create(rewriter, plan.getLoc(), buffer,
                                           alignment);
}

void Memory::makeArena(int64_t alignment) {
  Type byte = rewriter.getI8Type();
  if (!plan.usesDynamicMemory || !launch) {
    arena = makeWorkgroup(inWorkgroup(MemRefType::get(plan.addedBytes, byte)));
    return;
  }
  OpBuilder::InsertionGuard guard(rewriter);
  if (Value existing = launch.getDynamicSharedMemorySize())
    arenaStart =
        llvm::alignTo(getConstantIntValue(existing).value_or(0), alignment);
  rewriter.setInsertionPoint(launch);
  Value size = arith::ConstantIntOp::create(rewriter, plan.getLoc(),
                                            arenaStart + plan.addedBytes, 32);
  rewriter.modifyOpInPlace(
      launch, [&] { launch.getDynamicSharedMemorySizeMutable().assign(size); });
  rewriter.setInsertionPointToStart(&entry);
  arena = gpu::DynamicSharedMemoryOp::create(
      rewriter, plan.getLoc(),
      inWorkgroup(MemRefType::get(ShapedType::kDynamic, byte)));
}

/// Views the `bytes` from `offset` on as `type`, in their own memory space.
Value Memory::view(Location loc, Value bytes, AffineExpr offset,
                   MemRefType type, ValueRange sizes) {
  type = inSpace(type, cast<MemRefType>(bytes.getType()).getMemorySpace());
  Value shift = ids.getValue(loc, offset);
  if (type.getLayout().isIdentity())
    return memref::ViewOp::create(rewriter, loc, type, bytes, shift, sizes);
  int64_t length =
      getBufferBytes(type).value_or(0) / getElementBytes(type.getElementType());
  Value flat = memref::ViewOp::create(
      rewriter, loc,
      inSpace(MemRefType::get(length, type.getElementType()),
              type.getMemorySpace()),
      bytes, shift, ValueRange());
  auto [strides, start] = type.getStridesAndOffset();
  return memref::ReinterpretCastOp::create(rewriter, loc, type, flat, start,
                                           type.getShape(), strides);
}

/// The thread's copy of `storage`, padded, and with the dynamic `sizes`.
Value Memory::build(const Storage &storage, ValueRange sizes) {
  Location loc = storage.value.getLoc();
  const Target &target = *plan.options.target;
  MemRefType type = sizes.empty() ? storage.getPaddedType()
                                  : cast<MemRefType>(storage.value.getType());
  if (Value attribution = attributions.lookup(&storage))
    return attribution;
  if (storage.inWorkgroup)
    return view(loc, arena,
                storage.slice.id * storage.getSliceBytes(target) +
                    (arenaStart + storage.offset),
                type, sizes);
  if (sizes.empty() && type.getLayout().isIdentity())
    return makePrivate(type, storage);
  auto bytes =
      MemRefType::get(storage.getSliceBytes(target), rewriter.getI8Type());
  return view(loc, makePrivate(inSpace(bytes, type.getMemorySpace()), storage),
              rewriter.getAffineConstantExpr(0), type, sizes);
}

Value Memory::getSlot(Value value) { return build(*slots.at(value), {}); }

void Memory::replace(const Storage &storage) {
  Value old = storage.value;
  Operation *allocation = old.getDefiningOp();
  auto type = cast<MemRefType>(old.getType());
  if (allocation)
    rewriter.setInsertionPoint(allocation);
  else
    rewriter.setInsertionPointAfterValue(arena ? arena : old);
  Value buffer =
      build(storage, allocation ? allocation->getOperands() : ValueRange());
  if (storage.isSplit) {
    Value zero = arith::ConstantIndexOp::create(rewriter, old.getLoc(), 0);
    for (OpOperand &use : llvm::make_early_inc_range(old.getUses()))
      rewriter.modifyOpInPlace(use.getOwner(), [&] {
        if (std::optional<MutableOperandRange> indices = getIndices(use))
          (*indices)[0].set(zero);
        use.set(buffer);
      });
    return rewriter.eraseOp(allocation);
  }
  if (storage.padding != 0)
    buffer = memref::SubViewOp::create(
        rewriter, old.getLoc(), buffer, SmallVector<int64_t>(type.getRank(), 0),
        type.getShape(), SmallVector<int64_t>(type.getRank(), 1));
  if (buffer.getType() == type) {
    rewriter.replaceAllUsesWith(old, buffer);
  } else if (storage.padding != 0 ||
             (type.getMemorySpace() &&
              canRetype(old, /*changesLayout=*/false))) {
    replaceAndRetype(rewriter, old, buffer);
  } else {
    rewriter.replaceAllUsesWith(old, memref::MemorySpaceCastOp::create(
                                         rewriter, old.getLoc(), type, buffer));
  }
  if (allocation)
    rewriter.eraseOp(allocation);
  else
    rewriter.modifyOpInPlace(launch, [&] {
      entry.eraseArgument(cast<BlockArgument>(old).getArgNumber());
    });
}

void Memory::replaceBuffers() {
  OpBuilder::InsertionGuard guard(rewriter);
  for (Operation *deallocation : plan.deallocations)
    rewriter.eraseOp(deallocation);
  for (const Storage &storage : plan.storage)
    if (!storage.isBroadcast)
      replace(storage);
}
