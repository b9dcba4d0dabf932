#include "heddle/Transform/Kernels.h"

#include "Planning.h"
#include "heddle/IR/Heddle.h"
#include "mlir/IR/Threading.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace heddle;

bool heddle::needsMapping(gpu::LaunchOp launch) {
  return launch
      .walk([](Operation *op) {
        bool found = isMappedLoop(op) || isa<LinearIdOp, ReduceOp>(op) ||
                     op->hasAttr(kOnceAttrName);
        return found ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

static LogicalResult findKernels(Operation *root, const MappingOptions &options,
                                 bool generateLaunch,
                                 llvm::SetVector<Operation *> &kernels) {
  if (isa<gpu::LaunchOp>(root)) {
    kernels.insert(root);
    return success();
  }
  if (!generateLaunch && isa<FunctionOpInterface, ModuleOp>(root)) {
    size_t before = kernels.size();
    root->walk([&](gpu::LaunchOp launch) {
      if (needsMapping(launch))
        kernels.insert(launch);
    });
    if (kernels.size() != before)
      return success();
  }
  if (!generateLaunch)
    return emitError(root->getLoc())
           << "the target of this mapping is '" << root->getName()
           << "', not a gpu.launch; "
           << (options.levels == Levels::Threads
                   ? "pass the result of map_forall_to_blocks, or use "
                     "map_forall"
                   : "match a launch, or add generate_gpu_launch");
  if (auto launch = root->getParentOfType<gpu::LaunchOp>()) {
    kernels.insert(launch);
    return success();
  }
  WalkResult result = root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    auto launch = dyn_cast<gpu::LaunchOp>(op);
    if (!launch && !isa<scf::ForallOp>(op))
      return WalkResult::advance();
    if (op->getParentOfType<gpu::GPUModuleOp>()) {
      if (!holdsMappedLoop(op))
        return WalkResult::skip();
      emitError(op->getLoc())
          << "this loop is in a gpu.module, where no launch can be made; map "
             "it before outlining";
      return WalkResult::interrupt();
    }
    if (!launch || needsMapping(launch))
      kernels.insert(op);
    return WalkResult::skip();
  });
  return failure(result.wasInterrupted());
}

/// Refuses a kernel in which mapping blocks has nothing to map.
static LogicalResult checkHasBlockLoop(const KernelPlan &plan) {
  if (plan.options.levels != Levels::Blocks || !plan.loops.getRoots().empty())
    return success();
  Location loc = plan.getLoc();
  if (plan.launch)
    plan.launch.walk<WalkOrder::PreOrder>([&](scf::ForallOp loop) {
      loc = loop.getLoc();
      return WalkResult::interrupt();
    });
  return emitError(loc) << "found no scf.forall with a block mapping here; "
                           "give the outer loop a #gpu.block mapping, or use "
                           "map_forall";
}

FailureOr<KernelPlans> heddle::planKernels(ArrayRef<Operation *> roots,
                                           const MappingOptions &options,
                                           bool generateLaunch) {
  llvm::SetVector<Operation *> kernels;
  for (Operation *root : roots)
    if (failed(findKernels(root, options, generateLaunch, kernels)))
      return failure();

  Planner planner(options);
  KernelPlans plans;
  for (Operation *kernel : kernels) {
    // A handle may name a loop along with the loops inside it.
    bool isNested = false;
    for (Operation *op = kernel->getParentOp(); op; op = op->getParentOp())
      isNested |= kernels.contains(op);
    if (isNested)
      continue;
    if (auto outer = kernel->getParentOfType<scf::ForallOp>();
        outer && isMappedLoop(outer))
      return emitError(kernel->getLoc())
             << "this is inside a mapped loop, so it cannot be a kernel of its "
                "own; map the outermost loop";
    Planner::Result plan =
        isa<gpu::LaunchOp>(kernel)
            ? planner.planLaunch(cast<gpu::LaunchOp>(kernel))
            : planner.planNewLaunch(cast<scf::ForallOp>(kernel));
    if (failed(plan) || failed(checkHasBlockLoop(**plan)))
      return failure();
    plans.push_back(std::move(*plan));
  }
  return plans;
}

FailureOr<KernelPlans> heddle::planInParallel(Operation *root,
                                              const MappingOptions &options) {
  llvm::SetVector<Operation *> kernels;
  if (failed(findKernels(root, options, /*generateLaunch=*/true, kernels)))
    return failure();
  // Asking for the order of two ops may renumber their block.
  root->walk([](Block *block) { block->recomputeOpOrder(); });
  // Each share has a planner, which remembers what it has proved.
  size_t shares =
      std::min<size_t>(kernels.size(), root->getContext()->getNumThreads());
  std::vector<FailureOr<KernelPlans>> planned(shares);
  if (failed(failableParallelForEachN(
          root->getContext(), 0, shares, [&](size_t share) {
            size_t first = kernels.size() * share / shares;
            size_t end = kernels.size() * (share + 1) / shares;
            planned[share] =
                planKernels(kernels.getArrayRef().slice(first, end - first),
                            options, /*generateLaunch=*/true);
            return success(succeeded(planned[share]));
          })))
    return failure();
  KernelPlans plans;
  for (FailureOr<KernelPlans> &share : planned)
    llvm::move(*share, std::back_inserter(plans));
  return plans;
}
