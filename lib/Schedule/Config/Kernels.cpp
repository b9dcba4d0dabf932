// Heuristics for fused linalg ops.

#include "Candidates.h"
#include "heddle/Analysis/Access.h"

using namespace mlir;
using namespace heddle;

/// A thread takes this many vectors, which keeps more loads in flight and
/// shares out its set-up, if the body is short and there are threads to spare.
static constexpr int64_t kVectorsPerThread = 4;
static constexpr size_t kMaxCoarsenedOps = 32, kMaxCoarsenedLoads = 4;
/// The most points of a row that one thread keeps in registers.
static constexpr int64_t kMaxKept = 32;
/// In a column, each lane costs every thread a total, in registers and in
/// workgroup memory.
static constexpr int64_t kMaxColumnLanes = 8;

namespace {
struct Lister {
  KernelBuilder &builder;
  const Kernel &kernel;
  const Target &target = builder.target;
  Index rows = kernel.countRows(), length = kernel.getLength();
  Candidates list = {};

  template <typename Plan>
  int64_t countLanes(Plan plan, int64_t most = INT64_MAX) {
    Assumptions assumptions(builder);
    return plan(kernel, assumptions, std::min(most, target.vectorBytes));
  }
  int64_t countSplits(Index blocks, int64_t workers) const;
  void addPointwise();
  void addTranspose();
  void addRows();
  void addColumns();

  void addScan();
};
} // namespace

/// Enough to fill the GPU. A power of two most often divides the row.
int64_t Lister::countSplits(Index blocks, int64_t workers) const {
  if (kernel.countSweeps() > 1)
    return 1;
  int64_t wanted = target.fillingBlocks;
  if (blocks.isStatic())
    wanted /= std::max<int64_t>(blocks.constant, 1);
  if (length.isStatic() && blocks.isStatic())
    wanted = std::min(wanted, length.constant / (workers * kSlicePoints));
  return static_cast<int64_t>(
      llvm::bit_floor<uint64_t>(std::max<int64_t>(wanted, 1)));
}

void Lister::addPointwise() {
  int64_t lanes = countLanes(planPointwise);
  Config plain{Strategy::Pointwise,
               {1},
               countWarps(divideUp(rows, lanes), target),
               lanes};
  Config coarse = plain;
  coarse.tile = {kVectorsPerThread};
  bool gains =
      lanes > 1 && kernel.countSweeps() == 0 &&
      kernel.loads.size() <= kMaxCoarsenedLoads &&
      kernel.body.getOperations().size() <= kMaxCoarsenedOps &&
      !rows.isAtMost(lanes * target.usualThreads * target.fillingBlocks);
  list.append({gains ? coarse : plain, gains ? plain : coarse});
}

void Lister::addTranspose() {
  std::optional<unsigned> dim = findTransposedDim(kernel);
  if (!dim)
    return;
  int64_t bytes = 0;
  for (Value load : getTransposedLoads(kernel, *dim))
    bytes += getElementBytes(load.getType());
  // The larger tile has more loads in flight, while eight still fit on a core.
  bool isLarge =
      bytes <= target.bankBytes &&
      !kernel.sizes[*dim].isAtMost(kTransposePatch) &&
      !kernel.sizes[kernel.parallelDims.back()].isAtMost(kTransposePatch);
  int64_t lanes = countLanes(planTranspose);
  for (int64_t patches : {isLarge ? 2 : 1, isLarge ? 1 : 2})
    list.push_back({Strategy::Transpose,
                    {patches * kTransposePatch},
                    target.usualThreads / target.warpSize,
                    lanes});
}

