// A block goes along its row in chunks. Each thread adds up a run of adjacent
// points, learns the total before that run, and goes over it again to store.

#include "Strategies.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace heddle;

namespace {
struct Scanner {
  KernelBuilder &builder;
  const Kernel &kernel;
  const Config &config;
  int64_t lanes;
  int64_t threads = config.getThreads(builder.target);
  Index vectors = kernel.getLength() / lanes;
  /// The vectors of a chunk, and of a slice.
  int64_t chunk = threads * config.tile[0];
  Index span = divideUp(vectors, config.splits *chunk) * chunk;

  Values runThread(const Sweep &sweep, Index first, Index thread,
                   ValueRange totals);
  Values scanThreads(const Sweep &sweep, Values buffers);
  Values scanChunk(Evaluator &row, Index first, ValueRange before);
  void forEachSlice(function_ref<void(Evaluator &, Index, Index)> body);
  void build();
};
} // namespace

Values Scanner::runThread(const Sweep &sweep, Index first, Index thread,
                          ValueRange totals) {
  return builder.loop(
      0, config.tile[0], 1, totals, [&](Index step, ValueRange carried) {
        Index vector = first + thread * config.tile[0] + step;
        return builder.when(vectors.is(config.splits * span.constant)
                                ? nullptr
                                : builder.isBelow(vector, vectors),
                            carried, [&] {
                              Evaluator point = Evaluator::inside(sweep.row);
                              point.bind(kernel.reductionDims, vector * lanes,
                                         lanes);
                              return sweep.visit(point, carried);
                            });
      });
}

/// Buffers in which each thread's element includes those of all before it.
Values Scanner::scanThreads(const Sweep &sweep, Values buffers) {
  SmallVector<Combiner> combiners = sweep.getCombiners();
  Values spares;
  for (const Combiner &combiner : combiners)
    spares.push_back(builder.allocate(Index(threads), combiner.getType()));
  for (int64_t distance = 1; distance < threads; distance *= 2) {
    builder.forall(Level::Thread, threads, [&](Index thread) {
      for (auto [combiner, from, to] : llvm::zip(combiners, buffers, spares)) {
        Value own = builder.load(from, thread);
        Values sum = builder.when(
            builder.isBelow(distance - 1, thread), own,
            [&, &combiner = combiner, from = from] {
              return Values{combiner.combine(
                  builder, builder.load(from, thread - distance), own)};
            });
        builder.store(sum.front(), to, thread);
      }
    });
    std::swap(buffers, spares);
  }
  return buffers;
}

/// Returns the totals after the chunk, given those `before` it.
Values Scanner::scanChunk(Evaluator &row, Index first, ValueRange before) {
  Sweep adding{row, 1, /*stores=*/false};
  SmallVector<Combiner> combiners = adding.getCombiners();
  Values buffers;
  for (const Combiner &combiner : combiners)
    buffers.push_back(builder.allocate(Index(threads), combiner.getType()));
  builder.forall(Level::Thread, threads, [&](Index thread) {
    for (auto [total, buffer] : llvm::zip(
             runThread(adding, first, thread, adding.getNeutrals()), buffers))
      builder.store(total, buffer, thread);
  });
  buffers = scanThreads(adding, buffers);
  auto through = [&](Index thread) {
    Values totals;
    for (auto [combiner, buffer, start] : llvm::zip(combiners, buffers, before))
      totals.push_back(
          combiner.combine(builder, start, builder.load(buffer, thread)));
    return totals;
  };
  builder.forall(Level::Thread, threads, [&](Index thread) {
    runThread({row, 1}, first, thread,
              builder.when(builder.isBelow(0, thread), before,
                           [&] { return through(thread - 1); }));
  });
  return through(threads - 1);
}

void Scanner::forEachSlice(function_ref<void(Evaluator &, Index, Index)> body) {
  builder.forall(
      Level::Block, kernel.countRows() * config.splits, [&](Index block) {
        Evaluator row(builder, kernel);
        row.bind(kernel.parallelDims, block / config.splits);
        body(row, block, config.splits == 1 ? 0 : block % config.splits);
      });
}

/// With splits, a first kernel adds up each slice. The second would race on the
/// start of a row's total, so a third stores that.
void Scanner::build() {
  Values partials;
  SmallVector<Combiner> combiners;
  for (const Reduction &reduction :
       llvm::make_second_range(kernel.reductions)) {
    combiners.push_back(reduction.combiner);
    if (config.splits > 1)
      partials.push_back(builder.allocate(kernel.countRows() * config.splits,
                                          reduction.combiner.getType()));
  }
  auto addSlices = [&](const Sweep &sweep, Index first, Index end) {
    return reduceAcrossThreads(builder, threads, combiners, [&](Index thread) {
      return builder.loop(first + thread, end, threads, sweep.getNeutrals(),
                          [&](Index slice, ValueRange totals) {
                            Values next;
                            for (auto [combiner, buffer, total] :
                                 llvm::zip(combiners, partials, totals))
                              next.push_back(combiner.combine(
                                  builder, total, builder.load(buffer, slice)));
                            return next;
                          });
    });
  };
  auto finish = [&](const Sweep &sweep, ValueRange totals) {
    sweep.finish(totals);
    sweep.row.storeAll(/*withinRow=*/false);
  };
  if (config.splits > 1)
    forEachSlice([&](Evaluator &row, Index block, Index slice) {
      Sweep adding{row, 1, /*stores=*/false};
      Values totals =
          reduceAcrossThreads(builder, threads, combiners, [&](Index thread) {
            return builder.loop(
                slice * span, (slice + 1) * span, chunk, adding.getNeutrals(),
                [&](Index first, ValueRange carried) {
                  return runThread(adding, first, thread, carried);
                });
          });
      for (auto [total, buffer] : llvm::zip(totals, partials))
        builder.store(total, buffer, block);
    });
  forEachSlice([&](Evaluator &row, Index block, Index slice) {
    Sweep sweep{row, 1};
    Values totals = builder.loop(slice * span, (slice + 1) * span, chunk,
                                 config.splits == 1
                                     ? sweep.getNeutrals()
                                     : addSlices(sweep, block - slice, block),
                                 [&](Index first, ValueRange before) {
                                   return scanChunk(row, first, before);
                                 });
    if (config.splits == 1)
      finish(sweep, totals);
  });
  if (config.splits > 1 && llvm::any_of(kernel.stores, [&](const auto &store) {
        return !kernel.isWithinRow(store.second);
      }))
    builder.forall(Level::Block, kernel.countRows(), [&](Index number) {
      Evaluator row(builder, kernel);
      row.bind(kernel.parallelDims, number);
      Sweep sweep{row, 1};
      finish(sweep, addSlices(sweep, number * config.splits,
                              (number + 1) * config.splits));
    });
  for (Value buffer : partials)
    memref::DeallocOp::create(builder, buffer);
}

int64_t heddle::planScan(const Kernel &kernel, Assumptions &assumptions,
                         int64_t most) {
  return planLanes(kernel, kernel.getRefs(), kernel.reductionDims,
                   /*allowsTail=*/false, assumptions, most);
}

void heddle::buildScan(KernelBuilder &builder, Kernel &kernel,
                       const Config &config) {
  Assumptions assumptions(builder);
  int64_t lanes = planScan(kernel, assumptions, config.vector);
  assumptions.choose([&] { Scanner{builder, kernel, config, lanes}.build(); },
                     [&] { Scanner{builder, kernel, config, 1}.build(); });
}
