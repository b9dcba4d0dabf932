#include "Simplify.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace heddle;

void heddle::copyFirst(OpOperand &init) {
  Operation *op = init.getOwner();
  op->getContext()->loadDialect<bufferization::BufferizationDialect>();
  OpBuilder builder(op);
  init.set(bufferization::AllocTensorOp::create(
      builder, NameLoc::get(builder.getStringAttr(kCopyLocName), op->getLoc()),
      cast<RankedTensorType>(init.get().getType()), ValueRange(), init.get()));
}

/// Bufferization takes an op that ignores the old value to write every element.
static void keepInitialValues(linalg::LinalgOp op) {
  for (OpOperand &init : op.getDpsInitsMutable()) {
    Operation *maker = init.get().getDefiningOp();
    if (!isa<RankedTensorType>(init.get().getType()) ||
        op.payloadUsesValueFromOperand(&init) ||
        isa_and_present<tensor::EmptyOp>(maker) ||
        (isa_and_present<bufferization::AllocTensorOp>(maker) &&
         maker->hasOneUse()))
      continue;
    AffineMap map = op.getMatchingIndexingMap(&init);
    bool covers = map.isProjectedPermutation();
    // A loop that is not the output's may have no iterations.
    for (auto [dim, size] : llvm::enumerate(op.getStaticLoopRanges()))
      covers &= map.isFunctionOfDim(dim) || size > 0;
    if (!covers)
      copyFirst(init);
  }
}

/// MLIR folds atan2 of two zeros to NaN. A one in place of the second, with its
/// sign, gives the same angle.
static void avoidZeros(math::Atan2Op op) {
  constexpr StringLiteral done = "heddle.guarded";
  Type type = op.getType();
  auto shaped = dyn_cast<ShapedType>(type);
  if (op->hasAttr(done) || (shaped && !shaped.hasStaticShape()))
    return;
  op->getContext()->loadDialect<arith::ArithDialect>();
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  op->setAttr(done, builder.getUnitAttr());
  Value zero = arith::ConstantOp::create(builder, builder.getZeroAttr(type));
  auto isZero = [&](Value value) {
    return arith::CmpFOp::create(builder, arith::CmpFPredicate::OEQ, value,
                                 zero);
  };
  Value first = isZero(op.getLhs()), second = isZero(op.getRhs());
  Value unit = math::CopySignOp::create(
      builder, arith::ConstantOp::create(builder, builder.getOneAttr(type)),
      op.getRhs());
  op.getRhsMutable().assign(arith::SelectOp::create(
      builder, arith::AndIOp::create(builder, first, second), unit,
      op.getRhs()));
}

/// Bufferization would insert the empty source past the end of the result.
static void avoidEmptySource(tensor::PadOp op) {
  if (!llvm::is_contained(op.getSourceType().getShape(), 0) ||
      !op.getResultType().hasStaticShape())
    return;
  IRRewriter rewriter(op);
  auto all = tensor::GenerateOp::create(rewriter, op.getLoc(),
                                        op.getResultType(), ValueRange());
  all.getBody().takeBody(op.getRegion());
  rewriter.replaceOp(op, all);
}

void heddle::guardFolds(Operation *root) { root->walk(avoidZeros); }

void heddle::guardUpstream(Operation *root) {
  guardFolds(root);
  root->walk(keepInitialValues);
  root->walk(avoidEmptySource);
}

/// Whether the cast `op` of a cast gives back what that was given.
static bool losesNoBits(Operation *op) {
  auto width = [](Type type) {
    type = getElementTypeOrSelf(type);
    return type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  };
  return width(op->getOperand(0).getType()) >=
         width(op->getResult(0).getType());
}

using Condition = bool (*)(Operation *);

/// When the pattern of this name is right; null if always.
static Condition findCondition(StringRef name) {
  if (name.contains("EraseIdentityLinalgOp"))
    return [](Operation *op) {
      return llvm::all_of(cast<linalg::LinalgOp>(op).getIndexingMapsArray(),
                          [](AffineMap map) { return map.isPermutation(); });
    };
  if (name.contains("IndexCastOfIndexCast") ||
      name.contains("IndexCastUIOfIndexCastUI"))
    return losesNoBits;
  // It ignores strides, and padding that overwrites an earlier slice.
  if (name.contains("FoldInsertPadIntoFill"))
    return [](Operation *op) {
      return cast<tensor::InsertSliceOp>(op).hasUnitStride() &&
             op->getOperand(1).getDefiningOp<linalg::FillOp>();
    };
  return nullptr;
}

namespace {
class Guarded : public RewritePattern {
public:
  Guarded(std::unique_ptr<RewritePattern> pattern, OperationName root,
          Condition holds)
      : RewritePattern(root.getStringRef(), pattern->getBenefit(),
                       pattern->getContext()),
        inner(std::move(pattern)), holds(holds) {}
  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    return holds(op) ? inner->matchAndRewrite(op, rewriter) : failure();
  }

private:
  std::unique_ptr<RewritePattern> inner;
  Condition holds;
};
} // namespace

void heddle::canonicalize(Operation *root) {
  guardFolds(root);
  MLIRContext *context = root->getContext();
  RewritePatternSet patterns(context);
  for (Dialect *dialect : context->getLoadedDialects())
    dialect->getCanonicalizationPatterns(patterns);
  for (RegisteredOperationName op : context->getRegisteredOperations())
    op.getCanonicalizationPatterns(patterns, context);
  for (std::unique_ptr<RewritePattern> &pattern : patterns.getNativePatterns())
    if (std::optional<OperationName> op = pattern->getRootKind())
      if (Condition holds = findCondition(pattern->getDebugName()))
        pattern = std::make_unique<Guarded>(std::move(pattern), *op, holds);
  (void)applyPatternsGreedily(
      root, std::move(patterns),
      GreedyRewriteConfig()
          .setUseTopDownTraversal()
          .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Normal));
}
