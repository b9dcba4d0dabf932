#include "Strategies.h"

using namespace mlir;
using namespace heddle;

Values Sweep::getReductions() const {
  Values results;
  for (Value result : llvm::make_first_range(row.fusion.reductions))
    if (row.fusion.getTraits(result).sweeps == number)
      results.push_back(result);
  return results;
}

SmallVector<Combiner> Sweep::getCombiners() const {
  return llvm::map_to_vector(getReductions(), [&](Value result) {
    return row.fusion.reductions.lookup(result).combiner;
  });
}

Values Sweep::getNeutrals() const {
  Values neutrals;
  for (const Combiner &combiner : getCombiners())
    neutrals.push_back(combiner.getNeutral(row.builder, row.getLanes()));
  return neutrals;
}

Values Sweep::visit(Evaluator &point, ValueRange totals) const {
  KernelBuilder &builder = row.builder;
  Values next(totals);
  for (auto [result, total] : llvm::zip_equal(getReductions(), next)) {
    Reduction reduction = row.fusion.reductions.lookup(result);
    Lanes term = point.get(reduction.term);
    // The lanes are rows of their own, or else points of this one.
    if (row.getLanes() > 1) {
      total = reduction.combiner.combine(builder, total,
                                         term.pack(builder, row.getLanes()));
      continue;
    }
    for (int64_t lane = 0; lane < point.getLanes(); ++lane)
      total =
          reduction.combiner.combine(builder, total, term.get(builder, lane));
  }
  if (number == row.fusion.countSweeps())
    point.storeAll(/*withinRow=*/true);
  return next;
}

Values Sweep::run(Index worker, int64_t workers, int64_t lanes) const {
  const Fusion &fusion = row.fusion;
  Index slice = fusion.sliceDim ? row.getIndex(*fusion.sliceDim) : 0;
  Index slices = fusion.sliceDim ? fusion.sizes[*fusion.sliceDim] : 1;
  Values totals = getNeutrals();
  auto visitAll = [&](Index first, Index count, int64_t width) {
    totals = row.builder.share(count, slice, slices, worker, workers, totals,
                               [&](Index item, ValueRange carried) {
                                 Evaluator point = Evaluator::inside(row);
                                 point.bind(fusion.reductionDims,
                                            first + item * width, width);
                                 return visit(point, carried);
                               });
  };
  Index length = fusion.getVolume(fusion.reductionDims);
  visitAll(0, length / lanes, lanes);
  if (fusion.reductionDims.size() == 1 && !length.isMultipleOf(lanes))
    visitAll(length / lanes * lanes, length % lanes, 1);
  return totals;
}

void Sweep::finish(ValueRange totals) const {
  for (auto [result, total] : llvm::zip_equal(getReductions(), totals))
    row.finish(result, total);
}
