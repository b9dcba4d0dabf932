#include "Strategies.h"

using namespace mlir;
using namespace heddle;

/// The most points of a row that one thread keeps in registers.
static constexpr int64_t kMaxKept = 32;

namespace {
struct RowShape {
  int64_t lanes = 1, threads = kBlockThreads;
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
  const Fusion &fusion = sweep.row.fusion;
  Index vectors = fusion.getVolume(fusion.reductionDims) / shape.lanes;
  bool fitsExactly = vectors.is(shape.threads * shape.kept);
  return builder.loop(
      0, shape.kept, 1, sweep.getNeutrals(),
      [&](Index slot, ValueRange totals) {
        Index vector = slot * shape.threads + thread;
        return builder.when(
            fitsExactly ? nullptr : builder.isBelow(vector, vectors), totals,
            [&] {
              Evaluator point = Evaluator::inside(sweep.row);
              point.bind(fusion.reductionDims, vector * shape.lanes,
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

static void buildRow(KernelBuilder &builder, const Fusion &fusion,
                     const RowShape &shape, Index number) {
  Evaluator row(builder, fusion);
  row.bind(fusion.parallelDims, number);
  RowCache cache(builder, shape);
  for (unsigned count = 1; count <= fusion.countSweeps(); ++count) {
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

static RowShape chooseShape(const Fusion &fusion, int64_t lanes,
                            const Target &target) {
  RowShape shape{lanes};
  bool keeps = fusion.countSweeps() > 1;
  Index vectors = fusion.getVolume(fusion.reductionDims) / lanes;
  if (fusion.sliceDim)
    return shape;
  if (!vectors.isStatic()) {
    shape.kept = keeps && lanes > 1 ? kMaxKept / lanes : 0;
    return shape;
  }
  // More work in each thread dilutes the cost of combining, given enough rows.
  Index rows = fusion.getVolume(fusion.parallelDims);
  bool warpsFill =
      rows.isStatic() &&
      rows.constant >= kFillingBlocks * kBlockThreads / target.warpSize;
  int64_t each = rows.isAtMost(2 * kFillingBlocks) ? 2
                 : keeps     ? std::max<int64_t>(1, kMaxKept / lanes)
                 : warpsFill ? 64
                             : 16;
  shape.threads =
      std::clamp<int64_t>(llvm::PowerOf2Ceil(divideUp(vectors, each).constant),
                          target.warpSize, kBlockThreads);
  if (!keeps || vectors.constant * lanes > target.maxThreads * kMaxKept)
    return shape;
  while (vectors.constant * lanes > shape.threads * kMaxKept)
    shape.threads *= 2;
  shape.kept = divideUp(vectors, shape.threads).constant;
  return shape;
}

static void buildKernel(KernelBuilder &builder, const Fusion &fusion,
                        const RowShape &shape) {
  Index rows = fusion.getVolume(fusion.parallelDims);
  if (shape.threads > builder.target.warpSize || rows.isAtMost(1))
    return builder.forall(Level::Block, rows, [&](Index row) {
      buildRow(builder, fusion, shape, row);
    });
  int64_t warps = builder.target.warpsPerWarpgroup;
  builder.forall(Level::Block, divideUp(rows, warps), [&](Index block) {
    builder.forall(Level::Warp, warps, [&](Index warp) {
      Index row = block * warps + warp;
      builder.when(rows.isMultipleOf(warps) ? nullptr
                                            : builder.isBelow(row, rows),
                   [&] { buildRow(builder, fusion, shape, row); });
    });
  });
}

void heddle::buildRows(KernelBuilder &builder, const Fusion &fusion) {
  const Target &target = builder.target;
  Assumptions assumptions(builder);
  int64_t lanes = planLanes(fusion, fusion.getRefs(), fusion.reductionDims,
                            /*allowsTail=*/fusion.countSweeps() == 1,
                            assumptions, target.vectorBytes);
  RowShape fast = chooseShape(fusion, lanes, target);
  assumptions.choose(
      [&] {
        Assumptions fits(builder);
        if (fast.kept != 0)
          fits.addAtMost(fusion.getVolume(fusion.reductionDims),
                         fast.threads * fast.kept * lanes);
        fits.choose(
            [&] { buildKernel(builder, fusion, fast); },
            [&] { buildKernel(builder, fusion, {lanes, target.maxThreads}); });
      },
      [&] { buildKernel(builder, fusion, chooseShape(fusion, 1, target)); });
}
