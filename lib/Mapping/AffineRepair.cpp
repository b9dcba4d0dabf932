#include "AffineRepair.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;
using namespace mlir::affine;

static bool restrictsOperands(Operation *op) {
  return isa<AffineReadOpInterface, AffineWriteOpInterface, AffinePrefetchOp,
             AffineForOp, AffineIfOp, AffineParallelOp>(op);
}

static bool isValid(Operation *op) {
  ScopedDiagnosticHandler quiet(op->getContext(), [](Diagnostic &) {});
  return succeeded(op->getName().verifyInvariants(op));
}

void heddle::repairAffineOps(RewriterBase &rewriter, Block &kernel) {
  WalkResult search = kernel.walk([](Operation *op) {
    return restrictsOperands(op) && !isValid(op) ? WalkResult::interrupt()
                                                 : WalkResult::advance();
  });
  if (!search.wasInterrupted())
    return;
  MLIRContext *context = rewriter.getContext();
  RewritePatternSet patterns(context);
  populateAffineToStdConversionPatterns(patterns);
  populateAffineToVectorConversionPatterns(patterns);
  ConversionTarget target(*context);
  target.markUnknownOpDynamicallyLegal([](Operation *op) {
    return !restrictsOperands(op) && !isa<AffineApplyOp, AffineYieldOp>(op);
  });
  ConversionConfig config;
  config.listener =
      dyn_cast_if_present<RewriterBase::Listener>(rewriter.getListener());
  // What is left, the verifier reports.
  (void)applyPartialConversion(
      llvm::to_vector(llvm::make_pointer_range(kernel)), target,
      std::move(patterns), config);
}
