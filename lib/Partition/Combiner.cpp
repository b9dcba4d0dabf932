#include "Combiner.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"

using namespace mlir;
using namespace heddle;

std::optional<Combiner> Combiner::match(Operation *op) {
  std::optional<vector::CombiningKind> kind = linalg::getCombinerOpKind(op);
  if (!kind || op->hasAttr(kOrderedAttrName))
    return std::nullopt;
  Type type = op->getResult(0).getType();
  if (type.isSignlessIntOrIndex()) {
    unsigned width = type.isIndex() ? IndexType::kInternalStorageBitWidth
                                    : type.getIntOrFloatBitWidth();
    using Kind = vector::CombiningKind;
    APInt neutral = *kind == Kind::MUL     ? APInt(width, 1)
                    : *kind == Kind::MINSI ? APInt::getSignedMaxValue(width)
                    : *kind == Kind::MAXSI ? APInt::getSignedMinValue(width)
                    : *kind == Kind::AND || *kind == Kind::MINUI
                        ? APInt::getAllOnes(width)
                        : APInt::getZero(width);
    return Combiner{*kind, IntegerAttr::get(type, neutral)};
  }
  if (!isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type))
    return std::nullopt;
  // Only -0.0 leaves every sum as it is.
  double neutral = isa<arith::AddFOp>(op)       ? -0.0
                   : isa<arith::MulFOp>(op)     ? 1
                   : isa<arith::MaximumFOp>(op) ? -INFINITY
                   : isa<arith::MinimumFOp>(op) ? INFINITY
                                                : NAN;
  return Combiner{
      *kind,
      FloatAttr::get(type.isF64() ? type : Float32Type::get(op->getContext()),
                     neutral)};
}

std::optional<std::vector<Combiner>> Combiner::matchAll(scf::ParallelOp loop) {
  std::vector<Combiner> combiners;
  for (Region &region : loop.getBody()->getTerminator()->getRegions()) {
    Operation *op =
        region.front().getTerminator()->getOperand(0).getDefiningOp();
    std::optional<Combiner> combiner = op ? Combiner::match(op) : std::nullopt;
    if (!combiner || region.front().getOperations().size() != 2 ||
        !llvm::all_of(region.getArguments(), [&](Value argument) {
          return llvm::is_contained(op->getOperands(), argument);
        }))
      return std::nullopt;
    combiners.push_back(*combiner);
  }
  return combiners;
}

Value Combiner::getNeutral(ImplicitLocOpBuilder &builder, int64_t lanes) const {
  if (lanes == 1)
    return arith::ConstantOp::create(builder, neutral);
  return arith::ConstantOp::create(
      builder, DenseElementsAttr::get(VectorType::get(lanes, getType()),
                                      Attribute(neutral)));
}

Value Combiner::combine(ImplicitLocOpBuilder &builder, Value total,
                        Value term) const {
  if (term.getType() != total.getType())
    term = arith::ExtFOp::create(builder, total.getType(), term);
  return vector::makeArithReduction(builder, builder.getLoc(), kind, term,
                                    total);
}

Value Combiner::finish(ImplicitLocOpBuilder &builder, Value total, Value start,
                       Type type) const {
  if (start)
    total = combine(builder, total, start);
  if (type == getType())
    return total;
  if (auto vector = dyn_cast<VectorType>(total.getType()))
    type = vector.clone(type);
  return arith::TruncFOp::create(builder, type, total);
}
