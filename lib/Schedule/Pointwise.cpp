#include "Strategies.h"

using namespace mlir;
using namespace heddle;

static void buildRow(KernelBuilder &builder, const Fusion &fusion, Index number,
                     int64_t lanes) {
  Evaluator row(builder, fusion);
  row.bind(fusion.parallelDims, number, lanes);
  for (unsigned sweep = 1; sweep <= fusion.countSweeps(); ++sweep)
    Sweep{row, sweep}.finish(Sweep{row, sweep}.run(0, 1, 1));
  row.storeAll(/*withinRow=*/false);
}

static void buildKernel(KernelBuilder &builder, const Fusion &fusion,
                        int64_t lanes) {
  Index rows = fusion.getVolume(fusion.parallelDims);
  bool hasTail = fusion.parallelDims.size() == 1 && !rows.isMultipleOf(lanes);
  Index whole = rows / lanes;
  // Each point of the tail gets a thread after those that have all their lanes.
  builder.forall(
      Level::Global, hasTail ? whole + rows % lanes : whole, [&](Index thread) {
        builder.when(
            hasTail ? builder.isBelow(thread, whole) : nullptr,
            [&] { buildRow(builder, fusion, thread * lanes, lanes); },
            [&] {
              buildRow(builder, fusion, whole * (lanes - 1) + thread, 1);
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
