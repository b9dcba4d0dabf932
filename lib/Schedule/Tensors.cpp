#include "heddle/Schedule/Schedule.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"

using namespace mlir;
using namespace heddle;
using linalg::GenericOp;

/// Whether some element of `operand` is used for several results of `op`.
static bool isReused(GenericOp op, OpOperand &operand) {
  return op.getMatchingIndexingMap(&operand).getNumResults() < op.getNumLoops();
}

/// Fuses one producer into `consumer`, and returns the new op, or null.
static GenericOp fuseOne(RewriterBase &rewriter, GenericOp consumer) {
  for (OpOperand *operand : consumer.getDpsInputOperands()) {
    auto producer = operand->get().getDefiningOp<GenericOp>();
    // A contraction would compute the producer again for each use.
    if (!producer || !producer->hasOneUse() ||
        producer->getBlock() != consumer->getBlock() ||
        !isMemoryEffectFree(producer) ||
        (consumer.getNumReductionLoops() != 0 && isReused(consumer, *operand) &&
         producer.getBlock()->getOperations().size() > 1) ||
        !linalg::areElementwiseOpsFusable(operand))
      continue;
    rewriter.setInsertionPoint(consumer);
    std::optional<linalg::ElementwiseOpFusionResult> fused =
        linalg::fuseElementwiseOps(rewriter, operand);
    if (!fused)
      continue;
    for (auto [old, replacement] : fused->replacements)
      rewriter.replaceAllUsesWith(old, replacement);
    rewriter.eraseOp(consumer);
    rewriter.eraseOp(producer);
    return cast<GenericOp>(fused->fusedOp);
  }
  return nullptr;
}

void heddle::fuseTensorOps(Operation *root) {
  IRRewriter rewriter(root->getContext());
  SmallVector<linalg::LinalgOp> ops;
  root->walk([&](linalg::LinalgOp op) {
    if (op.hasPureTensorSemantics())
      ops.push_back(op);
  });
  // Producers come first, so each is final by the time that it is fused.
  for (linalg::LinalgOp op : ops) {
    rewriter.setInsertionPoint(op);
    auto generic = dyn_cast<GenericOp>(*op);
    if (!generic)
      generic = linalg::generalizeNamedOp(rewriter, op).value_or(nullptr);
    while (generic)
      generic = fuseOne(rewriter, generic);
  }
}
