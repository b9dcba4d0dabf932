// Groups linalg ops into kernels, and picks each one's shape from its
// structure.

#include "Grouping.h"
#include "Strategies.h"

using namespace mlir;
using namespace heddle;
using linalg::LinalgOp;

/// Bounds the time that grouping takes, and the registers of a kernel.
static constexpr size_t kMaxFused = 32;
/// One thread takes a row of up to this many adjacent elements.
static constexpr int64_t kShortRow = 16;
/// One thread takes a strided row of up to this many, or any if there are
/// enough.
static constexpr int64_t kShortColumn = 64, kManyColumns = 1 << 19;
/// Up to this many rows cannot fill a GPU, and rows this long are worth
/// slicing.
static constexpr int64_t kFewRows = 128, kLongRow = 1 << 15;
/// The fewest points that a thread of a slice should get.
static constexpr int64_t kSlicePoints = 32;

namespace {
enum class Strategy : uint8_t {
  Pointwise,
  Rows,
  SlicedRows,
  Columns,
  Contraction
};
} // namespace

/// A size that is not known counts as large.
static bool isAtMost(int64_t size, int64_t limit) {
  return ShapedType::isStatic(size) && size <= limit;
}

static Strategy chooseStrategy(const Fusion &fusion) {
  if (fusion.reductions.empty())
    return Strategy::Pointwise;
  if (isContraction(fusion))
    return Strategy::Contraction;
  int64_t rows = fusion.countPoints(fusion.parallelDims);
  int64_t length = fusion.countPoints(fusion.reductionDims);
  std::optional<unsigned> densest = fusion.findDensest(
      llvm::to_vector(llvm::seq<unsigned>(fusion.extents.size())));
  if (isAtMost(length, kShortRow))
    return Strategy::Pointwise;
  if (densest && llvm::is_contained(fusion.parallelDims, *densest))
    return isAtMost(length, kShortColumn) || rows >= kManyColumns
               ? Strategy::Pointwise
               : Strategy::Columns;
  return isAtMost(rows, kFewRows) && !isAtMost(length, kLongRow)
             ? Strategy::SlicedRows
             : Strategy::Rows;
}

static bool canBuild(Strategy strategy, const Fusion &fusion) {
  if (strategy == Strategy::Contraction)
    return isContraction(fusion);
  return strategy == Strategy::Pointwise || strategy == Strategy::Rows ||
         fusion.countSweeps() <= 1;
}

using Build = void (*)(KernelBuilder &, const Fusion &);

/// Builds a fusion of one sweep as two kernels. The first reduces each of
/// `slices` slices of a row, and the second the slices' totals, in fixed order.
static void buildSliced(KernelBuilder &builder, Fusion &fusion, Index slices,
                        Build build, bool slicesAreDense) {
  if (slices.isAtMost(1))
    return build(builder, fusion);
  auto slice = static_cast<unsigned>(fusion.sizes.size());
  fusion.sizes.push_back(slices);
  for (auto &[value, ref] :
       llvm::concat<std::pair<Value, Ref>>(fusion.loads, fusion.stores))
    ref.map = ref.map.replaceDimsAndSymbols({}, {}, slice + 1, 0);
  Dims rowDims = fusion.parallelDims, layout = rowDims;
  layout.insert(slicesAreDense ? layout.end() : layout.begin(), slice);
  AffineMap map = AffineMap::getMultiDimMapWithTargets(slice + 1, layout,
                                                       builder.getContext());

  auto loads = fusion.loads;
  auto reductions = std::exchange(fusion.reductions, {});
  auto stores = fusion.stores;
  auto isWithinRow = [&](const auto &store) {
    return fusion.isWithinRow(store.second);
  };
  llvm::erase_if(fusion.stores, std::not_fn(isWithinRow));
  llvm::erase_if(stores, isWithinRow);
  Values buffers;
  for (auto &[result, reduction] : reductions) {
    Type type = reduction.combiner.getType();
    Ref partials{
        buffers.emplace_back(builder.allocate(fusion.getSizes(layout), type)),
        map};
    Value total = fusion.body.addArgument(type, result.getLoc());
    fusion.reductions[total] = {reduction.combiner, nullptr, reduction.term};
    fusion.stores.emplace_back(total, partials);
    reduction.term = fusion.body.addArgument(type, result.getLoc());
    loads[reduction.term] = partials;
  }
  auto run = [&] {
    fusion.traits.clear();
    fusion.prune();
    build(builder, fusion);
  };
  auto indices = fusion.indices;
  fusion.parallelDims = layout;
  fusion.sliceDim = slice;
  run();
  fusion.parallelDims = rowDims;
  fusion.reductionDims = {slice};
  fusion.sliceDim.reset();
  std::tie(fusion.indices, fusion.loads, fusion.reductions, fusion.stores) =
      std::tie(indices, loads, reductions, stores);
  run();
  for (Value buffer : buffers)
    memref::DeallocOp::create(builder, buffer);
}

