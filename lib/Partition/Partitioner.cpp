// Cuts the host's parallel work into kernels.

#include "Grouping.h"
#include "HostWork.h"
#include "Outliner.h"
#include "Partition.h"
#include "Partition/Attention.h"
#include "SerialLoops.h"
#include "Sizes.h"
#include "heddle/Analysis/Access.h"
#include "heddle/Analysis/Effects.h"
#include "heddle/Analysis/LoopTree.h"
#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/Transforms/Transforms.h"

using namespace mlir;
using namespace heddle;
using linalg::LinalgOp;

/// More than this, on the host or in one thread, deserves a warning.
static constexpr double kManySteps = 4096;

namespace {
class Partitioner {
public:
  Partitioner(Operation *root, const Target &target);
  void run();

private:
  void findDeviceFunctions(Operation *caller, bool onDevice);
  void completeNest(scf::ForallOp loop);
  StringRef findObstacle(Operation *op, DenseSet<Region *> &seen);
  scf::ParallelOp toParallelLoop(Operation *op);
  void outlineGroups(ArrayRef<Operation *> run);
  void visit(Operation *op);
  void visit(Block &block);

  Operation *root;
  const Target &target;
  IRRewriter rewriter;
  Outliner outliner{target};
  EffectAnalysis effects;
  DenseSet<Region *> deviceFunctions;
  /// An author who maps some loops has chosen where the others run.
  bool takesSerialLoops = !holdsKernel(root);
};
} // namespace

Partitioner::Partitioner(Operation *root, const Target &target)
    : root(root), target(target), rewriter(root->getContext()) {
  Operation *top = root;
  while (top->getParentOp())
    top = top->getParentOp();
  findDeviceFunctions(top, /*onDevice=*/false);
}

/// No kernel can be launched from a function that a kernel may call.
void Partitioner::findDeviceFunctions(Operation *caller, bool onDevice) {
  caller->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!onDevice && (isKernel(op) || isParallelWork(op))) {
      findDeviceFunctions(op, /*onDevice=*/true);
      return WalkResult::skip();
    }
    if (Region *callee = onDevice ? effects.getCallee(op) : nullptr;
        callee && deviceFunctions.insert(callee).second)
      findDeviceFunctions(callee->getParentOp(), /*onDevice=*/true);
    return WalkResult::advance();
  });
}

/// Deals with an unmapped loop in or around loops that the user has mapped.
void Partitioner::completeNest(scf::ForallOp loop) {
  auto isAtLevel = [](Operation *op, auto isLevel) {
    return isMappedLoop(op) &&
           llvm::any_of(cast<scf::ForallOp>(op).getMappingAttr(), isLevel);
  };
  auto isOverBlocks = llvm::IsaPred<gpu::GPUBlockMappingAttr>;
  auto outer = loop->getParentOfType<scf::ForallOp>();
  bool holdsLaunch =
      loop.walk([&](Operation *op) {
            bool found = isAtLevel(op, llvm::IsaPred<gpu::GPUBlockMappingAttr,
                                                     GlobalMappingAttr>) ||
                         (isKernel(op) && !isMappedLoop(op));
            return found ? WalkResult::interrupt() : WalkResult::advance();
          })
          .wasInterrupted();
  bool takesThreads =
      outer && isAtLevel(outer, isOverBlocks) && !holdsKernel(loop);
  bool takesBlocks =
      !outer && !loop->getParentOfType<gpu::LaunchOp>() && !holdsLaunch;
  constexpr int64_t linearDims = 10;
  if ((!takesThreads && !takesBlocks) || loop.getRank() > linearDims) {
    rewriter.setInsertionPoint(loop);
    (void)scf::forallToForLoop(rewriter, loop);
    return;
  }
  SmallVector<Attribute> mapping;
  for (int64_t place = loop.getRank(); place-- > 0;) {
    auto id = static_cast<gpu::MappingId>(
        llvm::to_underlying(gpu::MappingId::LinearDim0) + place);
    mapping.push_back(
        takesThreads
            ? Attribute(gpu::GPUThreadMappingAttr::get(loop.getContext(), id))
            : gpu::GPUBlockMappingAttr::get(loop.getContext(), id));
  }
  loop.setMappingAttr(rewriter.getArrayAttr(mapping));
}

/// Why no kernel can run `top`, or an empty string.
StringRef Partitioner::findObstacle(Operation *top, DenseSet<Region *> &seen) {
  StringRef obstacle;
  int64_t bytes = 0;
  top->walk([&](Operation *op) {
    Region *callee = effects.getCallee(op);
    if (isa<CallOpInterface>(op) && (!callee || callee->empty()))
      obstacle = "it calls a function that has no body";
    else if (callee && seen.insert(callee).second && obstacle.empty())
      obstacle = holdsKernel(callee->getParentOp())
                     ? "it calls a function that launches kernels"
                     : findObstacle(callee->getParentOp(), seen);
    else if (isAllocation(op) &&
             (bytes +=
              getBufferBytes(cast<MemRefType>(op->getResult(0).getType()))
                  .value_or(target.maxWorkgroupBytes)) >
                 target.maxStaticWorkgroupBytes)
      obstacle = "it allocates buffers that are large or of unknown size";
  });
  return obstacle;
}

