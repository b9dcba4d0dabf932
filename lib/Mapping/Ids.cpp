#include "Ids.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;
using namespace heddle;

Value Ids::getInput(Location loc, unsigned position) {
  Value &input = inputs[position];
  if (input)
    return input;
  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPointToStart(&entry);
  auto axis = static_cast<gpu::Dimension>(position % 3);
  if (position < 3)
    input = hooks.buildThreadId ? hooks.buildThreadId(rewriter, loc, axis)
                                : gpu::ThreadIdOp::create(rewriter, loc, axis);
  else if (position < kNumIdDims)
    input = hooks.buildBlockId ? hooks.buildBlockId(rewriter, loc, axis)
                               : gpu::BlockIdOp::create(rewriter, loc, axis);
  else
    input = gpu::GridDimOp::create(rewriter, loc, axis);
  return input;
}

OpFoldResult Ids::get(Location loc, AffineExpr expr) {
  SmallVector<OpFoldResult> operands;
  SmallVector<AffineExpr> renamed;
  for (unsigned position = 0; position < inputs.size(); ++position) {
    renamed.push_back(rewriter.getAffineSymbolExpr(operands.size()));
    if (position < kNumIdDims ? expr.isFunctionOfDim(position)
                              : expr.isFunctionOfSymbol(position - kNumIdDims))
      operands.push_back(getInput(loc, position));
  }
  return buildAffine(
      rewriter, loc,
      expr.replaceDimsAndSymbols(ArrayRef(renamed).take_front(kNumIdDims),
                                 ArrayRef(renamed).drop_front(kNumIdDims)),
      operands);
}

Value Ids::getValue(Location loc, AffineExpr expr) {
  return getValueOrCreateConstantIndexOp(rewriter, loc, get(loc, expr));
}

Value Ids::test(Location loc, ArrayRef<IdBound> bounds) {
  Value all;
  for (const IdBound &bound : bounds) {
    bool isFirst = bound.limit == 1;
    Value id = getValue(loc, bound.id);
    Value limit = arith::ConstantIndexOp::create(rewriter, loc,
                                                 isFirst ? 0 : bound.limit);
    all = conjoin(rewriter, loc, all,
                  arith::CmpIOp::create(rewriter, loc,
                                        isFirst ? arith::CmpIPredicate::eq
                                                : arith::CmpIPredicate::ult,
                                        id, limit));
  }
  return all;
}

Value heddle::conjoin(OpBuilder &builder, Location loc, Value a, Value b) {
  if (!a || !b)
    return a ? a : b;
  return arith::AndIOp::create(builder, loc, a, b);
}

OpFoldResult heddle::buildAffine(OpBuilder &builder, Location loc,
                                 AffineExpr expr,
                                 ArrayRef<OpFoldResult> operands) {
  SmallVector<AffineExpr> replacements;
  SmallVector<Value> values;
  for (OpFoldResult operand : operands) {
    if (std::optional<int64_t> constant = getConstantIntValue(operand)) {
      replacements.push_back(builder.getAffineConstantExpr(*constant));
      continue;
    }
    replacements.push_back(builder.getAffineSymbolExpr(values.size()));
    values.push_back(cast<Value>(operand));
  }
  expr = expr.replaceSymbols(replacements);
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return builder.getIndexAttr(constant.getValue());
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return values[symbol.getPosition()];
  // The iterators of affine loops cannot stand as symbols.
  if (llvm::any_of(values, [](Value value) {
        return affine::isValidDim(value) && !affine::isValidSymbol(value);
      }))
    return affine::expandAffineExpr(builder, loc, expr, {}, values);
  return affine::AffineApplyOp::create(
             builder, loc, AffineMap::get(0, values.size(), expr), values)
      .getResult();
}

OpFoldResult heddle::buildTrips(OpBuilder &builder, const MappedLoop &loop,
                                unsigned dim) {
  if (ShapedType::isStatic(loop.trips[dim]))
    return builder.getIndexAttr(loop.trips[dim]);
  Location loc = loop.op.getLoc();
  auto toValue = [&](OpFoldResult value) {
    return getValueOrCreateConstantIndexOp(builder, loc, value);
  };
  OpFoldResult lb = loop.op.getMixedLowerBound()[dim];
  Value first = toValue(lb), end = toValue(loop.op.getMixedUpperBound()[dim]);
  // In this order nothing wraps, if the span is read as unsigned.
  Value span = builder.createOrFold<arith::SubIOp>(
      loc, arith::MaxSIOp::create(builder, loc, end, first), first);
  OpFoldResult step = loop.op.getMixedStep()[dim];
  if (std::optional<int64_t> constant = getConstantIntValue(step);
      constant && (*constant == 1 || getConstantIntValue(lb) >= 0))
    return buildAffine(builder, loc,
                       builder.getAffineSymbolExpr(0).ceilDiv(*constant),
                       {span});
  // This may run where the loop would not, and where its step is not positive.
  Value divisor = arith::MaxSIOp::create(builder, loc, toValue(step),
                                         toValue(builder.getIndexAttr(1)));
  return arith::CeilDivUIOp::create(builder, loc, span, divisor).getResult();
}

OpFoldResult heddle::buildTrips(OpBuilder &builder, const MappedLoop &loop,
                                ArrayRef<unsigned> dims) {
  AffineExpr product = builder.getAffineConstantExpr(1);
  SmallVector<OpFoldResult> counts;
  for (unsigned dim : dims) {
    product = product * builder.getAffineSymbolExpr(counts.size());
    counts.push_back(buildTrips(builder, loop, dim));
  }
  return buildAffine(builder, loop.op.getLoc(), product, counts);
}
