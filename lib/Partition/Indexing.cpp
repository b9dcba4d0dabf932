#include "Indexing.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace heddle;

static bool mayBeNegative(AffineExpr index) {
  if (auto constant = dyn_cast<AffineConstantExpr>(index))
    return constant.getValue() < 0;
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  return binary && binary.getKind() != AffineExprKind::Mod &&
         (mayBeNegative(binary.getLHS()) || mayBeNegative(binary.getRHS()));
}

Value heddle::buildIndex(ImplicitLocOpBuilder &builder, AffineExpr index,
                         ValueRange dims) {
  if (auto dim = dyn_cast<AffineDimExpr>(index))
    return dims[dim.getPosition()];
  if (auto constant = dyn_cast<AffineConstantExpr>(index))
    return arith::ConstantIndexOp::create(builder, constant.getValue());
  auto binary = cast<AffineBinaryOpExpr>(index);
  Value left = buildIndex(builder, binary.getLHS(), dims);
  Value right = buildIndex(builder, binary.getRHS(), dims);
  bool isSigned = mayBeNegative(binary.getLHS());
  auto divide = [&] {
    return isSigned ? builder.createOrFold<arith::FloorDivSIOp>(left, right)
                    : builder.createOrFold<arith::DivUIOp>(left, right);
  };
  switch (index.getKind()) {
  case AffineExprKind::Add:
    return builder.createOrFold<arith::AddIOp>(left, right);
  case AffineExprKind::Mul:
    return builder.createOrFold<arith::MulIOp>(left, right);
  case AffineExprKind::FloorDiv:
    return divide();
  case AffineExprKind::CeilDiv:
    return builder.createOrFold<arith::CeilDivSIOp>(left, right);
  default:
    return isSigned
               ? builder.createOrFold<arith::SubIOp>(
                     left, builder.createOrFold<arith::MulIOp>(divide(), right))
               : builder.createOrFold<arith::RemUIOp>(left, right);
  }
}