void Lister::addRows() {
  if (kernel.reductions.empty() || !kernel.running.empty())
    return;
  int64_t lanes = countLanes(planRows);
  bool keeps = kernel.countSweeps() > 1;
  auto add = [&](int64_t threads, int64_t splits) {
    int64_t kept = !keeps ? 0
                   : length.isStatic()
                       ? divideUp(length, threads * lanes).constant * lanes
                   : lanes > 1 ? kMaxKept
                               : 0;
    int64_t abreast =
        threads > target.warpSize || rows.isAtMost(1) || !length.isStatic()
            ? 1
            : target.warpsPerWarpgroup;
    list.push_back({Strategy::Rows,
                    {abreast, kept > kMaxKept ? 0 : kept},
                    abreast * threads / target.warpSize,
                    lanes,
                    1,
                    splits});
  };
  int64_t best = target.usualThreads;
  if (kernel.structure == Structure::LongRows) {
    add(best, countSplits(rows, best));
  } else if (length.isStatic()) {
    // More work in each thread dilutes the cost of combining, given enough
    // rows.
    bool warpsFill =
        rows.isStatic() &&
        rows.constant >= target.fillingBlocks * best / target.warpSize;
    int64_t each = rows.isAtMost(2 * target.fillingBlocks) ? 2
                   : keeps     ? std::max<int64_t>(1, kMaxKept / lanes)
                   : warpsFill ? 64
                               : 16;
    best = countWarps(divideUp(length / lanes, each), target) * target.warpSize;
    while (keeps && length.isAtMost(target.maxThreads * kMaxKept) &&
           !length.isAtMost(best * kMaxKept))
      best *= 2;
  }
  add(best, 1);
  for (int64_t threads = target.warpSize; threads <= target.maxThreads;
       threads *= 2)
    if (threads != best)
      add(threads, 1);
}

void Lister::addColumns() {
  if (kernel.reductions.empty() || !kernel.running.empty() ||
      kernel.countSweeps() > 1)
    return;
  int64_t lanes = countLanes(planColumns, kMaxColumnLanes);
  Index vectors = rows / lanes;
  auto width =
      vectors.isAtMost(target.warpSize)
          ? static_cast<int64_t>(llvm::bit_ceil<uint64_t>(vectors.constant))
          : target.warpSize;
  for (int64_t splits :
       {countSplits(divideUp(vectors, width), target.usualThreads / width),
        int64_t{1}})
    list.push_back({Strategy::Columns,
                    {width},
                    target.usualThreads / target.warpSize,
                    lanes,
                    1,
                    splits});
}

void Lister::addScan() {
  if (!isParallelScan(kernel))
    return;
  int64_t lanes = countLanes(planScan);
  int64_t warps =
      countWarps(divideUp(length, lanes * kVectorsPerThread), target);
  // Splitting reads each row twice, which pays only if the GPU would be idle.
  int64_t splits = rows.isAtMost(target.cores) && length.isStatic()
                       ? countSplits(rows, warps * target.warpSize / 2)
                       : 1;
  list.push_back(
      {Strategy::Scan, {kVectorsPerThread}, warps, lanes, 1, splits});
  list.push_back({Strategy::Scan, {1}, 1, lanes, 1, splits == 1 ? 2 : 1});
}

Candidates heddle::listCandidates(KernelBuilder &builder,
                                  const Kernel &kernel) {
  Lister lister{builder, kernel};
  lister.addTranspose();
  lister.addPointwise();
  lister.addRows();
  lister.addColumns();
  lister.list.append(listContractions(kernel, builder.target));
  lister.addScan();
  // In the order of `Structure`.
  constexpr std::array favourites = {Strategy::Transpose,   Strategy::Rows,
                                     Strategy::Rows,        Strategy::Columns,
                                     Strategy::Contraction, Strategy::Scan};
  auto isFavourite = [&](const Config &config) {
    return config.strategy == favourites[llvm::to_underlying(kernel.structure)];
  };
  Candidates list(llvm::make_filter_range(lister.list, isFavourite));
  llvm::copy_if(lister.list, std::back_inserter(list),
                std::not_fn(isFavourite));
  return list;
}
