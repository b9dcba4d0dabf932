#include "Sweep.h"

using namespace mlir;
using namespace heddle;

Values Sweep::getReductions() const {
  Values results;
  for (Value result : llvm::make_first_range(row.kernel.reductions))
    if (row.kernel.getTraits(result).sweeps == number)
      results.push_back(result);
  return results;
}

SmallVector<Combiner> Sweep::getCombiners() const {
  return llvm::map_to_vector(getReductions(), [&](Value result) {
    return row.kernel.reductions.lookup(result).combiner;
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
    Reduction reduction = row.kernel.reductions.lookup(result);
    Lanes term = point.get(reduction.term);
    const auto *running =
        llvm::find_if(row.kernel.running, [&, result = result](auto entry) {
          return entry.second == result;
        });
    bool scans = running != row.kernel.running.end();
    Values before;
    auto add = [&, &total = total, result = result](Value one) {
      if (scans)
        before.push_back(row.complete(result, total));
      total = reduction.combiner.combine(builder, total, one);
    };
    // The lanes are rows of their own, or else points of this one.
    if (row.getLanes() > 1)
      add(term.pack(builder, row.getLanes()));
    else
      for (int64_t lane = 0; lane < point.getLanes(); ++lane)
        add(term.get(builder, lane));
    if (scans)
      point.define(running->first,
                   row.getLanes() > 1
                       ? Lanes::packed(before.front(), row.getLanes())
                       : Lanes::apart(before));
  }
  if (stores && number == row.kernel.countSweeps())
    point.storeAll(/*withinRow=*/true);
  return next;
}

Values Sweep::run(Index worker, int64_t workers, int64_t lanes) const {
  const Kernel &kernel = row.kernel;
  Index slice = kernel.sliceDim ? row.getIndex(*kernel.sliceDim) : 0;
  Index slices = kernel.sliceDim ? kernel.sizes[*kernel.sliceDim] : 1;
  Values totals = getNeutrals();
  auto visitAll = [&](Index first, Index count, int64_t width) {
    totals = row.builder.share(count, slice, slices, worker, workers, totals,
                               [&](Index item, ValueRange carried) {
                                 Evaluator point = Evaluator::inside(row);
                                 point.bind(kernel.reductionDims,
                                            first + item * width, width);
                                 return visit(point, carried);
                               });
  };
  Index length = kernel.getVolume(kernel.reductionDims);
  visitAll(0, length / lanes, lanes);
  if (kernel.reductionDims.size() == 1 && !length.isMultipleOf(lanes))
    visitAll(length / lanes * lanes, length % lanes, 1);
  return totals;
}

void Sweep::finish(ValueRange totals) const {
  for (auto [result, total] : llvm::zip_equal(getReductions(), totals))
    row.finish(result, total);
}
