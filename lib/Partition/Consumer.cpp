#include "Consumer.h"
#include "Indexing.h"
#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace heddle;
using linalg::GenericOp;

Consumer::Consumer(Operation *op) : op(op) {
  auto generic = dyn_cast<GenericOp>(op);
  SmallVector<int64_t> sizes =
      generic ? generic.getStaticLoopRanges()
              : llvm::to_vector(
                    cast<ShapedType>(op->getResult(0).getType()).getShape());
  for (int64_t size : sizes) {
    loops.push_back(size == 1
                        ? getAffineConstantExpr(0, op->getContext())
                        : getAffineDimExpr(ranges.size(), op->getContext()));
    if (size != 1)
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
  SmallVector<std::pair<Value, AffineMap>> inputs;

private:
  Value derive(const Source &source);
  Value evaluate(AffineExpr index);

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
  for (auto [argument, source] :
       llvm::zip(op.getBody()->getArguments(), findOperands(op, loops)))
    if (!argument.use_empty() && !mapping.contains(argument))
      mapping.map(argument, read(source));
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
  if (auto generic = dyn_cast_if_present<GenericOp>(op); absorbed.contains(op))
    return generic ? compute(generic, findLoops(generic, source.at)).front()
                   : choose(findSources(op, source.at, ranges));
  // An input is read at every point, which a piece must not be.
  if (getInsertionBlock() != &body.front()) {
    auto at = llvm::map_to_vector(
        source.at, [&](AffineExpr index) { return evaluate(index); });
    return tensor::ExtractOp::create(*this, source.tensor, at);
  }
  inputs.emplace_back(source.tensor, toMap(source.at));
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
static Value trim(ImplicitLocOpBuilder &builder, Value tensor, AffineMap map,
                  ArrayRef<int64_t> ranges) {
  auto type = cast<RankedTensorType>(tensor.getType());
  SmallVector<int64_t> shape(type.getShape());
  for (auto [size, index] : llvm::zip(shape, map.getResults()))
    if (auto loop = dyn_cast<AffineDimExpr>(index);
        loop && ShapedType::isStatic(size) && ranges[loop.getPosition()] > 0)
      size = ranges[loop.getPosition()];
  if (shape == type.getShape())
    return tensor;
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(builder, builder.getLoc(), tensor);
  for (auto [size, wanted] : llvm::zip(sizes, shape))
    if (ShapedType::isStatic(wanted))
      size = builder.getIndexAttr(wanted);
  using List = SmallVector<OpFoldResult>;
  return tensor::ExtractSliceOp::create(
      builder, tensor, List(shape.size(), builder.getIndexAttr(0)), sizes,
      List(shape.size(), builder.getIndexAttr(1)));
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
  for (auto [tensor, map] : inner.inputs) {
    inputs.push_back(trim(builder, tensor, map, ranges));
    maps.push_back(map);
  }
  // Each loop takes its size from an operand that it indexes directly.
  for (auto [number, loop] : llvm::enumerate(loops)) {
    auto isDirect = [&, loop = loop](AffineMap map) {
      return llvm::is_contained(map.getResults(), loop);
    };
    if (!isa<AffineDimExpr>(loop) || llvm::any_of(maps, isDirect) ||
        llvm::any_of(outputMaps, isDirect))
      continue;
    OpFoldResult size = cast<linalg::LinalgOp>(op)
                            .createLoopRanges(builder, op->getLoc())[number]
                            .size;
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