/// Whether the iterations of `op` that it calls parallel can all run at once.
static bool hasParallelLoops(LinalgOp op) {
  return op.hasPureBufferSemantics() && !conflictsWithItself(op);
}

/// Even one thread is better than fetching the data to the host.
static scf::ParallelOp giveOneThread(Operation *op) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  Value zero = arith::ConstantIndexOp::create(builder, 0);
  Value one = arith::ConstantIndexOp::create(builder, 1);
  auto loop = scf::ParallelOp::create(builder, zero, one, one);
  op->moveBefore(loop.getBody()->getTerminator());
  return loop;
}

/// Rewrites `op` as an `scf.parallel` around any sequential loops.
scf::ParallelOp Partitioner::toParallelLoop(Operation *op) {
  rewriter.setInsertionPoint(op);
  auto loop = dyn_cast<scf::ParallelOp>(op);
  if (auto forall = dyn_cast<scf::ForallOp>(op))
    (void)scf::forallToParallelLoop(rewriter, forall, &loop);
  auto named = dyn_cast<LinalgOp>(loop ? loop.getOperation() : op);
  if (!named || !hasParallelLoops(named))
    return loop;
  Dims order;
  named.getParallelDims(order);
  named.getReductionDims(order);
  if (!llvm::is_sorted(order)) {
    if (!isa<linalg::GenericOp>(op))
      named = *linalg::generalizeNamedOp(rewriter, named);
    (void)linalg::interchangeGenericOp(rewriter,
                                       cast<linalg::GenericOp>(*named), order);
  }
  rewriter.setInsertionPoint(named);
  if (named.getNumParallelLoops() == 0)
    return giveOneThread(named);
  std::optional<linalg::LinalgLoops> loops =
      linalg::linalgOpToParallelLoops(rewriter, named);
  if (!loops)
    return nullptr;
  rewriter.eraseOp(named);
  return cast<scf::ParallelOp>(loops->front());
}

static void warnOfLongThreads(scf::ParallelOp loop, const Target &target) {
  double each = 1;
  for (Operation &op : *loop.getBody())
    if (isa<scf::ForOp, LinalgOp>(op) && !op.walk([](scf::ParallelOp) {
                                              return WalkResult::interrupt();
                                            }).wasInterrupted())
      each = std::max(each, countSteps(&op));
  double all = countSteps(loop);
  if (each > kManySteps && std::isfinite(each) &&
      all < each * static_cast<double>(target.warpSize))
    emitWarning(loop.getLoc())
        << "each of a few threads takes " << static_cast<int64_t>(each)
        << " steps here in turn, since each step needs the last and no "
           "reassociation is known to be right";
}

void Partitioner::visit(Operation *op) {
  if (isKernel(op) || isKernelFunction(op))
    return;
  if (takesSerialLoops && isSerialWork(op)) {
    if (scf::ParallelOp loop = parallelize(cast<scf::ForOp>(op)))
      visit(loop);
    else if (countSteps(op) > kManySteps)
      emitWarning(op->getLoc())
          << "this runs on the host, since its iterations are not proved "
             "independent; use scf.parallel or linalg if they are";
    else if (op->getNumResults() == 0 && isInMidGraph(op))
      visit(giveOneThread(op));
    return;
  }
  if (!isParallelWork(op) || holdsKernel(op)) {
    for (Region &region : op->getRegions())
      if (!deviceFunctions.contains(&region))
        for (Block &block : region)
          visit(block);
    return;
  }
  DenseSet<Region *> seen;
  StringRef obstacle = findObstacle(op, seen);
  if (auto named = dyn_cast<LinalgOp>(op); named && !hasParallelLoops(named))
    obstacle =
        "its iterations may touch what others write; give it a separate output";
  if (auto loop = dyn_cast<scf::ParallelOp>(op);
      loop && !Combiner::matchAll(loop))
    obstacle =
        "its reduction is no single arith op, and so may depend on its order";
  Location loc = op->getLoc();
  Attribute config = op->getAttr(kConfigAttrName);
  scf::ParallelOp loop =
      obstacle.empty() || isUnmappedLoop(op) ? toParallelLoop(op) : nullptr;
  if (!obstacle.empty() || !loop) {
    emitWarning(loc) << "this runs on the host"
                     << (config ? ", without its configuration" : "")
                     << ", since " << obstacle;
    if (loop)
      loop.walk([&](scf::ForallOp nested) { toParallelLoop(nested); });
    return;
  }
  loop.getBody()->walk([&](Operation *nested) {
    if (auto copy = dyn_cast<memref::CopyOp>(nested);
        copy && isStridedCopy(copy)) {
      rewriter.setInsertionPoint(copy);
      nested = rewriter.replaceOpWithNewOp<linalg::CopyOp>(
          copy, copy.getSource(), copy.getTarget());
    }
    auto named = dyn_cast<LinalgOp>(nested);
    if (isa<scf::ForallOp>(nested) ||
        (named && named.getNumParallelLoops() != 0))
      toParallelLoop(nested);
  });
  warnOfLongThreads(loop, target);
  if (config)
    loop->setAttr(kConfigAttrName, config);
  outliner.outline(loop.getOperation(), loop.getLoc());
}

