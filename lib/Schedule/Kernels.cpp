#include "Kernels.h"
#include "Config/Candidates.h"
#include "Partition/Partition.h"
#include "Tile/Distribute.h"
#include "heddle/Analysis/Access.h"
#include "heddle/Schedule/Schedule.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Threading.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"

using namespace mlir;
using namespace heddle;

static void build(KernelBuilder &builder, Kernel &kernel,
                  const Config &config) {
  switch (config.strategy) {
  case Strategy::Transpose:
    return buildTranspose(builder, kernel, config);
  case Strategy::Rows:
    return buildRows(builder, kernel, config);
  case Strategy::Columns:
    return buildColumns(builder, kernel, config);
  case Strategy::Scan:
    return buildScan(builder, kernel, config);
  case Strategy::Contraction:
    return buildContraction(builder, kernel, config);
  default:
    return buildPointwise(builder, kernel, config);
  }
}

static void build(KernelBuilder &builder, const AttentionKernel &kernel,
                  const Config &config) {
  buildAttention(builder, kernel, config);
}

static void build(KernelBuilder &builder, const Nest &nest,
                  const Config &config) {
  switch (config.strategy) {
  case Strategy::NestedLoops:
    return buildNestedLoops(builder, nest, config);
  case Strategy::ReducingLoop:
    return buildReducingLoop(builder, nest, config);
  default:
    return buildFlatLoop(builder, nest, config);
  }
}

/// Calls `take` with each piece of work in `function` and its configuration,
/// and erases the work.
template <typename Take>
static LogicalResult forEachWork(func::FuncOp function, const Target &target,
                                 unsigned candidate, Take take) {
  Attribute written = function->getAttr(kConfigAttrName);
  auto given = dyn_cast_if_present<ConfigAttr>(written);
  if (written && !given)
    return emitError(function.getLoc())
           << kConfigAttrName << " must be a #heddle.config<...>, not "
           << written;
  auto handle = [&](KernelBuilder &builder, auto &work) -> LogicalResult {
    Candidates candidates = listCandidates(builder, work);
    if (!given && candidate != 0) {
      const Config &other = candidates[candidate % candidates.size()];
      if (findObstacle(other, work, target).empty())
        candidates.front() = other;
    }
    std::optional<Config> config = resolve(
        given, candidates,
        [&](const Config &one) { return findObstacle(one, work, target); },
        target, builder.getLoc());
    if (config)
      take(builder, work, *config);
    return success(config.has_value());
  };
  SmallVector<Operation *> run;
  auto finishRun = [&]() -> LogicalResult {
    std::vector<OpGroup> groups = findGroups(std::exchange(run, {}));
    for (ArrayRef<OpGroup> rest = groups; !rest.empty();) {
      ArrayRef<OpGroup> own = rest.take_front(isAttention(rest) ? 3 : 1);
      rest = rest.drop_front(own.size());
      KernelBuilder builder(own.back().getOps().back(), target);
      builder.setLoc(own.front().getLoc());
      if (own.size() > 1) {
        if (AttentionKernel kernel(builder, own);
            failed(handle(builder, kernel)))
          return failure();
      } else if (Kernel kernel(builder, own.front());
                 !kernel.stores.empty() && failed(handle(builder, kernel))) {
        return failure();
      }
      for (const OpGroup &group : own)
        for (Operation *op : group.getOps())
          op->erase();
    }
    return success();
  };
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(function.getOps()))) {
    if (auto named = dyn_cast<linalg::LinalgOp>(op)) {
      if (!named.hasPureBufferSemantics() || !isFusable(named))
        return emitError(op->getLoc())
               << "this op cannot be part of a kernel as it is; remove "
               << kKernelAttrName << " from its function";
      run.push_back(op);
    } else if ((op->hasTrait<OpTrait::IsTerminator>() ||
                op->getNumRegions() != 0 ||
                !(isMemoryEffectFree(op) || isa<memref::AllocOp>(op))) &&
               failed(finishRun())) {
      return failure();
    } else if (auto loop = dyn_cast<scf::ParallelOp>(op);
               loop && Combiner::matchAll(loop)) {
      loop.walk([](scf::ParallelOp nested) { moveLoopInvariantCode(nested); });
      KernelBuilder builder(loop, target);
      if (Nest nest(builder, loop); failed(handle(builder, nest)))
        return failure();
      loop->dropAllUses();
      loop.erase();
    }
  }
  return success();
}

