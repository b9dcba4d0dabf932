#include "Softmax.h"
#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace heddle;

/// The exponential, if `total` is the sum of `exp(x - max(x))` over a row.
static math::ExpOp findPowers(const Fusion &fusion, Value total) {
  using Kind = vector::CombiningKind;
  Reduction sum = fusion.reductions.lookup(total);
  auto power = sum.term ? sum.term.getDefiningOp<math::ExpOp>() : nullptr;
  auto gap =
      power ? power.getOperand().getDefiningOp<arith::SubFOp>() : nullptr;
  if (!gap || !total.getType().isF32() || sum.combiner.kind != Kind::ADD ||
      (sum.start && !matchPattern(sum.start, m_AnyZeroFloat())))
    return nullptr;
  Reduction peak = fusion.reductions.lookup(gap.getRhs());
  // A larger start could make every term underflow.
  APFloat start(0.0);
  bool startsLow =
      !peak.start ||
      (matchPattern(peak.start, m_ConstantFloat(&start)) &&
       (start.isNaN() ||
        (start.isNegative() && (start.isInfinity() || start.isLargest()))));
  return peak.term == gap.getLhs() && startsLow &&
                 llvm::is_contained({Kind::MAXIMUMF, Kind::MAXNUMF},
                                    peak.combiner.kind)
             ? power
             : nullptr;
}

void heddle::relaxSoftmax(Fusion &fusion) {
  for (auto quotient :
       llvm::make_early_inc_range(fusion.body.getOps<arith::DivFOp>())) {
    math::ExpOp power = findPowers(fusion, quotient.getRhs());
    if (!power || quotient.getLhs() != power)
      continue;
    power.setFastmath(arith::FastMathFlags::afn);
    ImplicitLocOpBuilder builder(quotient.getLoc(), quotient.getContext());
    builder.setInsertionPoint(quotient);
    Value scale = arith::DivFOp::create(
        builder, arith::ConstantOp::create(builder, builder.getF32FloatAttr(1)),
        quotient.getRhs());
    Operation *product = arith::MulFOp::create(builder, power, scale);
    // As a quotient, it was rounded.
    product->setAttr(kRoundedAttrName, builder.getUnitAttr());
    Value old = quotient, result = product->getResult(0);
    old.replaceAllUsesWith(result);
    for (Value &stored : llvm::make_first_range(fusion.stores))
      stored = stored == old ? result : stored;
    for (Reduction &reduction : llvm::make_second_range(fusion.reductions))
      for (Value *used : {&reduction.start, &reduction.term})
        *used = *used == old ? result : *used;
  }
}
