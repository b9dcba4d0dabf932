#include "Consumer.h"
#include "Fusion.h"
#include "Indexing.h"
#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace heddle;
using linalg::GenericOp;

/// The results of `map` that are computed from loops.
static DimSet findWindows(AffineMap map) {
  DimSet windows = 0;
  for (auto [dim, index] : llvm::enumerate(map.getResults()))
    windows |= isa<AffineBinaryOpExpr>(index) ? toSet(dim) : 0;
  return windows;
}

Consumer::Consumer(Operation *op) : op(op) {
  auto generic = dyn_cast<GenericOp>(op);
  SmallVector<int64_t> sizes =
      generic ? generic.getStaticLoopRanges()
              : llvm::to_vector(
                    cast<ShapedType>(op->getResult(0).getType()).getShape());
  // Without a loop, `i + j` would be `i`, and so claim to span its dimension.
  bool keepsAll =
      generic &&
      llvm::any_of(generic.getDpsInitsMutable(), [&](OpOperand &output) {
        return findWindows(generic.getMatchingIndexingMap(&output)) != 0;
      });
  for (int64_t size : sizes) {
    bool isDropped = size == 1 && !keepsAll;
    loops.push_back(isDropped
                        ? getAffineConstantExpr(0, op->getContext())
                        : getAffineDimExpr(ranges.size(), op->getContext()));
    if (!isDropped)
      ranges.push_back(size);
  }
}

SmallVector<Source> Consumer::getSources() const {
  auto generic = dyn_cast<GenericOp>(op);
  if (!generic)
    return findSources(op, loops, ranges);
  SmallVector<Source> sources = findOperands(generic, loops);
  sources.truncate(generic.getNumDpsInputs());
  return sources;
}

void heddle::markRounded(GenericOp op) {
  // Only a sign can come between a product and the sum that it fuses into.
  Value result = op.getBody()->getTerminator()->getOperand(0);
  while (auto negation = result.getDefiningOp<arith::NegFOp>())
    result = negation.getOperand();
  if (auto product = result.getDefiningOp<arith::MulFOp>())
    product->setAttr(kRoundedAttrName, UnitAttr::get(op.getContext()));
}

namespace {
/// Builds the body of a consumer, and gathers its inputs.
class BodyBuilder : public ImplicitLocOpBuilder {
public:
  BodyBuilder(const Consumer &consumer, const DenseSet<Operation *> &absorbed)
      : ImplicitLocOpBuilder(consumer.op->getLoc(), consumer.op->getContext()),
        ranges(consumer.ranges), absorbed(absorbed) {
    setInsertionPointToEnd(&body.emplaceBlock());
  }

  Value read(const Source &source);
  Value choose(ArrayRef<Source> pieces);
  /// Returns what `op` yields. `mapping` may give some of its arguments.
  SmallVector<Value> compute(GenericOp op, ArrayRef<AffineExpr> loops,
                             IRMapping mapping = {});
  AffineMap toMap(ArrayRef<AffineExpr> at) {
    return AffineMap::get(ranges.size(), 0, at, context);
  }

  Region body;
  /// The inputs, in the order of the first arguments of `body`.
  struct Input {
    Value tensor;
    AffineMap map;
    /// The dimensions that were read through a window, and so may be longer
    /// than a loop that now indexes them directly.
    DimSet loose;
  };
  SmallVector<Input> inputs;

private:
  Value derive(const Source &source);
  Value evaluate(AffineExpr index);

  /// Those of the tensor that is being read.
  DimSet loose = 0;
  ArrayRef<int64_t> ranges;
  const DenseSet<Operation *> &absorbed;
  SmallVector<Value> indices = SmallVector<Value>(ranges.size());
  /// What has been built in the current block.
  DenseMap<std::pair<Value, AffineMap>, Value> known;
};
} // namespace

Value BodyBuilder::evaluate(AffineExpr index) {
  for (auto [dim, loop] : llvm::enumerate(indices))
    if (!loop && index.isFunctionOfDim(dim)) {
      // It must stand in the body itself.
      InsertionGuard guard(*this);
      setInsertionPointToStart(&body.front());
      loop = linalg::IndexOp::create(*this, dim);
    }
  return buildIndex(*this, index, indices);
}

