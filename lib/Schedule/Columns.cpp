// Threads side by side take adjacent rows, so that their accesses coalesce.
// Several such teams go down the rows, and add up through workgroup memory.

#include "Strategies.h"

using namespace mlir;
using namespace heddle;

/// Each lane costs every thread a total, in registers and in workgroup memory.
static constexpr int64_t kMaxLanes = 8;

/// The rows in one slice.
static Dims getRowDims(const Fusion &fusion) {
  Dims dims = fusion.parallelDims;
  llvm::erase(dims, fusion.sliceDim);
  return dims;
}

static int64_t chooseWidth(Index vectors, const Target &target) {
  if (!vectors.isAtMost(target.warpSize))
    return target.warpSize;
  return static_cast<int64_t>(
      llvm::PowerOf2Ceil(std::max<int64_t>(vectors.constant, 1)));
}

Index heddle::countColumnBlocks(const Fusion &fusion, const Target &target) {
  int64_t lanes = kMaxLanes;
  for (const Ref &ref : fusion.getRefs())
    lanes = std::min(lanes,
                     getVectorLength(getElementTypeOrSelf(ref.buffer), target));
  return divideUp(fusion.getVolume(fusion.parallelDims),
                  lanes * target.warpSize);
}

static void buildKernel(KernelBuilder &builder, const Fusion &fusion,
                        int64_t lanes) {
  Dims dims = getRowDims(fusion);
  Index vectors = fusion.getVolume(dims) / lanes;
  int64_t width = chooseWidth(vectors, builder.target),
          teams = kBlockThreads / width;
  Index strips = divideUp(vectors, width);
  Index slices = fusion.sliceDim ? fusion.sizes[*fusion.sliceDim] : 1;

  builder.forall(Level::Block, slices * strips, [&](Index block) {
    SmallVector<Index> place = delinearize(block, {slices, strips});
    auto inColumn = [&](Index column, function_ref<void(const Sweep &)> body) {
      Index vector = place[1] * width + column;
      builder.when(vectors.isMultipleOf(width)
                       ? nullptr
                       : builder.isBelow(vector, vectors),
                   [&] {
                     Evaluator row(builder, fusion);
                     if (fusion.sliceDim)
                       row.bind(*fusion.sliceDim, place[0]);
                     row.bind(dims, vector * lanes, lanes);
                     body(Sweep{row, 1});
                   });
    };
    Values partials;
    for (const Reduction &reduction :
         llvm::make_second_range(fusion.reductions))
      partials.push_back(builder.allocate({teams, width * lanes},
                                          reduction.combiner.getType()));

    builder.forall(Level::Thread, kBlockThreads, [&](Index thread) {
      Index team = thread / width, column = thread % width;
      inColumn(column, [&](const Sweep &sweep) {
        for (auto [total, buffer] :
             llvm::zip_equal(sweep.run(team, teams, 1), partials))
          storeLanes(builder, Lanes::packed(total, lanes), buffer,
                     {team, column * lanes}, lanes);
      });
    });
    builder.forall(Level::Thread, width, [&](Index column) {
      inColumn(column, [&](const Sweep &sweep) {
        sweep.finish(builder.loop(
            0, teams, 1, sweep.getNeutrals(),
            [&](Index team, ValueRange totals) {
              Values next;
              for (auto [combiner, total, buffer] :
                   llvm::zip_equal(sweep.getCombiners(), totals, partials))
                next.push_back(combiner.combine(
                    builder, total,
                    loadLanes(builder, buffer, {team, column * lanes}, lanes)
                        .pack(builder, lanes)));
              return next;
            }));
        sweep.row.storeAll(/*withinRow=*/false);
      });
    });
  });
}

void heddle::buildColumns(KernelBuilder &builder, const Fusion &fusion) {
  Assumptions assumptions(builder);

  int64_t lanes = planLanes(fusion, fusion.getRefs(), getRowDims(fusion),
                            /*allowsTail=*/false, assumptions, kMaxLanes);
  assumptions.choose([&] { buildKernel(builder, fusion, lanes); },
                     [&] { buildKernel(builder, fusion, 1); });
}
