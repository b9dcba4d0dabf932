#include "Expand.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace heddle;

static bool isSmall(Type type) {
  auto element = dyn_cast<FloatType>(getElementTypeOrSelf(type));
  return element && element.getWidth() == 8 &&
         APFloat::semanticsHasZero(element.getFloatSemantics());
}

namespace {
/// Converts between one small type and f32 or f64.
class Converter {
public:
  Converter(ImplicitLocOpBuilder &builder, Type small, FloatType wideElement)
      : builder(builder), small(small),
        wide(cloneWithElement(small, wideElement)),
        word(cloneWithElement(small,
                              builder.getIntegerType(wideElement.getWidth()))),
        byte(cloneWithElement(small, builder.getI8Type())),
        narrowSemantics(
            cast<FloatType>(getElementTypeOrSelf(small)).getFloatSemantics()),
        wideSemantics(wideElement.getFloatSemantics()),
        width(wideElement.getWidth()),
        shift(APFloat::semanticsPrecision(wideSemantics) -
              APFloat::semanticsPrecision(narrowSemantics)),
        bias(APFloat::semanticsMinExponent(narrowSemantics) -
             APFloat::semanticsMinExponent(wideSemantics)) {}

  Value extend(Value value);
  Value truncate(Value value);

private:
  using Predicate = arith::CmpIPredicate;

  Value constant(uint64_t bits) {
    return createScalarOrSplatConstant(builder, builder.getLoc(), word,
                                       APInt(width, bits));
  }
  template <typename Op>
  Value apply(Value value, uint64_t bits) {
    return Op::create(builder, value, constant(bits));
  }
  Value choose(Predicate predicate, Value value, uint64_t bound, Value yes,
               Value no) {
    return arith::SelectOp::create(
        builder,
        arith::CmpIOp::create(builder, predicate, value, constant(bound)), yes,
        no);
  }
  Value asFloat(Value bits) {
    return arith::BitcastOp::create(builder, wide, bits);
  }
  Value asBits(Value value) {
    return arith::BitcastOp::create(builder, word, value);
  }
  static uint64_t getBits(const APFloat &value) {
    return value.bitcastToAPInt().getZExtValue();
  }
  uint64_t getPower(int exponent) const {
    return getBits(scalbn(APFloat::getOne(wideSemantics), exponent,
                          APFloat::rmNearestTiesToEven));
  }
  uint64_t getNan() const { return getBits(APFloat::getNaN(narrowSemantics)); }
  uint64_t getLargest() const {
    return getBits(APFloat::getLargest(narrowSemantics));
  }

  ImplicitLocOpBuilder &builder;
  Type small, wide, word, byte;
  const llvm::fltSemantics &narrowSemantics, &wideSemantics;
  unsigned width, shift;
  int bias;
};
} // namespace

Value Converter::extend(Value value) {
  Value bits = arith::ExtUIOp::create(
      builder, word, arith::BitcastOp::create(builder, byte, value));
  Value size = apply<arith::AndIOp>(bits, 0x7f),
        nan = constant(getBits(APFloat::getNaN(wideSemantics)));
  // In place but for its bias, which a product mends for subnormals too.
  Value result = asBits(
      arith::MulFOp::create(builder, asFloat(apply<arith::ShLIOp>(size, shift)),
                            asFloat(constant(getPower(bias)))));
  result = choose(Predicate::ugt, size, getLargest(), nan, result);
  if (APFloat::semanticsHasInf(narrowSemantics))
    result = choose(Predicate::eq, size, getLargest() + 1,
                    constant(getBits(APFloat::getInf(wideSemantics))), result);
  result = choose(Predicate::eq, bits, getNan(), nan, result);
  return asFloat(arith::OrIOp::create(
      builder, result,
      apply<arith::ShLIOp>(apply<arith::AndIOp>(bits, 0x80), width - 8)));
}

