// Parallel loops that reduce, or that hold others: the outer one goes to
// blocks, and those directly in it to their threads.

#include "Strategies.h"

using namespace mlir;
using namespace heddle;

SmallVector<scf::ParallelOp> heddle::findInnerLoops(ArrayRef<Operation *> ops) {
  SmallVector<scf::ParallelOp> loops;
  for (Operation *top : ops)
    top->walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (auto loop = dyn_cast<scf::ParallelOp>(op);
          loop && Combiner::matchAll(loop))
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

/// Replaces the results of `loop` by `totals`, to each of which its initial
/// value is added once.
static void replace(KernelBuilder &builder, scf::ParallelOp loop,
                    ArrayRef<Combiner> combiners, ValueRange totals) {
  for (auto [combiner, total, start, result] : llvm::zip_equal(
           combiners, totals, loop.getInitVals(), loop.getResults()))
    result.replaceAllUsesWith(
        combiner.finish(builder, total, start, result.getType()));
}

static void shareInnerLoop(scf::ParallelOp loop, int64_t threads,
                           const Target &target) {
  KernelBuilder builder(loop, target);
  Nest nest(builder, loop);
  std::vector<Combiner> combiners =
      Combiner::matchAll(loop).value_or(std::vector<Combiner>());
  replace(builder, loop, combiners,
          reduceInBlock(
              builder, combiners, threads, nest.countIterations(), 0, 1,
              [&](Index item) { return nest.buildIteration(builder, item); }));
  loop.erase();
}

void heddle::buildReducingLoop(KernelBuilder &builder, const Nest &nest,
                               const Config &config) {
  scf::ParallelOp loop = nest.loop;
  int64_t threads = config.getThreads(builder.target);
  std::vector<Combiner> combiners =
      Combiner::matchAll(loop).value_or(std::vector<Combiner>());
  Values buffers;
  auto reduce = [&](Index count, Index blocks,
                    function_ref<Values(Index)> buildTerms) {
    Values partials;
    for (const Combiner &combiner : combiners)
      partials.push_back(
          buffers.emplace_back(builder.allocate(blocks, combiner.getType())));
    builder.forall(Level::Block, blocks, [&](Index block) {
      Values totals = reduceInBlock(builder, combiners, threads, count, block,
                                    blocks, buildTerms);
      for (auto [total, buffer] : llvm::zip(totals, partials))
        builder.store(total, buffer, block);
    });
    return partials;
  };
  Index count = nest.countIterations();
  Index blocks =
      count.isStatic()
          ? config.splits
          : maximum(minimum(count / (threads * kSlicePoints), config.splits),
                    1);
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

void heddle::buildNestedLoops(KernelBuilder &builder, const Nest &nest,
                              const Config &config) {
  builder.forall(Level::Block, nest.countIterations(), [&](Index block) {
    nest.buildIteration(builder, block);
    for (scf::ParallelOp inner : findInnerLoops(llvm::to_vector(
             llvm::make_pointer_range(*builder.getInsertionBlock()))))
      shareInnerLoop(inner, config.getThreads(builder.target), builder.target);
  });
}
