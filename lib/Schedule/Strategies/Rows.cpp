#include "Strategies.h"

using namespace mlir;
using namespace heddle;

namespace {
struct RowShape {
  int64_t lanes = 1, threads = 1;
  /// The rows of a block; several only if each has one warp.
  int64_t rows = 1;
  /// The vectors that each thread keeps between sweeps, or 0.
  int64_t kept = 0;
};

/// Keeps values in their threads' registers from one sweep to a later one.
class RowCache {
public:
  RowCache(KernelBuilder &builder, const RowShape &shape)
      : builder(builder), shape(shape), home(builder.getInsertionBlock()) {}

  Values run(const Sweep &sweep, Index thread);

private:
  /// What an earlier sweep built for one vector of the row.
  struct Visit {
    DenseMap<Value, Lanes> known;
    Block *block;
    Index thread, slot;
  };

  std::optional<Lanes> recall(Value value, Index thread, Index slot);

  KernelBuilder &builder;
  const RowShape &shape;
  Block *home;
  SmallVector<Visit, 2> visits;
  DenseMap<Value, Value> buffers;
};
} // namespace

std::optional<Lanes> RowCache::recall(Value value, Index thread, Index slot) {
  const auto *earlier = llvm::find_if(
      visits, [&](const Visit &visit) { return visit.known.contains(value); });
  if (earlier == visits.end() || !value.getType().isSignlessIntOrFloat())
    return std::nullopt;
  Value &buffer = buffers[value];
  if (!buffer) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(home);
    buffer = builder.allocate({shape.threads, shape.kept, shape.lanes},
                              value.getType());
    builder.setInsertionPoint(earlier->block->getTerminator());
    storeLanes(builder, earlier->known.at(value), buffer,
               {earlier->thread, earlier->slot, 0}, shape.lanes);
  }
  return loadLanes(builder, buffer, {thread, slot, 0}, shape.lanes);
}

Values RowCache::run(const Sweep &sweep, Index thread) {
  const Kernel &kernel = sweep.row.kernel;
  Index vectors = kernel.getVolume(kernel.reductionDims) / shape.lanes;
  bool fitsExactly = vectors.is(shape.threads * shape.kept);
  return builder.loop(
      0, shape.kept, 1, sweep.getNeutrals(),
      [&](Index slot, ValueRange totals) {
        Index vector = slot * shape.threads + thread;
        return builder.when(
            fitsExactly ? nullptr : builder.isBelow(vector, vectors), totals,
            [&] {
              Evaluator point = Evaluator::inside(sweep.row);
              point.bind(kernel.reductionDims, vector * shape.lanes,
                         shape.lanes);
              point.recall = [&](Value value) {
                return recall(value, thread, slot);
              };
              Values next = sweep.visit(point, totals);
              visits.push_back({point.getKnown(), builder.getInsertionBlock(),
                                thread, slot});
              return next;
            });
      });
}

static void buildRow(KernelBuilder &builder, const Kernel &kernel,
                     const RowShape &shape, Index number) {
  Evaluator row(builder, kernel);
  row.bind(kernel.parallelDims, number);
  RowCache cache(builder, shape);
  for (unsigned count = 1; count <= kernel.countSweeps(); ++count) {
    Sweep sweep{row, count};
    sweep.finish(reduceAcrossThreads(
        builder, shape.threads, sweep.getCombiners(), [&](Index thread) {
          return shape.kept != 0
                     ? cache.run(sweep, thread)
                     : sweep.run(thread, shape.threads, shape.lanes);
        }));
  }
  row.storeAll(/*withinRow=*/false);
}

static void buildKernel(KernelBuilder &builder, const Kernel &kernel,
                        const RowShape &shape) {
  Index rows = kernel.getVolume(kernel.parallelDims);
  if (shape.rows == 1)
    return builder.forall(Level::Block, rows, [&](Index row) {
      buildRow(builder, kernel, shape, row);
    });
  int64_t warps = shape.rows;
  builder.forall(Level::Block, divideUp(rows, warps), [&](Index block) {
    builder.forall(Level::Warp, warps, [&](Index warp) {
      Index row = block * warps + warp;
      builder.when(rows.isMultipleOf(warps) ? nullptr
                                            : builder.isBelow(row, rows),
                   [&] { buildRow(builder, kernel, shape, row); });
    });
  });
}

int64_t heddle::planRows(const Kernel &kernel, Assumptions &assumptions,
                         int64_t most) {
  return planLanes(kernel, kernel.getRefs(), kernel.reductionDims,
                   /*allowsTail=*/kernel.countSweeps() == 1, assumptions, most);
}

static void buildVersions(KernelBuilder &builder, const Kernel &kernel,
                          const Config &config) {
  const Target &target = builder.target;
  int64_t threads = config.getThreads(target) / config.tile[0];
  Index length = kernel.getLength();
  auto build = [&](int64_t lanes) {
    RowShape shape{lanes, threads, config.tile[0]};
    if (config.tile[1] == 0 || (!length.isStatic() && lanes != config.vector))
      return buildKernel(builder, kernel, shape);
    shape.kept = length.isStatic() ? divideUp(length, threads * lanes).constant
                                   : config.tile[1] / lanes;
    // A row that proves too long for the registers is read again.
    Assumptions fits(builder);
    fits.addAtMost(length, threads * shape.kept * lanes);
    fits.choose(
        [&] { buildKernel(builder, kernel, shape); },
        [&] { buildKernel(builder, kernel, {lanes, target.maxThreads}); });
  };
  Assumptions assumptions(builder);
  int64_t lanes = planRows(kernel, assumptions, config.vector);
  assumptions.choose([&] { build(lanes); }, [&] { build(1); });
}

void heddle::buildRows(KernelBuilder &builder, Kernel &kernel,
                       const Config &config) {
  auto build = [&] { buildVersions(builder, kernel, config); };
  buildSplit(builder, kernel,
             countSlices(kernel, config, kernel.countRows(),
                         config.getThreads(builder.target)),
             /*slicesAreDense=*/true, build, build);
}
