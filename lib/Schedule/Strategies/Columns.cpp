// Threads side by side take adjacent rows, so that their accesses coalesce.
// Several such teams go down the rows, and add up through workgroup memory.

#include "Strategies.h"

using namespace mlir;
using namespace heddle;

/// The rows in one slice.
static Dims getRowDims(const Kernel &kernel) {
  Dims dims = kernel.parallelDims;
  llvm::erase(dims, kernel.sliceDim);
  return dims;
}

static void buildKernel(KernelBuilder &builder, const Kernel &kernel,
                        const Config &config, int64_t lanes) {
  Dims dims = getRowDims(kernel);
  Index vectors = kernel.getVolume(dims) / lanes;
  int64_t threads = config.getThreads(builder.target);
  int64_t width = config.tile[0], teams = threads / width;
  Index strips = divideUp(vectors, width);
  Index slices = kernel.sliceDim ? kernel.sizes[*kernel.sliceDim] : 1;

  builder.forall(Level::Block, slices * strips, [&](Index block) {
    SmallVector<Index> place = delinearize(block, {slices, strips});
    auto inColumn = [&](Index column, function_ref<void(const Sweep &)> body) {
      Index vector = place[1] * width + column;
      builder.when(vectors.isMultipleOf(width)
                       ? nullptr
                       : builder.isBelow(vector, vectors),
                   [&] {
                     Evaluator row(builder, kernel);
                     if (kernel.sliceDim)
                       row.bind(*kernel.sliceDim, place[0]);
                     row.bind(dims, vector * lanes, lanes);
                     body(Sweep{row, 1});
                   });
    };
    Values partials;
    for (const Reduction &reduction :
         llvm::make_second_range(kernel.reductions))
      partials.push_back(builder.allocate({teams, width * lanes},
                                          reduction.combiner.getType()));

    builder.forall(Level::Thread, threads, [&](Index thread) {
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

int64_t heddle::planColumns(const Kernel &kernel, Assumptions &assumptions,
                            int64_t most) {
  return planLanes(kernel, kernel.getRefs(), getRowDims(kernel),
                   /*allowsTail=*/false, assumptions, most);
}

void heddle::buildColumns(KernelBuilder &builder, Kernel &kernel,
                          const Config &config) {
  auto build = [&] {
    Assumptions assumptions(builder);
    int64_t lanes = planColumns(kernel, assumptions, config.vector);
    assumptions.choose([&] { buildKernel(builder, kernel, config, lanes); },
                       [&] { buildKernel(builder, kernel, config, 1); });
  };
  Index blocks = divideUp(kernel.countRows(), config.tile[0] * config.vector);
  buildSplit(builder, kernel,
             countSlices(kernel, config, blocks,
                         config.getThreads(builder.target) / config.tile[0]),
             /*slicesAreDense=*/false, build, build);
}