void Partitioner::outlineGroups(ArrayRef<Operation *> run) {
  std::vector<OpGroup> groups = findGroups(run);
  for (ArrayRef<OpGroup> rest = groups; !rest.empty();) {
    ArrayRef<OpGroup> kernel = rest.take_front(isAttention(rest) ? 3 : 1);
    rest = rest.drop_front(kernel.size());
    SmallVector<Operation *> ops;
    // A temporary that is loaded may carry data around a loop of the host.
    DenseSet<Value> kept;
    Value link;
    for (const OpGroup &group : kernel) {
      Fusion fusion;
      group.fuse(fusion);
      ops.append(group.getOps());
      for (const Ref &ref : fusion.getRefs())
        kept.insert(ref.buffer);
      kept.erase(std::exchange(
          link, fusion.stores.empty() ? nullptr
                                      : fusion.stores.front().second.buffer));
    }
    Values temporaries;
    for (Operation *op : ops)
      for (Value output : cast<LinalgOp>(op).getDpsInits())
        if (isOnlyUsedBy(output, ops) && !kept.contains(output))
          temporaries.push_back(output);
    restoreReshapes(ops);
    outliner.outline(ops, kernel.front().getLoc(), temporaries);
  }
}

/// Spells out the forms of accumulation that hide their combiner.
static void exposeCombiners(RewriterBase &rewriter, LinalgOp op) {
  if (op.getNumReductionLoops() == 0 ||
      !isa<linalg::GenericOp, linalg::ReduceOp>(op))
    return;
  for (BlockArgument accumulator : op.getRegionOutputArgs()) {
    if (!accumulator.hasOneUse())
      continue;
    Operation *user = *accumulator.user_begin();
    if (user->hasAttr(kOrderedAttrName))
      continue;
    rewriter.setInsertionPoint(user);
    Value term;
    if (auto fma = dyn_cast<math::FmaOp>(user);
        fma && fma.getC() == accumulator)
      term = arith::MulFOp::create(rewriter, user->getLoc(), fma.getA(),
                                   fma.getB());
    else if (auto sub = dyn_cast<arith::SubFOp>(user);
             sub && sub.getLhs() == accumulator)
      term = arith::NegFOp::create(rewriter, user->getLoc(), sub.getRhs());
    if (term)
      rewriter.replaceOpWithNewOp<arith::AddFOp>(user, accumulator, term);
  }
}

void Partitioner::visit(Block &block) {
  SmallVector<Operation *> run;
  SizeAsserter sizes;
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    // A copy that bufferization made for the next op can be fused with that.
    if (auto copy = dyn_cast<memref::CopyOp>(op);
        isStridedCopy(op) ||
        (copy && isa<LinalgOp>(op->getNextNode()) &&
         copy.getTarget().getDefiningOp<memref::AllocOp>() &&
         isa<MemRefType>(copy.getSource().getType()))) {
      rewriter.setInsertionPoint(copy);
      op = rewriter.replaceOpWithNewOp<linalg::CopyOp>(copy, copy.getSource(),
                                                       copy.getTarget());
    }
    auto named = dyn_cast<LinalgOp>(op);
    if (named) {
      sizes.guard(named);
      // Folding may leave an op that only gives back what it finds.
      if (named.hasPureBufferSemantics() &&
          llvm::equal(named.getBlock()->front().getOperands(),
                      named.getRegionOutputArgs()) &&
          llvm::hasSingleElement(*named.getBlock())) {
        rewriter.eraseOp(op);
        continue;
      }
      exposeCombiners(rewriter, named);
    }
    if (named && named.hasPureBufferSemantics() && isFusable(named)) {
      run.push_back(op);
    } else if (op->getNumRegions() != 0 ||
               !(isMemoryEffectFree(op) || isAllocation(op))) {
      outlineGroups(std::exchange(run, {}));
      visit(op);
    }
  }
  outlineGroups(run);
}

void Partitioner::run() {
  SmallVector<scf::ForallOp> mixed;
  root->walk<WalkOrder::PreOrder>([&](scf::ForallOp loop) {
    bool isInKernel = deviceFunctions.contains(
        &loop->getParentOfType<FunctionOpInterface>().getFunctionBody());
    for (Operation *op = loop->getParentOp(); op; op = op->getParentOp())
      isInKernel |= isKernel(op) || llvm::is_contained(mixed, op);
    if (isUnmappedLoop(loop) && (isInKernel || holdsKernel(loop)))
      mixed.push_back(loop);
  });
  for (scf::ForallOp loop : mixed)
    completeNest(loop);
  visit(root);
}

void heddle::outlineWork(Operation *root, const Target &target) {
  Partitioner(root, target).run();
}
