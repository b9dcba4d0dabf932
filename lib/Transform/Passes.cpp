#include "heddle/Transform/Passes.h"

#include "Planning.h"
#include "Tile/Distribute.h"
#include "heddle/Transform/TransformOps.h"
#include "mlir/Dialect/GPU/TransformOps/GPUTransformOps.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::transform;

namespace heddle {
#define GEN_PASS_DEF_HEDDLEMAP
#define GEN_PASS_DEF_HEDDLEADOPTSCHEDULE
#include "heddle/Transform/Passes.h.inc"
} // namespace heddle

using namespace heddle;

/// Replaces `op` by an `OurOp`, which has attributes of the same names.
template <typename OurOp>
static Operation *adopt(Operation *op) {
  NamedAttrList attributes(op->getAttrDictionary());
  // Upstream fills in its default, which must not override the target's.
  if (auto threads = dyn_cast<MapNestedForallToThreads>(op);
      threads && static_cast<int64_t>(threads.getWarpSize()) ==
                     getDefaultTarget().warpSize)
    attributes.erase(threads.getWarpSizeAttrName());
  IRRewriter rewriter(op);
  return rewriter.replaceOpWithNewOp<OurOp>(op, op->getResultTypes(),
                                            op->getOperands(), attributes);
}

void heddle::adoptSchedule(Operation *root, StringRef target) {
  root->walk([&](Operation *op) {
    if (isa<MapForallToBlocks>(op))
      op = adopt<HeddleMapForallToBlocksOp>(op);
    else if (isa<MapNestedForallToThreads>(op))
      op = adopt<HeddleMapNestedForallToThreadsOp>(op);
    if (isa<HeddleMapForallToBlocksOp, HeddleMapNestedForallToThreadsOp,
            HeddleMapForallOp, HeddleScheduleOp, HeddleDistributeOp>(op) &&
        !target.empty() && !op->getAttr("target"))
      op->setAttr("target", StringAttr::get(op->getContext(), target));
  });
}

namespace {
struct AdoptSchedulePass
    : heddle::impl::HeddleAdoptScheduleBase<AdoptSchedulePass> {
  using Base::Base;
  void runOnOperation() override { adoptSchedule(getOperation(), target); }
};

struct MapPass : heddle::impl::HeddleMapBase<MapPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    getMappingDialects(registry);
    getTileDialects(registry);
  }

  void count(const KernelPlans &plans) {
    uint64_t loops = 0, bytes = 0, barriers = 0, warpSyncs = 0;
    for (const std::unique_ptr<KernelPlan> &plan : plans) {
      loops += plan->scopes.size() - 1;
      bytes += plan->addedBytes;
      for (const PlacedSync &sync : plan->getSyncs())
        ++(sync.isBlockWide || sync.isNamed ? barriers : warpSyncs);
    }
    numKernels += plans.size();
    numLoops += loops;
    numWorkgroupBytes += bytes;
    numBarriers += barriers;
    numWarpSyncs += warpSyncs;
    // Release builds of MLIR take the flag, but have no statistics to print.
    llvm::cl::Option *flag =
        llvm::cl::getRegisteredOptions().lookup("mlir-pass-statistics");
    if (!LLVM_ENABLE_STATS && flag && flag->getNumOccurrences() != 0)
      llvm::errs() << llvm::formatv(
          "HeddleMap\n  (S) {0} barriers\n  (S) {1} kernels\n  (S) {2} loops\n"
          "  (S) {3} warp-syncs\n  (S) {4} workgroup-bytes\n",
          barriers, plans.size(), loops, warpSyncs, bytes);
  }

  void runOnOperation() override {
    MappingOptions options;
    options.target = findTarget(target);
    if (!options.target) {
      emitError(getOperation()->getLoc(), describeUnknownTarget(target));
      return signalPassFailure();
    }
    IRRewriter rewriter(&getContext());
    if (failed(distributeTiles(rewriter, getOperation(),
                               {options.target, 0, /*onlyAutomatic=*/true})))
      return signalPassFailure();
    FailureOr<KernelPlans> plans = planInParallel(getOperation(), options);
    if (failed(plans))
      return signalPassFailure();
    count(*plans);
    for (const std::unique_ptr<KernelPlan> &plan : *plans)
      applyPlan(rewriter, *plan);
  }
};
} // namespace