SmallVector<Value> BodyBuilder::compute(GenericOp op,
                                        ArrayRef<AffineExpr> loops,
                                        IRMapping mapping) {
  for (auto [argument, source, map] :
       llvm::zip(op.getBody()->getArguments(), findOperands(op, loops),
                 op.getIndexingMapsArray())) {
    llvm::SaveAndRestore within(loose, loose | findWindows(map));
    if (!argument.use_empty() && !mapping.contains(argument))
      mapping.map(argument, read(source));
  }
  for (Operation &nested : op.getBody()->without_terminator())
    if (auto index = dyn_cast<linalg::IndexOp>(nested))
      mapping.map(index.getResult(), evaluate(loops[index.getDim()]));
    else
      clone(nested, mapping);
  return llvm::map_to_vector(
      op.getBody()->getTerminator()->getOperands(),
      [&](Value value) { return mapping.lookupOrDefault(value); });
}

Value BodyBuilder::choose(ArrayRef<Source> pieces) {
  const Source &first = pieces.front();
  if (pieces.size() == 1 || first.tests.empty())
    return read(first);
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(*this, value);
  };
  Value holds = arith::ConstantIntOp::create(*this, 1, 1);
  auto require = [&](arith::CmpIPredicate predicate, Value value,
                     int64_t bound) {
    holds = createOrFold<arith::AndIOp>(
        arith::CmpIOp::create(*this, predicate, value, constant(bound)), holds);
  };
  for (const Source::Test &test : first.tests) {
    Value index = evaluate(test.index);
    require(arith::CmpIPredicate::ule, index, test.last);
    if (test.step != 1)
      require(arith::CmpIPredicate::eq,
              arith::RemUIOp::create(*this, index, constant(test.step)), 0);
  }
  auto branch = scf::IfOp::create(*this, getElementTypeOrSelf(first.tensor),
                                  holds, /*withElseRegion=*/true);
  InsertionGuard guard(*this);
  auto outer = std::move(known);
  for (auto [block, choices] :
       {std::pair(branch.thenBlock(), pieces.take_front()),
        std::pair(branch.elseBlock(), pieces.drop_front())}) {
    known.clear();
    setInsertionPointToEnd(block);
    scf::YieldOp::create(*this, choose(choices));
  }
  known = std::move(outer);
  return branch.getResult(0);
}

Value BodyBuilder::derive(const Source &source) {
  Operation *op = source.tensor.getDefiningOp();
  if (auto generic = dyn_cast_if_present<GenericOp>(op);
      absorbed.contains(op)) {
    llvm::SaveAndRestore within(loose, loose == 0 ? 0 : ~DimSet{0});
    return generic ? compute(generic, findLoops(generic, source.at)).front()
                   : choose(findSources(op, source.at, ranges));
  }
  // An input is read at every point, which a piece must not be.
  if (getInsertionBlock() != &body.front()) {
    auto at = llvm::map_to_vector(
        source.at, [&](AffineExpr index) { return evaluate(index); });
    return tensor::ExtractOp::create(*this, source.tensor, at);
  }
  inputs.push_back({source.tensor, toMap(source.at), loose});
  return body.insertArgument(inputs.size() - 1,
                             getElementTypeOrSelf(source.tensor), getLoc());
}

Value BodyBuilder::read(const Source &source) {
  if (!isa<ShapedType>(source.tensor.getType()) ||
      isa<VectorType>(source.tensor.getType()))
    return source.tensor;
  std::pair key(source.tensor, toMap(source.at));
  if (Value value = known.lookup(key))
    return value;
  Value value = derive(source);
  return known[key] = value;
}

