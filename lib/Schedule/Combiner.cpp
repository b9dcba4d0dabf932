#include "Combiner.h"

#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"

using namespace mlir;
using namespace heddle;

std::optional<Combiner> Combiner::match(Operation *op) {
  std::optional<vector::CombiningKind> kind = linalg::getCombinerOpKind(op);
  if (!kind)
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

Value Combiner::getNeutral(KernelBuilder &builder, int64_t lanes) const {
  if (lanes == 1)
    return arith::ConstantOp::create(builder, neutral);
  return arith::ConstantOp::create(
      builder, DenseElementsAttr::get(VectorType::get(lanes, getType()),
                                      Attribute(neutral)));
}

Value Combiner::combine(KernelBuilder &builder, Value total, Value term) const {
  if (term.getType() != total.getType())
    term = arith::ExtFOp::create(builder, total.getType(), term);
  return vector::makeArithReduction(builder, builder.getLoc(), kind, term,
                                    total);
}

Value Combiner::finish(KernelBuilder &builder, Value total, Value start,
                       Type type) const {
  if (start)
    total = combine(builder, total, start);
  if (type == getType())
    return total;
  if (auto vector = dyn_cast<VectorType>(total.getType()))
    type = vector.clone(type);
  return arith::TruncFOp::create(builder, type, total);
}

Values heddle::reduceAcrossThreads(KernelBuilder &builder, int64_t threads,
                                   ArrayRef<Combiner> combiners,
                                   function_ref<Values(Index)> body) {
  Values buffers, totals;
  for (const Combiner &combiner : combiners)
    buffers.push_back(builder.allocate(Index(threads), combiner.getType()));
  builder.forall(Level::Thread, threads, [&](Index thread) {
    for (auto [partial, buffer] : llvm::zip_equal(body(thread), buffers))
      builder.store(partial, buffer, thread);
  });
  for (auto [combiner, buffer] : llvm::zip(combiners, buffers))
    totals.push_back(
        ReduceOp::create(builder, combiner.getType(), combiner.kind, buffer));
  return totals;
}
