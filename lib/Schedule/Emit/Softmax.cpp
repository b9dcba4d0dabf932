#include "Softmax.h"
#include "Partition/Attention.h"
#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace heddle;

void heddle::relaxSoftmax(Fusion &fusion) {
  for (auto quotient :
       llvm::make_early_inc_range(fusion.body.getOps<arith::DivFOp>())) {
    math::ExpOp power =
        findPowers(fusion, quotient.getRhs(), /*allowsCasts=*/false);
    if (!power || quotient.getLhs() != power || !power.getType().isF32())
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
