// Computes small constant tensors with the ops' own folders.

#include "Elements.h"
#include "Partition.h"
#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace heddle;
using linalg::GenericOp;

/// Each step costs about a microsecond, and its result is kept for good.
static constexpr int64_t kMaxSteps = 1 << 16;

static DenseElementsAttr getConstant(Value tensor) {
  ElementsAttr elements;
  Attribute scalar;
  if (auto fill = tensor.getDefiningOp<GenericOp>();
      getDerivation(fill) == Derivation::Computed && !fill.hasDynamicShape() &&
      matchPattern(fill.getBody()->getTerminator()->getOperand(0),
                   m_Constant(&scalar)) &&
      isa<IntegerAttr, FloatAttr>(scalar))
    return DenseElementsAttr::get(cast<ShapedType>(tensor.getType()), scalar);
  if (!matchPattern(tensor, m_Constant(&elements)) ||
      elements.getNumElements() > kMaxSteps)
    return nullptr;
  auto resource = dyn_cast<DenseResourceElementsAttr>(elements);
  if (!resource)
    return dyn_cast<DenseElementsAttr>(elements);
  bool isSplat = false;
  ArrayRef<char> data = resource.getData();
  if (resource.getElementType().isInteger(1) ||
      !DenseElementsAttr::isValidRawBuffer(resource.getType(), data, isSplat))
    return nullptr;
  return DenseElementsAttr::getFromRawBuffer(resource.getType(), data);
}

/// What `op` yields at `point`, or null if some folder gives no number.
static Attribute evaluate(GenericOp op, ArrayRef<DenseElementsAttr> inputs,
                          ArrayRef<AffineMap> maps, ArrayRef<int64_t> point) {
  DenseMap<Value, Attribute> known;
  auto get = [&](Value value) {
    Attribute found = known.lookup(value);
    return found || matchPattern(value, m_Constant(&found)) ? found : nullptr;
  };
  for (auto [argument, input, map] :
       llvm::zip(op.getBody()->getArguments(), inputs, maps))
    known[argument] = input.getValues<Attribute>()[linearize(
        map.compose(point), computeStrides(input.getType().getShape()))];
  for (Operation &nested : op.getBody()->without_terminator()) {
    if (auto index = dyn_cast<linalg::IndexOp>(nested)) {
      known[index] = Builder(op).getIndexAttr(point[index.getDim()]);
      continue;
    }
    SmallVector<Attribute> operands =
        llvm::map_to_vector(nested.getOperands(), get);
    SmallVector<OpFoldResult> results;
    // The folder of atan2 makes NaN of two zeros.
    if (!isa<arith::ArithDialect, math::MathDialect>(nested.getDialect()) ||
        isa<math::Atan2Op>(nested) || llvm::is_contained(operands, nullptr) ||
        failed(nested.fold(operands, results)) || results.empty())
      return nullptr;
    for (auto [result, folded] : llvm::zip(nested.getResults(), results)) {
      Attribute number = isa<Value>(folded) ? get(cast<Value>(folded))
                                            : cast<Attribute>(folded);
      if (!isa_and_present<IntegerAttr, FloatAttr>(number))
        return nullptr;
      known[result] = number;
    }
  }
  return get(op.getBody()->getTerminator()->getOperand(0));
}

static void fold(GenericOp op) {
  auto type = cast<RankedTensorType>(op.getType(0));
  // A fill or a broadcast is better done where it is needed.
  auto steps = static_cast<int64_t>(op.getBody()->getOperations().size()) - 1;
  if (steps == 0 || op.hasDynamicShape() || type.getNumElements() == 0 ||
      type.getNumElements() > kMaxSteps / steps ||
      !type.getElementType().isSignlessIntOrFloat() ||
      op->hasAttr(kConfigAttrName))
    return;
  SmallVector<DenseElementsAttr> inputs;
  for (Value input : op.getInputs())
    if (!inputs.emplace_back(getConstant(input)))
      return;
  // A folder may change its op, going by the operands that it is given.
  OwningOpRef<GenericOp> scratch = op.clone();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  AffineMap toLoops = inverseAndBroadcastProjectedPermutation(maps.back());
  SmallVector<int64_t> strides = computeStrides(type.getShape());
  SmallVector<Attribute> elements;
  for (int64_t number : llvm::seq(type.getNumElements()))
    if (!elements.emplace_back(
            evaluate(*scratch, inputs, maps,
                     toLoops.compose(delinearize(number, strides)))))
      return;
  IRRewriter rewriter(op);
  rewriter.replaceOpWithNewOp<arith::ConstantOp>(
      op, DenseElementsAttr::get(type, elements));
}

void heddle::foldTensorOps(Operation *root) {
  for (Block *block : findHostBlocks(root))
    for (auto op : llvm::make_early_inc_range(block->getOps<GenericOp>()))
      if (getDerivation(op) == Derivation::Computed)
        fold(op);
}
