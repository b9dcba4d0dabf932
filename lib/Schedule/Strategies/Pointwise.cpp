#include "Strategies.h"

using namespace mlir;
using namespace heddle;

/// Builds the rows from each of `numbers` on, with all loads before any store.
static void buildPoints(KernelBuilder &builder, const Kernel &kernel,
                        ArrayRef<Index> numbers, int64_t lanes) {
  SmallVector<Evaluator, 0> rows;
  rows.reserve(numbers.size());
  for (Index number : numbers) {
    Evaluator &row = rows.emplace_back(builder, kernel);
    row.bind(kernel.parallelDims, number, lanes);
    for (unsigned sweep = 1; sweep <= kernel.countSweeps(); ++sweep)
      Sweep{row, sweep}.finish(Sweep{row, sweep}.run(0, 1, 1));
    for (const auto &[value, ref] : kernel.stores)
      if (!kernel.isWithinRow(ref))
        row.get(value);
  }
  for (Evaluator &row : rows)
    row.storeAll(/*withinRow=*/false);
}

static void buildKernel(KernelBuilder &builder, const Kernel &kernel,
                        const Config &config, int64_t lanes) {
  int64_t threads = config.getThreads(builder.target);
  Index rows = kernel.getVolume(kernel.parallelDims);
  Runs runs(rows, lanes,
            kernel.parallelDims.size() == 1 && !rows.isMultipleOf(lanes));
  auto buildItem = [&](Index item) {
    runs.build(builder, item, [&](Index first, int64_t count) {
      buildPoints(builder, kernel, first, count);
    });
  };
  if (lanes != config.vector || config.tile[0] == 1)
    return builder.forEachItem(runs.items, threads, buildItem);

  int64_t each = threads * config.tile[0];
  builder.forall(Level::Block, divideUp(runs.items, each), [&](Index block) {
    builder.forall(Level::Thread, threads, [&](Index thread) {
      Index first = block * each + thread;
      builder.when(
          !runs.hasTail && runs.whole.isMultipleOf(each)
              ? nullptr
              : builder.isBelow(block, runs.whole / each),
          [&] {
            SmallVector<Index> numbers;
            for (int64_t step = 0; step < each; step += threads)
              numbers.push_back((first + step) * lanes);
            buildPoints(builder, kernel, numbers, lanes);
          },
          [&] {
            builder.loop(first, minimum(runs.items, (block + 1) * each),
                         threads, buildItem);
          });
    });
  });
}

int64_t heddle::planPointwise(const Kernel &kernel, Assumptions &assumptions,
                              int64_t most) {
  return planLanes(kernel, kernel.getRefs(), kernel.parallelDims,
                   /*allowsTail=*/true, assumptions, most);
}

void heddle::buildPointwise(KernelBuilder &builder, Kernel &kernel,
                            const Config &config) {
  Assumptions assumptions(builder);
  int64_t lanes = planPointwise(kernel, assumptions, config.vector);
  assumptions.choose([&] { buildKernel(builder, kernel, config, lanes); },
                     [&] { buildKernel(builder, kernel, config, 1); });
}
