// Heuristics for parallel loops.

#include "Candidates.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace heddle;

/// An inner loop of up to this many iterations is left to one thread. A thread
/// that shares a table or a total gets as many.
static constexpr int64_t kShortLoop = 16;
/// Without vectors, or in a stencil, a thread takes this many rows to keep more
/// loads in flight, if the body is short and there are threads to spare.
static constexpr int64_t kRowsPerThread = 8, kMaxCoarsenedOps = 64;

/// The iterations of `loop`, or `ShapedType::kDynamic`.
static int64_t countStatically(scf::ParallelOp loop) {
  SmallVector<int64_t> trips;
  for (auto [lb, ub, step] :
       llvm::zip(loop.getLowerBound(), loop.getUpperBound(), loop.getStep())) {
    std::optional<SmallVector<int64_t>> bounds =
        getConstantIntValues(getAsOpFoldResult({lb, ub, step}));
    trips.push_back(
        bounds ? divideUp(maximum((*bounds)[1] - (*bounds)[0], 0), (*bounds)[2])
                     .constant
               : ShapedType::kDynamic);
  }
  return multiplyCounts(trips,
                        llvm::to_vector(llvm::seq<unsigned>(trips.size())));
}

Candidates heddle::listCandidates(KernelBuilder &builder, const Nest &nest) {
  const Target &target = builder.target;
  Index count = nest.countIterations();
  int64_t usualWarps = target.usualThreads / target.warpSize;
  auto countBlocks = [&](Index items) {
    return items.isStatic()
               ? std::clamp<int64_t>(items.constant /
                                         (target.usualThreads * kShortLoop),
                                     1, target.fillingBlocks)
               : target.fillingBlocks;
  };
  if (nest.loop.getNumResults() != 0)
    return {{Strategy::ReducingLoop, {}, usualWarps, 1, 1, countBlocks(count)}};

  Assumptions assumptions(builder);
  int64_t lanes = planFlatLoop(nest, assumptions, target.vectorBytes);
  SmallVector<Index> trips = nest.getTrips();
  bool coarsens =
      (lanes == 1 || !nest.ranges.back().first.isMultipleOf(lanes)) &&
      trips.size() > 1 && nest.ops.size() <= kMaxCoarsenedOps &&
      llvm::none_of(nest.ops, std::mem_fn(&Operation::getNumRegions)) &&
      !trips.end()[-2].isAtMost(kRowsPerThread - 1) &&
      !count.isAtMost(target.usualThreads * target.fillingBlocks);
  int64_t rows = coarsens ? kRowsPerThread : 1;
  Index items = divideUp(count, lanes * rows);
  Candidates list;
  if (Table::find(nest))
    list.push_back(
        {Strategy::Table, {rows}, usualWarps, lanes, 1, countBlocks(items)});
  list.push_back(
      {Strategy::FlatLoop, {rows}, countWarps(items, target), lanes});

  int64_t longest = 0;
  for (scf::ParallelOp inner : findInnerLoops(nest.ops)) {
    int64_t own = countStatically(inner);
    longest = std::max(longest,
                       ShapedType::isDynamic(own) ? target.usualThreads : own);
  }
  if (longest != 0)
    list.insert(longest > kShortLoop ? list.begin() : list.end(),
                {Strategy::NestedLoops, {}, countWarps(longest, target)});
  return list;
}
