#include "BufferUses.h"

#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace heddle;

/// The values that the operand `use` may be passed on to.
static SmallVector<Value> getSuccessors(OpOperand &use) {
  Operation *user = use.getOwner();
  bool isTerminator = user->hasTrait<OpTrait::IsTerminator>();
  Operation *op = isTerminator ? user->getParentOp() : user;
  unsigned number = use.getOperandNumber();
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    number -= isTerminator ? 0 : loop.getNumControlOperands();
    return {loop.getRegionIterArg(number), loop.getResult(number)};
  }
  if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    if (!isa<scf::ConditionOp>(user))
      return {loop.getBeforeArguments()[number]};
    return {loop.getAfterArguments()[number - 1], loop.getResult(number - 1)};
  }
  if (isa<scf::IfOp, memref::DistinctObjectsOp>(op))
    return {op->getResult(number)};
  SmallVector<Value> values(op->getResults());
  for (Region &region : op->getRegions())
    for (Block &block : region)
      llvm::append_range(values, block.getArguments());
  return values;
}

llvm::SetVector<OpOperand *> heddle::findUses(Value buffer) {
  llvm::SetVector<OpOperand *> uses;
  uses.insert_range(llvm::make_pointer_range(buffer.getUses()));
  for (size_t next = 0; next < uses.size(); ++next)
    for (Value value : getSuccessors(*uses[next]))
      if (isa<BaseMemRefType>(value.getType()))
        uses.insert_range(llvm::make_pointer_range(value.getUses()));
  return uses;
}

bool heddle::storesBuffer(Operation *op) {
  return isa<memref::StoreOp, affine::AffineStoreOp>(op) &&
         isa<BaseMemRefType>(op->getOperand(0).getType());
}

bool heddle::canRetype(Value buffer, bool changesLayout) {
  return llvm::all_of(buffer.getUsers(), [&](Operation *user) {
    if ((storesBuffer(user) && user->getOperand(0) == buffer) ||
        (changesLayout && user->hasAttr("alignment")))
      return false;
    if (isa<memref::SubViewOp>(user))
      return canRetype(user->getResult(0), changesLayout);
    if (isa<vector::LoadOp, vector::StoreOp>(user))
      return !changesLayout;
    return isa<memref::LoadOp, memref::StoreOp, memref::AtomicRMWOp,
               memref::CopyOp, memref::DimOp, memref::DeallocOp,
               affine::AffineLoadOp, affine::AffineStoreOp, linalg::LinalgOp,
               VectorTransferOpInterface, ReduceOp>(user);
  });
}

static void
retypeViews(RewriterBase &rewriter, Value source,
            const DenseMap<Operation *, llvm::SmallBitVector> &dropped) {
  for (Operation *user : source.getUsers()) {
    auto view = dyn_cast<memref::SubViewOp>(user);
    if (!view || !dropped.contains(view))
      continue;
    MemRefType full = memref::SubViewOp::inferResultType(
        cast<MemRefType>(source.getType()), view.getStaticOffsets(),
        view.getStaticSizes(), view.getStaticStrides());
    auto [all, offset] = full.getStridesAndOffset();
    SmallVector<int64_t> strides;
    for (auto [dim, stride] : llvm::enumerate(all))
      if (!dropped.at(view)[dim])
        strides.push_back(stride);
    auto type = MemRefType::get(
        view.getType().getShape(), full.getElementType(),
        StridedLayoutAttr::get(view.getContext(), offset, strides),
        full.getMemorySpace());
    rewriter.modifyOpInPlace(view, [&] { view.getResult().setType(type); });
    retypeViews(rewriter, view, dropped);
  }
}

void heddle::replaceAndRetype(RewriterBase &rewriter, Value buffer,
                              Value replacement) {
  // Which dimensions a view drops can only be told while its types agree.
  DenseMap<Operation *, llvm::SmallBitVector> dropped;
  for (OpOperand *use : findUses(buffer))
    if (auto view = dyn_cast<memref::SubViewOp>(use->getOwner()))
      dropped[view] = view.getDroppedDims();
  rewriter.replaceAllUsesWith(buffer, replacement);
  retypeViews(rewriter, replacement, dropped);
}

std::optional<MutableOperandRange> heddle::getIndices(OpOperand &use) {
  using Result = std::optional<MutableOperandRange>;
  return llvm::TypeSwitch<Operation *, Result>(use.getOwner())
      .Case<memref::LoadOp, memref::StoreOp, vector::LoadOp, vector::StoreOp>(
          [&](auto access) -> Result {
            if (use.getOperandNumber() !=
                access->getNumOperands() - access.getIndices().size() - 1)
              return std::nullopt;
            return access.getIndicesMutable();
          })
      .Default(std::nullopt);
}
