// Writes a result straight to the argument that the caller would copy it to.

#include "Analysis/Aliasing.h"
#include "Partition.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace heddle;

/// The ops of `block` that touch `buffer`, in order, if all are known.
static std::optional<SmallVector<Operation *>> findAccesses(Value buffer,
                                                            Block &block) {
  std::optional<SmallVector<Operation *>> ops = findAllUsers(buffer);
  if (!ops)
    return std::nullopt;
  llvm::erase_if(*ops, llvm::IsaPred<ViewLikeOpInterface>);
  for (Operation *&op : *ops)
    op = block.findAncestorOpInBlock(*op);
  llvm::sort(*ops,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  return ops;
}

static bool isDense(MemRefType type) {
  return type && type.hasStaticShape() && type.getLayout().isIdentity();
}

/// `buffer`, as one of `type`. Both are dense, and equally long.
static Value reshape(OpBuilder &builder, Value buffer, Type type) {
  if (buffer.getType() == type)
    return buffer;
  auto wanted = cast<MemRefType>(type);
  return memref::ReinterpretCastOp::create(
      builder, buffer.getLoc(), wanted, buffer, /*offset=*/0, wanted.getShape(),
      wanted.getStridesAndOffset().first);
}

static bool isCopy(Operation *op, Value from, Value to) {
  return isa<memref::CopyOp, linalg::CopyOp>(op) &&
         findWhole(op->getOperand(0)) == from &&
         findWhole(op->getOperand(1)) == to;
}

static bool update(OpOperand &result, BlockArgument argument) {
  Block &block = *argument.getOwner();
  auto alloc = findWhole(result.get()).getDefiningOp<memref::AllocOp>();
  auto type = dyn_cast<MemRefType>(argument.getType());
  std::optional<SmallVector<Operation *>> old = findAccesses(argument, block);
  if (!alloc || !old || !isDense(type) || !isDense(alloc.getType()) ||
      type.getElementType() != alloc.getType().getElementType() ||
      type.getNumElements() != alloc.getType().getNumElements())
    return false;
  OpBuilder builder = OpBuilder::atBlockBegin(&block);
  result.set(reshape(builder, argument, result.get().getType()));
  Value place = reshape(builder, argument, alloc.getType());

  std::optional<SmallVector<Operation *>> fresh = findAccesses(alloc, block);
  // As for a scatter: a copy that is then changed in a few places.
  if (fresh && old->size() == 1 && !fresh->empty() &&
      old->front() == fresh->front() && isCopy(old->front(), argument, alloc)) {
    old->front()->erase();
    alloc.replaceAllUsesWith(place);
    alloc.erase();
    return true;
  }
  // As early as may be, where it can join the kernel that computes the result.
  builder.setInsertionPoint(block.getTerminator());
  if (fresh) {
    Operation *last = alloc;
    for (Operation *op : llvm::concat<Operation *>(*old, *fresh))
      if (last->isBeforeInBlock(op))
        last = op;
    builder.setInsertionPointAfter(last);
  }
  linalg::CopyOp::create(builder, alloc.getLoc(), alloc.getResult(), place);
  return true;
}

static void updateArguments(func::FuncOp function) {
  auto name = StringAttr::get(function.getContext(), kReplacesAttrName);
  SmallVector<std::pair<int64_t, unsigned>> marked;
  for (auto [number, type] : llvm::enumerate(function.getResultTypes()))
    if (function.getResultAttr(number, name)) {
      auto buffer = dyn_cast<MemRefType>(type);
      marked.emplace_back(isDense(buffer) ? buffer.getNumElements() : 0,
                          number);
    }
  // Each copy goes before those made so far, and the large ones matter most.
  llvm::sort(marked);
  for (unsigned number : llvm::make_second_range(marked)) {
    auto given = function.getResultAttrOfType<IntegerAttr>(number, name);
    uint64_t index = given ? given.getValue().getLimitedValue() : UINT64_MAX;
    if (!function.getBody().hasOneBlock() ||
        index >= function.getNumArguments() ||
        !function.getArgAttr(index, "llvm.noalias") ||
        !update(function.front().getTerminator()->getOpOperand(number),
                function.getArgument(index)))
      function.removeResultAttr(number, name);
  }
}

void heddle::updateArguments(ModuleOp module) {
  llvm::for_each(module.getOps<func::FuncOp>(), ::updateArguments);
}
