#include "Nest.h"

#include "Analysis/Aliasing.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace heddle;

bool heddle::followsFrom(Value value, Value iv) {
  llvm::SetVector<Value> seen;
  seen.insert(value);
  for (size_t next = 0; next < seen.size(); ++next)
    if (Operation *op = seen[next].getDefiningOp();
        op && isMemoryEffectFree(op) &&
        iv.getParentRegion()->isAncestor(op->getParentRegion()))
      seen.insert_range(op->getOperands());
  return seen.contains(iv);
}

/// The loop that is all the work of `loop`, with bounds from outside
/// `outermost`.
static scf::ParallelOp findPerfectlyNested(scf::ParallelOp loop,
                                           scf::ParallelOp outermost) {
  auto loops = loop.getOps<scf::ParallelOp>();
  if (loop.getNumResults() != 0 || !llvm::hasSingleElement(loops))
    return nullptr;
  scf::ParallelOp inner = *loops.begin();
  bool isPerfect =
      inner.getNumResults() == 0 &&
      llvm::all_of(inner.getOperands(),
                   [&](Value bound) {
                     return outermost.isDefinedOutsideOfLoop(bound);
                   }) &&
      llvm::all_of(loop.getBody()->without_terminator(), [&](Operation &op) {
        return &op == inner || isMemoryEffectFree(&op);
      });
  return isPerfect ? inner : nullptr;
}

/// How much of the memory that `loop` touches is dense along `iv`.
static int64_t scoreDensity(scf::ParallelOp loop, Value iv) {
  int64_t score = 0;
  auto add = [&](auto access, int64_t weight) {
    std::optional<unsigned> dim = getDensestDim(access.getMemref());
    if (dim && followsFrom(access.getIndices()[*dim], iv))
      score += weight * static_cast<int64_t>(access.getIndices().size());
  };
  // No cache makes up for scattered stores.
  loop.walk([&](memref::LoadOp load) { add(load, 2); });
  loop.walk([&](memref::StoreOp store) { add(store, 3); });
  return score;
}

Nest::Nest(KernelBuilder &builder, scf::ParallelOp outermost)
    : loop(outermost),
      terms(outermost.getBody()->getTerminator()->getOperands()) {
  for (scf::ParallelOp level = outermost; level;) {
    for (auto [iv, lb, ub, step] :
         llvm::zip(level.getInductionVars(), level.getLowerBound(),
                   level.getUpperBound(), level.getStep())) {
      Index first = builder.wrap(lb), stride = builder.wrap(step);
      ranges.push_back(
          {iv, first, stride,
           divideUp(maximum(builder.wrap(ub) - first, 0), stride)});
    }
    scf::ParallelOp inner = findPerfectlyNested(level, outermost);
    for (Operation &op : level.getBody()->without_terminator())
      if (&op != inner)
        ops.push_back(&op);
    level = inner;
  }
  DenseMap<Value, std::pair<int64_t, size_t>> scores;
  for (auto [place, range] : llvm::enumerate(ranges))
    scores[range.iv] = {
        range.trips.is(1) ? -1 : scoreDensity(outermost, range.iv), place};
  llvm::sort(ranges, [&](const Range &a, const Range &b) {
    return scores[a.iv] < scores[b.iv];
  });
}

SmallVector<Index> Nest::getTrips() const {
  return llvm::map_to_vector(ranges, std::mem_fn(&Range::trips));
}

Values Nest::buildIteration(KernelBuilder &builder, Index number) const {
  IRMapping mapping;
  for (auto [range, index] : llvm::zip(ranges, delinearize(number, getTrips())))
    mapping.map(range.iv, builder.toValue(range.first + index * range.step));
  for (Operation *op : ops)
    builder.clone(*op, mapping);
  return llvm::map_to_vector(
      terms, [&](Value term) { return mapping.lookupOrDefault(term); });
}