static LogicalResult configure(func::FuncOp kernel, const Target &target,
                               unsigned candidate) {
  // Sizes are worked out by building them, which the kernel must not show.
  OwningOpRef<func::FuncOp> scratch = kernel.clone();
  SmallVector<ConfigAttr> chosen;
  if (failed(forEachWork(*scratch, target, candidate,
                         [&](KernelBuilder &, auto &, const Config &config) {
                           chosen.push_back(
                               toAttribute(config, kernel.getContext()));
                         })))
    return failure();
  if (chosen.size() == 1)
    kernel->setAttr(kConfigAttrName, chosen.front());
  return success();
}

SmallVector<ConfigAttr> heddle::listConfigs(func::FuncOp kernel,
                                            const Target &target) {
  if (kernel->hasAttr(kConfigAttrName))
    return {};
  OwningOpRef<func::FuncOp> scratch = kernel.clone();
  llvm::SetVector<ConfigAttr> configs;
  int64_t pieces = 0;
  auto take = [&](KernelBuilder &builder, auto &work, const Config &chosen) {
    ++pieces;
    configs.insert(toAttribute(chosen, kernel.getContext()));
    for (const Config &config : listCandidates(builder, work))
      if (findObstacle(config, work, target).empty())
        configs.insert(toAttribute(config, kernel.getContext()));
  };
  if (failed(forEachWork(*scratch, target, /*candidate=*/0, take)) ||
      pieces != 1)
    return {};
  return llvm::to_vector(configs);
}

LogicalResult heddle::verifyConfig(func::FuncOp kernel, ConfigAttr config,
                                   const Target &target) {
  OwningOpRef<func::FuncOp> scratch = kernel.clone();
  (*scratch)->setAttr(kConfigAttrName, config);
  return forEachWork(*scratch, target, /*candidate=*/0, [](auto &...) {});
}

/// Erases what scheduling left unused, and merges what it built twice.
static void tidy(Operation *root) {
  IRRewriter rewriter(root->getContext());
  RewritePatternSet patterns(root->getContext());
  memref::AllocOp::getCanonicalizationPatterns(patterns, root->getContext());
  (void)applyPatternsGreedily(
      root, std::move(patterns),
      GreedyRewriteConfig().setRegionSimplificationLevel(
          GreedySimplifyRegionLevel::Disabled));
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, root);
}

static Attribute measure(const Nest &, Builder &) { return nullptr; }

static Attribute measure(const Kernel &kernel, Builder &builder) {
  if (!llvm::all_of(kernel.sizes, std::mem_fn(&Index::isStatic)))
    return nullptr;
  auto countPoints = [&](DimSet dims) {
    int64_t points = 1;
    for (auto [dim, size] : llvm::enumerate(kernel.sizes))
      points *= contains(dims, dim) ? size.constant : 1;
    return points;
  };
  int64_t bytes = 0, operations = 0;
  for (const Ref &ref : kernel.getRefs()) {
    auto type = cast<MemRefType>(ref.buffer.getType());
    int64_t points = countPoints(ref.getDims());
    // The scores of an attention are never stored.
    if (!ref.buffer.getDefiningOp<memref::AllocOp>())
      bytes += getElementBytes(type.getElementType()) *
               (type.hasStaticShape() ? std::min(points, type.getNumElements())
                                      : points);
  }
  DenseSet<Value> live(llvm::from_range, llvm::make_first_range(kernel.stores));
  for (const Reduction &reduction : llvm::make_second_range(kernel.reductions))
    live.insert(reduction.term);
  for (Operation &op : llvm::reverse(kernel.body)) {
    if (llvm::none_of(op.getResults(),
                      [&](Value result) { return live.contains(result); }))
      continue;
    live.insert_range(getInputs(&op));
    if (op.getNumOperands() != 0 && op.getNumResults() == 1 &&
        !op.getResult(0).getType().isIndex() &&
        op.hasTrait<OpTrait::Elementwise>())
      operations += countPoints(kernel.getTraits(op.getResult(0)).dims);
  }
  operations +=
      static_cast<int64_t>(kernel.reductions.size()) * countPoints(~DimSet{0});
  return builder.getDenseI64ArrayAttr({bytes, operations});
}