/// Rounds to nearest even. What is too large becomes infinite, or else NaN.
Value Converter::truncate(Value value) {
  Value bits = asBits(value),
        size = apply<arith::AndIOp>(
            bits, llvm::maskTrailingOnes<uint64_t>(width - 1));
  int least = APFloat::semanticsMinExponent(narrowSemantics);
  unsigned fraction = APFloat::semanticsPrecision(wideSemantics) - 1;
  Value odd = apply<arith::AndIOp>(apply<arith::ShRUIOp>(size, shift), 1);
  Value normal = apply<arith::ShRUIOp>(
      apply<arith::SubIOp>(
          arith::AddIOp::create(
              builder,
              apply<arith::AddIOp>(size, (uint64_t{1} << (shift - 1)) - 1),
              odd),
          static_cast<uint64_t>(bias) << fraction),
      shift);
  // The sum's last bit is worth the least subnormal.
  uint64_t anchor = getPower(least + static_cast<int>(shift));
  Value subnormal = apply<arith::SubIOp>(
      asBits(arith::AddFOp::create(builder, asFloat(size),
                                   asFloat(constant(anchor)))),
      anchor);
  Value result =
      choose(Predicate::ult, size, getPower(least), subnormal, normal);
  result = choose(Predicate::ugt, result, getLargest(),
                  constant(APFloat::semanticsHasInf(narrowSemantics)
                               ? getLargest() + 1
                               : getNan()),
                  result);
  result = choose(Predicate::ugt, size, getBits(APFloat::getInf(wideSemantics)),
                  constant(getNan()), result);
  Value sign =
      apply<arith::AndIOp>(apply<arith::ShRUIOp>(bits, width - 8), 0x80);
  // Where NaN takes the place of -0, zero has no sign.
  if (getNan() == 0x80)
    sign = choose(Predicate::eq, result, 0, result, sign);
  return arith::BitcastOp::create(
      builder, small,
      arith::TruncIOp::create(builder, byte,
                              arith::OrIOp::create(builder, result, sign)));
}

/// Converts `value` to `type`, of which either may be small.
static Value convert(ImplicitLocOpBuilder &builder, Value value, Type type) {
  if (isSmall(value.getType()))
    value =
        Converter(builder, value.getType(), builder.getF32Type()).extend(value);
  auto element = cast<FloatType>(getElementTypeOrSelf(value));
  Type plain = isSmall(type)
                   ? cloneWithElement(
                         type, element.isF64() ? element : builder.getF32Type())
                   : type;
  if (plain != value.getType())
    value =
        getElementTypeOrSelf(plain).getIntOrFloatBitWidth() > element.getWidth()
            ? Value(arith::ExtFOp::create(builder, plain, value))
            : Value(arith::TruncFOp::create(builder, plain, value));
  return isSmall(type) ? Converter(builder, type,
                                   cast<FloatType>(getElementTypeOrSelf(plain)))
                             .truncate(value)
                       : value;
}

void heddle::expandSmallFloats(ModuleOp module) {
  module.walk([](Operation *op) {
    bool computes =
        isa_and_present<arith::ArithDialect, math::MathDialect>(
            op->getDialect()) &&
        !isa<arith::ConstantOp, arith::BitcastOp, arith::SelectOp>(op);
    if (!computes || (llvm::none_of(op->getOperandTypes(), isSmall) &&
                      llvm::none_of(op->getResultTypes(), isSmall)))
      return;
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    if (auto narrow = dyn_cast<arith::TruncFOp>(op);
        narrow && narrow.getRoundingmode().value_or(
                      arith::RoundingMode::to_nearest_even) !=
                      arith::RoundingMode::to_nearest_even)
      return;
    if (isa<arith::ExtFOp, arith::TruncFOp>(op)) {
      op->getResult(0).replaceAllUsesWith(
          convert(builder, op->getOperand(0), op->getResult(0).getType()));
      return op->erase();
    }
    auto widen = [&](Type type) {
      return cloneWithElement(type, builder.getF32Type());
    };
    for (OpOperand &operand : op->getOpOperands())
      if (Type type = operand.get().getType(); isSmall(type))
        operand.set(convert(builder, operand.get(), widen(type)));
    builder.setInsertionPointAfter(op);
    for (Value result : op->getResults())
      if (Type type = result.getType(); isSmall(type)) {
        auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
        result.setType(widen(type));
        Value rounded = convert(builder, result, type);
        for (OpOperand *use : uses)
          use->set(rounded);
      }
  });
}
