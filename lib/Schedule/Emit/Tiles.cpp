#include "Schedule/Emit/Tiles.h"
#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace heddle;

void heddle::forEachPoint(KernelBuilder &builder, ArrayRef<Index> sizes,
                          function_ref<void(ArrayRef<Index>)> body) {
  Values ends = builder.toValues(sizes.empty() ? ArrayRef<Index>(1) : sizes);
  Values zeros(ends.size(), builder.toValue(0)),
      ones(ends.size(), builder.toValue(1));
  auto loop = scf::ParallelOp::create(builder, zeros, ends, ones);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(loop.getBody());
  SmallVector<Index> point;
  for (auto [size, iv] : llvm::zip(sizes, loop.getInductionVars()))
    point.push_back(builder.wrap(iv));
  body(point);
}

Value heddle::buildTile(KernelBuilder &builder, ArrayRef<Index> sizes,
                        Type type,
                        function_ref<Value(ArrayRef<Index>)> element) {
  Value tile = builder.allocate(sizes, type);
  forEachPoint(builder, sizes, [&](ArrayRef<Index> point) {
    builder.store(element(point), tile, point);
  });
  return tile;
}

Value heddle::buildFilledTile(KernelBuilder &builder, ArrayRef<Index> sizes,
                              TypedAttr element) {
  Value tile = builder.allocate(sizes, element.getType());
  linalg::FillOp::create(
      builder, arith::ConstantOp::create(builder, element).getResult(), tile);
  return tile;
}

Value heddle::buildAll(KernelBuilder &builder, ArrayRef<Value> conditions) {
  Value all;
  for (Value condition : conditions)
    if (condition && !isConstantIntValue(condition, -1))
      all = all ? arith::AndIOp::create(builder, all, condition) : condition;
  return all;
}

Value heddle::buildOrZero(KernelBuilder &builder, ArrayRef<Value> conditions,
                          Type type, function_ref<Value()> element) {
  Value condition = buildAll(builder, conditions);
  if (!condition)
    return element();
  Value zero = arith::ConstantOp::create(builder, builder.getZeroAttr(type));
  return builder.when(condition, zero, [&] { return Values{element()}; })
      .front();
}

void heddle::buildReduction(KernelBuilder &builder, unsigned loops,
                            ArrayRef<TileOperand> inputs,
                            const TileOperand &total, const Combiner &combiner,
                            function_ref<Value(ValueRange)> term) {
  SmallVector<AffineMap> maps;
  Values tiles;
  for (const TileOperand &operand :
       llvm::concat<const TileOperand>(inputs, ArrayRef(total))) {
    tiles.push_back(operand.tile);
    maps.push_back(AffineMap::get(
        loops, 0,
        llvm::map_to_vector(operand.loops,
                            [&](int64_t loop) {
                              return loop < 0 ? builder.getAffineConstantExpr(0)
                                              : builder.getAffineDimExpr(loop);
                            }),
        builder.getContext()));
  }
  SmallVector<utils::IteratorType> kinds;
  for (int64_t loop = 0; loop < loops; ++loop)
    kinds.push_back(llvm::is_contained(total.loops, loop)
                        ? utils::IteratorType::parallel
                        : utils::IteratorType::reduction);
  auto op = linalg::GenericOp::create(builder, ValueRange(tiles).drop_back(),
                                      total.tile, maps, kinds,
                                      [](OpBuilder &, Location, ValueRange) {});
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(op.getBody());
  ValueRange elements = op.getBody()->getArguments();
  linalg::YieldOp::create(
      builder,
      combiner.combine(builder, elements.back(), term(elements.drop_back())));
}

/// The op that multiplies for `term`, and its operands before they were
/// widened.
static std::pair<Operation *, std::array<Value, 2>> findFactors(Value term) {
  // A narrow product of integers would wrap around before it is widened.
  if (auto wider = term.getDefiningOp<arith::ExtFOp>())
    term = wider.getIn();
  Operation *op = term.getDefiningOp();
  if (!isa_and_present<arith::MulFOp, arith::MulIOp>(op))
    return {};
  std::array factors = {op->getOperand(0), op->getOperand(1)};
  for (Value &factor : factors)
    while (isa_and_present<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(
        factor.getDefiningOp()))
      factor = factor.getDefiningOp()->getOperand(0);
  return {op, factors};
}

bool heddle::isProductOf(Value term, ValueRange factors) {
  std::array<Value, 2> own = findFactors(term).second;
  return std::is_permutation(own.begin(), own.end(), factors.begin(),
                             factors.end());
}

int64_t heddle::findMatrixBytes(Value term, const Combiner &sum,
                                const Target &target) {
  auto [op, factors] = findFactors(term);
  if (!op || !target.hasMatrixInstructions ||
      sum.kind != vector::CombiningKind::ADD)
    return 0;
  Type type = factors.front().getType();
  bool isSigned = llvm::all_of(op->getOperands(), [&](Value operand) {
    auto wider = operand.getDefiningOp<arith::ExtSIOp>();
    return wider && wider.getIn().getType() == type;
  });
  bool suits =
      sum.getType().isF32()
          ? type.isF16() || type.isBF16() ||
                (target.hasWarpgroupInstructions &&
                 isa<Float8E4M3FNType, Float8E5M2Type>(type)) ||
                (type.isF32() && op->hasAttr(kTf32AttrName))
          : sum.getType().isInteger(32) && type.isInteger(8) && isSigned;
  return suits && type == factors.back().getType()
             ? type.getIntOrFloatBitWidth() / 8
             : 0;
}
