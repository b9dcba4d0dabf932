#include "heddle/Transform/Passes.h"

#include "heddle/Transform/Kernels.h"
#include "heddle/Transform/TransformOps.h"
#include "mlir/Dialect/GPU/TransformOps/GPUTransformOps.h"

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
      threads &&
      static_cast<int64_t>(threads.getWarpSize()) == getDefaultTarget().warpSize)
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
            HeddleMapForallOp>(op) &&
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
  }

  void count(const KernelPlan &plan) {
    ++numKernels;
    numLoops += plan.scopes.size() - 1;
    numWorkgroupBytes += plan.addedBytes;
    plan.forEachSync([&](const Sync &sync, const Group &group) {
      ++(plan.isBlockBarrier(sync.reach, group) ? numBarriers : numWarpSyncs);
    });
  }

  void runOnOperation() override {
    MappingOptions options;
    options.target = findTarget(target);
    if (!options.target) {
      emitError(getOperation()->getLoc(), describeUnknownTarget(target));
      return signalPassFailure();
    }
    FailureOr<KernelPlans> plans =
        planKernels(getOperation(), options, /*generateLaunch=*/true);
    if (failed(plans))
      return signalPassFailure();
    IRRewriter rewriter(&getContext());
    for (const std::unique_ptr<KernelPlan> &plan : *plans) {
      count(*plan);
      applyPlan(rewriter, *plan);
    }
  }
};
} // namespace
