#include "Strategies.h"

using namespace mlir;
using namespace heddle;

/// A thread takes this many vectors, which keeps more loads in flight and
/// shares out its set-up, if the body is short and there are threads to spare.
static constexpr int64_t kVectorsPerThread = 4;
static constexpr size_t kMaxCoarsenedOps = 32, kMaxCoarsenedLoads = 4;

/// Builds the rows from each of `numbers` on, with all loads before any store.
static void buildPoints(KernelBuilder &builder, const Fusion &fusion,
                        ArrayRef<Index> numbers, int64_t lanes) {
  SmallVector<Evaluator, kVectorsPerThread> rows;
  for (Index number : numbers) {
    Evaluator &row = rows.emplace_back(builder, fusion);
    row.bind(fusion.parallelDims, number, lanes);
    for (unsigned sweep = 1; sweep <= fusion.countSweeps(); ++sweep)
      Sweep{row, sweep}.finish(Sweep{row, sweep}.run(0, 1, 1));
    for (const auto &[value, ref] : fusion.stores)
      if (!fusion.isWithinRow(ref))
        row.get(value);
  }
  for (Evaluator &row : rows)
    row.storeAll(/*withinRow=*/false);
}

static bool gainsByCoarsening(const Fusion &fusion, Index vectors) {
  return fusion.countSweeps() == 0 &&
         fusion.loads.size() <= kMaxCoarsenedLoads &&
         fusion.body.getOperations().size() <= kMaxCoarsenedOps &&
         !vectors.isAtMost(kBlockThreads * kFillingBlocks);
}

static void buildKernel(KernelBuilder &builder, const Fusion &fusion,
                        int64_t lanes) {
  Index rows = fusion.getVolume(fusion.parallelDims);
  Runs runs(rows, lanes,
            fusion.parallelDims.size() == 1 && !rows.isMultipleOf(lanes));
  auto buildItem = [&](Index item) {
    runs.build(builder, item, [&](Index first, int64_t count) {
      buildPoints(builder, fusion, first, count);
    });
  };
  if (lanes == 1 || !gainsByCoarsening(fusion, runs.whole))
    return builder.forall(Level::Global, runs.items, buildItem);

  constexpr int64_t each = kBlockThreads * kVectorsPerThread;
  builder.forall(Level::Block, divideUp(runs.items, each), [&](Index block) {
    builder.forall(Level::Thread, kBlockThreads, [&](Index thread) {
      Index first = block * each + thread;
      builder.when(
          !runs.hasTail && runs.whole.isMultipleOf(each)
              ? nullptr
              : builder.isBelow(block, runs.whole / each),
          [&] {
            SmallVector<Index> numbers;
            for (int64_t step = 0; step < each; step += kBlockThreads)
              numbers.push_back((first + step) * lanes);
            buildPoints(builder, fusion, numbers, lanes);
          },
          [&] {
            builder.loop(first, minimum(runs.items, (block + 1) * each),
                         kBlockThreads, buildItem);
          });
    });
  });
}

void heddle::buildPointwise(KernelBuilder &builder, const Fusion &fusion) {
  Assumptions assumptions(builder);
  int64_t lanes =
      planLanes(fusion, fusion.getRefs(), fusion.parallelDims,
                /*allowsTail=*/true, assumptions, builder.target.vectorBytes);
  assumptions.choose([&] { buildKernel(builder, fusion, lanes); },
                     [&] { buildKernel(builder, fusion, 1); });
}