static Attribute measure(const AttentionKernel &kernel, Builder &builder) {
  std::array<int64_t, 2> all = {};
  for (const Kernel *part : {&kernel.scores, &kernel.softmax, &kernel.sums}) {
    auto amounts = cast_if_present<DenseI64ArrayAttr>(measure(*part, builder));
    if (!amounts)
      return nullptr;
    all = {all[0] + amounts[0], all[1] + amounts[1]};
  }
  return builder.getDenseI64ArrayAttr(all);
}

static LogicalResult schedule(func::FuncOp kernel, const Target &target) {
  auto take = [](KernelBuilder &builder, auto &work, const Config &config) {
    Block::iterator end = builder.getInsertionPoint();
    Operation *before = end->getPrevNode();
    Attribute amounts = measure(work, builder);
    build(builder, work, config);
    scf::ForallOp first;
    // For `heddle explain`.
    for (Operation *op = end->getPrevNode(); op != before;
         op = op->getPrevNode())
      op->walk<WalkOrder::PreOrder>([&](scf::ForallOp loop) {
        loop->setAttr(kConfigAttrName, toAttribute(config, op->getContext()));
        if (!first || !op->isAncestor(first))
          first = loop;
        return WalkResult::skip();
      });
    if (first && amounts)
      first->setAttr(kWorkAttrName, amounts);
  };
  if (failed(forEachWork(kernel, target, /*candidate=*/0, take)))
    return failure();
  tidy(kernel);
  return success();
}

static LogicalResult
forEachKernel(ModuleOp module, function_ref<LogicalResult(func::FuncOp)> work) {
  SmallVector<func::FuncOp> kernels;
  module.walk<WalkOrder::PreOrder>([&](func::FuncOp function) {
    if (isKernelFunction(function))
      kernels.push_back(function);
    return WalkResult::skip();
  });
  return failableParallelForEach(module.getContext(), kernels, work);
}

LogicalResult heddle::configureKernels(ModuleOp module, const Target &target,
                                       unsigned candidate) {
  return forEachKernel(module, [&](func::FuncOp kernel) {
    return configure(kernel, target, candidate);
  });
}

LogicalResult heddle::scheduleKernels(ModuleOp module, const Target &target) {
  return forEachKernel(
      module, [&](func::FuncOp kernel) { return schedule(kernel, target); });
}

LogicalResult heddle::scheduleInPlace(Operation *root, const Target &target) {
  auto module = isa<ModuleOp>(root) ? cast<ModuleOp>(root)
                                    : root->getParentOfType<ModuleOp>();
  outlineWork(root, target);
  LogicalResult result = scheduleKernels(module, target);
  inlineKernels(module, /*all=*/true);
  return result;
}

void heddle::scheduleBuffers(Operation *root, const Target &target) {
  (void)scheduleInPlace(root, target);
  // A `Planner` knows nothing of tiles, and its block may be any.
  IRRewriter rewriter(root->getContext());
  (void)distributeTiles(
      rewriter, root,
      {&target, 0, /*onlyAutomatic=*/true, /*forAnyBlock=*/true});
}

void heddle::getScheduleDialects(DialectRegistry &registry) {
  registry.insert<affine::AffineDialect, arith::ArithDialect,
                  cf::ControlFlowDialect, gpu::GPUDialect, HeddleDialect,
                  linalg::LinalgDialect, memref::MemRefDialect, scf::SCFDialect,
                  vector::VectorDialect>();
}