/// Slices enough to fill the GPU with, given the blocks and threads of each.
static Index countSlices(const Fusion &fusion, Index blocks, int64_t threads) {
  Index wanted = minimum(kFillingBlocks / maximum(blocks, 1),
                         fusion.getVolume(fusion.reductionDims) /
                             (threads * kSlicePoints));
  wanted = maximum(wanted, 1);
  // A power of two most often divides the row.
  return wanted.isStatic()
             ? static_cast<int64_t>(llvm::bit_floor<uint64_t>(wanted.constant))
             : wanted;
}

static void build(KernelBuilder &builder, Fusion &fusion, Strategy strategy) {
  const Target &target = builder.target;
  if (fusion.stores.empty())
    return;
  fusion.prepare(builder);
  if (fusion.reductions.empty()) {
    // Nothing is left to reduce, but there may be stores for each row too.
    auto isWithinRow = [&](const auto &store) {
      return fusion.isWithinRow(store.second);
    };
    if (llvm::none_of(fusion.stores, isWithinRow))
      fusion.reductionDims.clear();
    std::optional<unsigned> dim = findTransposedDim(fusion);
    if (dim && fusion.reductionDims.empty())
      return buildTranspose(builder, fusion, *dim);
    return buildPointwise(builder, fusion);
  }
  Index rows = fusion.getVolume(fusion.parallelDims);
  switch (strategy) {
  case Strategy::Pointwise:
    return buildPointwise(builder, fusion);
  case Strategy::Rows:
    return buildRows(builder, fusion);
  case Strategy::SlicedRows:
    return buildSliced(builder, fusion,
                       countSlices(fusion, rows, kBlockThreads), buildRows,
                       /*slicesAreDense=*/true);
  case Strategy::Columns: {
    int64_t teams = rows.isAtMost(target.warpSize)
                        ? kBlockThreads / 4
                        : kBlockThreads / target.warpSize;
    return buildSliced(
        builder, fusion,
        countSlices(fusion, countColumnBlocks(fusion, target), teams),
        buildColumns, /*slicesAreDense=*/false);
  }
  case Strategy::Contraction:
    return buildContraction(builder, fusion);
  }
}

void heddle::scheduleLinalgOps(ArrayRef<Operation *> ops,
                               const Target &target) {
  while (!ops.empty()) {
    // A reduction decides the shape of its kernel, so groups grow from those.
    const auto *anchor = llvm::find_if(ops, [](Operation *op) {
      return cast<LinalgOp>(op).getNumReductionLoops() != 0;
    });
    size_t first = anchor == ops.end() ? 0 : anchor - ops.begin(),
           end = first + 1;
    OpGroup group(cast<LinalgOp>(ops[first]));
    Strategy strategy = chooseStrategy(*group.fuse());
    auto absorb = [&](Operation *op) {
      std::optional<OpGroup> grown = group.with(cast<LinalgOp>(op));
      if (end - first == kMaxFused || !grown ||
          !canBuild(strategy, *grown->fuse()))
        return false;
      group = *grown;
      return true;
    };
    while (first != 0 && absorb(ops[first - 1]))
      --first;
    while (end != ops.size() && absorb(ops[end]))
      ++end;

    KernelBuilder builder(ops[end - 1], target);
    if (anchor != ops.end())
      builder.setLoc((*anchor)->getLoc());
    build(builder, *group.fuse(), strategy);
    for (Operation *op : ops.slice(first, end - first))
      op->erase();
    scheduleLinalgOps(ops.take_front(first), target);
    ops = ops.drop_front(end);
  }
}