/// A dimension that a loop indexes directly must be as long as the loop.
static Value trim(ImplicitLocOpBuilder &builder,
                  const BodyBuilder::Input &input, ArrayRef<int64_t> ranges,
                  function_ref<OpFoldResult(AffineExpr)> getSize) {
  using List = SmallVector<OpFoldResult>;
  List sizes;
  for (auto [dim, size, index] :
       llvm::enumerate(cast<ShapedType>(input.tensor.getType()).getShape(),
                       input.map.getResults())) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    int64_t range = loop ? ranges[loop.getPosition()] : size;
    bool isKnown = ShapedType::isStatic(size) && range > 0;
    if (!loop || (isKnown ? range == size : !contains(input.loose, dim)))
      continue;
    if (sizes.empty())
      sizes = tensor::getMixedSizes(builder, builder.getLoc(), input.tensor);
    OpFoldResult wanted =
        range > 0 ? builder.getIndexAttr(range) : getSize(loop);
    if (!isKnown) {
      SmallVector<Value> ends = getValueOrCreateConstantIndexOp(
          builder, builder.getLoc(), {wanted, sizes[dim]});
      cf::AssertOp::create(
          builder,
          arith::CmpIOp::create(builder, arith::CmpIPredicate::sle, ends[0],
                                ends[1]),
          "an operand is too small for this op's other operands");
    }
    sizes[dim] = wanted;
  }
  if (sizes.empty())
    return input.tensor;
  return tensor::ExtractSliceOp::create(
      builder, input.tensor, List(sizes.size(), builder.getIndexAttr(0)), sizes,
      List(sizes.size(), builder.getIndexAttr(1)));
}

GenericOp Consumer::rebuild(const DenseSet<Operation *> &absorbed) const {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  BodyBuilder inner(*this, absorbed);
  SmallVector<Value> outputs;
  SmallVector<AffineMap> outputMaps;
  SmallVector<utils::IteratorType> kinds(ranges.size(),
                                         utils::IteratorType::parallel);
  auto addOutput = [&](Value tensor, ArrayRef<AffineExpr> at) {
    outputs.push_back(tensor);
    outputMaps.push_back(inner.toMap(at));
    return inner.body.addArgument(getElementTypeOrSelf(tensor), op->getLoc());
  };
  auto generic = dyn_cast<GenericOp>(op);
  if (generic) {
    IRMapping mapping;
    SmallVector<Source> operands = findOperands(generic, loops);
    for (auto [argument, source] :
         llvm::zip(generic.getRegionOutputArgs(),
                   ArrayRef(operands).take_back(op->getNumResults())))
      mapping.map(argument, addOutput(source.tensor, source.at));
    for (auto [loop, kind] : llvm::zip(loops, generic.getIteratorTypesArray()))
      if (auto dim = dyn_cast<AffineDimExpr>(loop))
        kinds[dim.getPosition()] = kind;
    linalg::YieldOp::create(inner, inner.compute(generic, loops, mapping));
  } else {
    addOutput(tensor::EmptyOp::create(builder, op->getResult(0).getType(),
                                      ValueRange()),
              loops);
    linalg::YieldOp::create(inner, inner.choose(getSources()));
  }

  SmallVector<Value> inputs;
  SmallVector<AffineMap> maps;
  auto getSize = [&](AffineExpr loop) {
    return cast<linalg::LinalgOp>(op)
        .createLoopRanges(builder,
                          op->getLoc())[llvm::find(loops, loop) - loops.begin()]
        .size;
  };
  for (const BodyBuilder::Input &input : inner.inputs) {
    inputs.push_back(trim(builder, input, ranges, getSize));
    maps.push_back(input.map);
  }
  // Each loop takes its size from an operand that it indexes directly.
  for (AffineExpr loop : loops) {
    auto isDirect = [&](AffineMap map) {
      return llvm::is_contained(map.getResults(), loop);
    };
    if (!isa<AffineDimExpr>(loop) || llvm::any_of(maps, isDirect) ||
        llvm::any_of(outputMaps, isDirect))
      continue;
    OpFoldResult size = getSize(loop);
    inner.body.insertArgument(inputs.size(), builder.getI8Type(), op->getLoc());
    inputs.push_back(
        tensor::EmptyOp::create(builder, ArrayRef(size), builder.getI8Type()));
    maps.push_back(inner.toMap(loop));
  }
  llvm::append_range(maps, outputMaps);
  auto rebuilt = GenericOp::create(builder, op->getResultTypes(), inputs,
                                   outputs, maps, kinds);
  rebuilt.getRegion().takeBody(inner.body);
  if (Attribute config = op->getAttr(kConfigAttrName))
    rebuilt->setAttr(kConfigAttrName, config);
  op->replaceAllUsesWith(rebuilt);
  op->erase();
  return rebuilt;
}
