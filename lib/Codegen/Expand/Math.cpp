#include "mlir/Dialect/Math/IR/Math.h"
#include "Codegen/Stages.h"
#include "Expand.h"
#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace heddle;

static arith::MulFOp findFusible(Value value) {
  auto product = value.getDefiningOp<arith::MulFOp>();
  return product && product->hasOneUse() &&
                 !product->hasAttr(kRoundedAttrName) && isOnDevice(product)
             ? product
             : nullptr;
}

/// Takes apart a product of vectors if each of its elements is used by itself,
/// once.
static void splitProduct(RewriterBase &rewriter, arith::MulFOp product) {
  llvm::SmallDenseSet<int64_t> places;
  if (product->hasAttr(kRoundedAttrName) ||
      !llvm::all_of(product->getUsers(), [&](Operation *user) {
        auto part = dyn_cast<vector::ExtractOp>(user);
        return part && !part.hasDynamicPosition() &&
               part.getStaticPosition().size() == 1 &&
               places.insert(part.getStaticPosition()[0]).second;
      }))
    return;
  for (Operation *user : llvm::to_vector(product->getUsers())) {
    rewriter.setInsertionPoint(user);
    ArrayRef<int64_t> place = cast<vector::ExtractOp>(user).getStaticPosition();
    Value a = vector::ExtractOp::create(rewriter, user->getLoc(),
                                        product.getLhs(), place),
          b = vector::ExtractOp::create(rewriter, user->getLoc(),
                                        product.getRhs(), place);
    rewriter.replaceOpWithNewOp<arith::MulFOp>(user, a, b);
  }
}

void heddle::fuseMultiplyAdds(ModuleOp module) {
  IRRewriter rewriter(module.getContext());
  SmallVector<arith::MulFOp> products;
  module.walk([&](arith::MulFOp product) { products.push_back(product); });
  for (arith::MulFOp product : products)
    splitProduct(rewriter, product);
  module.walk([&](Operation *sum) {
    if (!isa<arith::AddFOp, arith::SubFOp>(sum) ||
        !LLVM::isCompatibleFloatingPointType(
            getElementTypeOrSelf(sum->getResult(0))) ||
        !LLVM::isCompatibleType(sum->getResult(0).getType()))
      return;
    // The second is the newer term of a running sum.
    unsigned side = findFusible(sum->getOperand(1)) ? 1 : 0;
    arith::MulFOp product = findFusible(sum->getOperand(side));
    if (!product)
      return;
    rewriter.setInsertionPoint(sum);
    Value factor = product.getLhs(), addend = sum->getOperand(1 - side);
    if (Value &negated = side == 1 ? factor : addend; isa<arith::SubFOp>(sum))
      negated = arith::NegFOp::create(rewriter, sum->getLoc(), negated);
    rewriter.replaceOpWithNewOp<LLVM::FMAOp>(sum, factor, product.getRhs(),
                                             addend);
    rewriter.eraseOp(product);
  });
}

/// A float may not hold the exponent's last bit, which gives the sign.
static Value expandPower(ImplicitLocOpBuilder &builder, math::FPowIOp op) {
  Type type = op.getType(), integer = op.getRhs().getType();
  Type wide = cloneWithElement(type, builder.getF64Type());
  Value base = op.getLhs();
  if (type != wide)
    base = arith::ExtFOp::create(builder, wide, base);
  Value exponent = arith::SIToFPOp::create(builder, wide, op.getRhs());
  Value size = math::PowFOp::create(
      builder, math::AbsFOp::create(builder, base), exponent);
  Value isOdd = op.getRhs();
  if (Type bit = cloneWithElement(integer, builder.getI1Type()); bit != integer)
    isOdd = arith::TruncIOp::create(builder, bit, isOdd);
  Value power = arith::SelectOp::create(
      builder, isOdd, math::CopySignOp::create(builder, size, base), size);
  return type == wide ? power : arith::TruncFOp::create(builder, type, power);
}

void heddle::expandMath(ModuleOp module) {
  IRRewriter rewriter(module.getContext());
  module.walk([&](Operation *op) {
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    if (auto clamp = dyn_cast<math::ClampFOp>(op))
      rewriter.replaceOp(op, arith::MinimumFOp::create(
                                 builder,
                                 arith::MaximumFOp::create(
                                     builder, clamp.getValue(), clamp.getMin()),
                                 clamp.getMax()));
    else if (auto both = dyn_cast<math::SincosOp>(op))
      rewriter.replaceOp(op, {math::SinOp::create(builder, both.getOperand()),
                              math::CosOp::create(builder, both.getOperand())});
    else if (auto power = dyn_cast<math::FPowIOp>(op);
             power && !getElementTypeOrSelf(power.getRhs()).isInteger(32))
      rewriter.replaceOp(op, expandPower(builder, power));
  });
}

void heddle::keepExtremes(Operation *root) {
  IRRewriter rewriter(root->getContext());
  root->walk([&](Operation *op) {
    auto replace = [&](auto intrinsic) {
      rewriter.setInsertionPoint(op);
      if (Type type = op->getResult(0).getType(); LLVM::isCompatibleType(type))
        rewriter.replaceOpWithNewOp<decltype(intrinsic)>(op, op->getOperand(0),
                                                         op->getOperand(1));
    };
    if (isa<arith::MaxNumFOp>(op))
      replace(LLVM::MaxNumOp());
    else if (isa<arith::MinNumFOp>(op))
      replace(LLVM::MinNumOp());
    else if (isa<arith::MaximumFOp>(op))
      replace(LLVM::MaximumOp());
    else if (isa<arith::MinimumFOp>(op))
      replace(LLVM::MinimumOp());
  });
}
