// Parallel loops that reduce, or that hold others: the outer one goes to
// blocks, and those directly in it to their threads.

#include "Combiner.h"
#include "Nest.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"

using namespace mlir;
using namespace heddle;

/// An inner loop of up to this many iterations is left to one thread.
static constexpr int64_t kShortLoop = 16;

static std::optional<SmallVector<Combiner>>
matchCombiners(scf::ParallelOp loop) {
  SmallVector<Combiner> combiners;
  for (Region &region : loop.getBody()->getTerminator()->getRegions()) {
    Operation *op =
        region.front().getTerminator()->getOperand(0).getDefiningOp();
    std::optional<Combiner> combiner = op ? Combiner::match(op) : std::nullopt;
    if (!combiner || region.front().getOperations().size() != 2 ||
        !llvm::all_of(region.getArguments(), [&](Value argument) {
          return llvm::is_contained(op->getOperands(), argument);
        }))
      return std::nullopt;
    combiners.push_back(*combiner);
  }
  return combiners;
}

bool heddle::hasKnownCombiners(scf::ParallelOp loop) {
  return matchCombiners(loop).has_value();
}

/// The iterations of `loop`, or `ShapedType::kDynamic`.
static int64_t countStatically(scf::ParallelOp loop) {
  SmallVector<int64_t> trips;
  for (auto [lb, ub, step] :
       llvm::zip(loop.getLowerBound(), loop.getUpperBound(), loop.getStep())) {
    std::optional<SmallVector<int64_t>> bounds =
        getConstantIntValues(getAsOpFoldResult({lb, ub, step}));
    trips.push_back(
        bounds ? divideUp(maximum((*bounds)[1] - (*bounds)[0], 0), (*bounds)[2])
                     .constant
               : ShapedType::kDynamic);
  }
  return multiplyCounts(trips,
                        llvm::to_vector(llvm::seq<unsigned>(trips.size())));
}

/// The loops among or in `ops` that the threads of a block could share.
static SmallVector<scf::ParallelOp> findInnerLoops(ArrayRef<Operation *> ops) {
  SmallVector<scf::ParallelOp> loops;
  for (Operation *top : ops)
    top->walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (auto loop = dyn_cast<scf::ParallelOp>(op);
          loop && hasKnownCombiners(loop))
        loops.push_back(loop);
      return isa<scf::ForOp, scf::IfOp, scf::WhileOp>(op)
                 ? WalkResult::advance()
                 : WalkResult::skip();
    });
  return loops;
}

/// Has a block add up slice number `slice` of `count` items.
static Values reduceInBlock(KernelBuilder &builder,
                            ArrayRef<Combiner> combiners, int64_t threads,
                            Index count, Index slice, Index slices,
                            function_ref<Values(Index)> buildTerms) {
  return reduceAcrossThreads(builder, threads, combiners, [&](Index thread) {
    Values neutrals;
    for (const Combiner &combiner : combiners)
      neutrals.push_back(combiner.getNeutral(builder));
    return builder.share(count, slice, slices, thread, threads, neutrals,
                         [&](Index item, ValueRange totals) {
                           Values next = buildTerms(item);
                           for (auto [combiner, total, term] :
                                llvm::zip_equal(combiners, totals, next))
                             term = combiner.combine(builder, total, term);
                           return next;
                         });
  });
}

/// Replaces `loop` by `totals`, to each of which its initial value is added
/// once.
static void replace(KernelBuilder &builder, scf::ParallelOp loop,
                    ArrayRef<Combiner> combiners, ValueRange totals) {
  for (auto [combiner, total, start, result] : llvm::zip_equal(
           combiners, totals, loop.getInitVals(), loop.getResults()))
    result.replaceAllUsesWith(
        combiner.finish(builder, total, start, result.getType()));
  loop.erase();
}

static void shareInnerLoop(scf::ParallelOp loop, int64_t threads,
                           const Target &target) {
  KernelBuilder builder(loop, target);
  Nest nest(builder, loop);
  SmallVector<Combiner> combiners =
      matchCombiners(loop).value_or(SmallVector<Combiner>());
  replace(builder, loop, combiners,
          reduceInBlock(
              builder, combiners, threads, nest.countIterations(), 0, 1,
              [&](Index item) { return nest.buildIteration(builder, item); }));
}

/// Reduces in two kernels, and has the host fetch the totals.
static void buildReduction(KernelBuilder &builder, scf::ParallelOp loop,
                           const Nest &nest) {
  SmallVector<Combiner> combiners =
      matchCombiners(loop).value_or(SmallVector<Combiner>());
  Values buffers;
  auto reduce = [&](Index count, Index blocks,
                    function_ref<Values(Index)> buildTerms) {
    Values partials;
    for (const Combiner &combiner : combiners)
      partials.push_back(
          buffers.emplace_back(builder.allocate(blocks, combiner.getType())));
    builder.forall(Level::Block, blocks, [&](Index block) {
      Values totals = reduceInBlock(builder, combiners, kBlockThreads, count,
                                    block, blocks, buildTerms);
      for (auto [total, buffer] : llvm::zip(totals, partials))
        builder.store(total, buffer, block);
    });
    return partials;
  };
  Index count = nest.countIterations();
  Index blocks =
      maximum(minimum(count / (kBlockThreads * kShortLoop), kFillingBlocks), 1);
  Values partials = reduce(count, blocks, [&](Index item) {
    return nest.buildIteration(builder, item);
  });
  auto loadAll = [&](Index index) {
    return llvm::map_to_vector(
        partials, [&](Value buffer) { return builder.load(buffer, index); });
  };
  if (!blocks.is(1))
    partials = reduce(blocks, 1, loadAll);
  Values totals = loadAll(0);
  for (Value buffer : buffers)
    memref::DeallocOp::create(builder, buffer);
  replace(builder, loop, combiners, totals);
}

void heddle::scheduleLoop(scf::ParallelOp loop, const Target &target) {
  loop.walk([](scf::ParallelOp nested) { moveLoopInvariantCode(nested); });
  KernelBuilder builder(loop, target);
  Nest nest(builder, loop);
  if (loop.getNumResults() != 0)
    return buildReduction(builder, loop, nest);

  int64_t longest = 0;
  for (scf::ParallelOp inner : findInnerLoops(nest.ops)) {
    int64_t trips = countStatically(inner);
    longest = std::max(longest, ShapedType::isDynamic(trips)
                                    ? kBlockThreads
                                    : std::min(trips, kBlockThreads));
  }
  if (longest <= kShortLoop) {
    buildFlatLoop(builder, nest);
    return loop.erase();
  }
  int64_t threads =
      std::max<int64_t>(llvm::PowerOf2Ceil(longest), target.warpSize);
  builder.forall(Level::Block, nest.countIterations(), [&](Index block) {
    nest.buildIteration(builder, block);
    for (scf::ParallelOp inner : findInnerLoops(llvm::to_vector(
             llvm::make_pointer_range(*builder.getInsertionBlock()))))
      shareInnerLoop(inner, threads, target);
  });
  loop.erase();
}
