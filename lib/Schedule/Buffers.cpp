#include "Buffers.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Interfaces/ValueBoundsOpInterface.h"

using namespace mlir;
using namespace heddle;

static Value findRoot(Value buffer) {
  while (auto view = buffer.getDefiningOp<ViewLikeOpInterface>())
    buffer = view.getViewSource();
  return buffer;
}

/// The function of which `value` is an argument, or null.
static func::FuncOp getOwner(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  return argument && argument.getOwner()->isEntryBlock()
             ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp())
             : nullptr;
}

static Attribute getPromise(Value value, StringRef name) {
  func::FuncOp function = getOwner(value);
  return function ? function.getArgAttr(
                        cast<BlockArgument>(value).getArgNumber(), name)
                  : nullptr;
}

static bool isFresh(Value root) {
  return isa_and_present<memref::AllocOp, memref::AllocaOp>(
      root.getDefiningOp());
}

Overlap heddle::findOverlap(Value a, Value b) {
  auto left = a.getDefiningOp<memref::SubViewOp>();
  auto right = b.getDefiningOp<memref::SubViewOp>();
  if (left && right && left.getSource() == right.getSource() &&
      std::optional<bool>(ValueBoundsConstraintSet::areOverlappingSlices(
          a.getContext(), HyperrectangularSlice(left),
          HyperrectangularSlice(right))) == false)
    return Overlap::None;
  a = findRoot(a);
  b = findRoot(b);
  if (a == b)
    return Overlap::Likely;
  auto first = a.getDefiningOp<memref::GetGlobalOp>();
  auto second = b.getDefiningOp<memref::GetGlobalOp>();
  if (first && second)
    return first.getName() == second.getName() ? Overlap::Likely
                                               : Overlap::None;
  if (a.getDefiningOp<memref::DistinctObjectsOp>() &&
      a.getDefiningOp() == b.getDefiningOp())
    return Overlap::None;
  // Anything else, such as a loop's argument, may stand for either buffer.
  auto isNamed = [](Value root) {
    return isFresh(root) || getOwner(root) ||
           root.getDefiningOp<memref::GetGlobalOp>();
  };
  auto isAlone = [](Value root) {
    return isFresh(root) || getPromise(root, "llvm.noalias");
  };
  return isNamed(a) && isNamed(b) && (isAlone(a) || isAlone(b))
             ? Overlap::None
             : Overlap::Unknown;
}

int64_t heddle::getBaseAlignment(Value buffer) {
  while (auto view = buffer.getDefiningOp<ViewLikeOpInterface>()) {
    if (isa<memref::ViewOp>(view))
      return 1;
    buffer = view.getViewSource();
  }
  Attribute promise = isFresh(buffer)
                          ? buffer.getDefiningOp()->getAttr("alignment")
                          : getPromise(buffer, "llvm.align");
  auto bytes = dyn_cast_if_present<IntegerAttr>(promise);
  return bytes ? std::max<int64_t>(bytes.getInt(), 1) : 1;
}

std::optional<unsigned> heddle::getDensestDim(Value buffer) {
  auto type = cast<MemRefType>(buffer.getType());
  SmallVector<int64_t> strides(type.getRank(), ShapedType::kDynamic);
  if (type.isStrided())
    strides = type.getStridesAndOffset().first;
  std::optional<unsigned> best;
  // An unknown stride counts as large, and a tie goes to the later dimension.
  for (auto [dim, stride] : llvm::enumerate(strides))
    if (type.getDimSize(dim) != 1 &&
        (!best || static_cast<uint64_t>(stride) <=
                      static_cast<uint64_t>(strides[*best])))
      best = dim;
  return best;
}

bool heddle::onlyReads(Operation *op) {
  std::optional<SmallVector<MemoryEffects::EffectInstance>> effects =
      getEffectsRecursively(op);
  return effects && llvm::all_of(*effects, [](const auto &effect) {
           return isa<MemoryEffects::Read>(effect.getEffect()) &&
                  effect.getValue();
         });
}
