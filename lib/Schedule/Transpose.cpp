// A tile is read along one dimension and written along another. Mapping pads
// it.

#include "Strategies.h"
#include "heddle/Analysis/Access.h"

using namespace mlir;
using namespace heddle;

/// Along a shorter dimension, most of a tile would be empty.
static constexpr int64_t kMinSide = 8;
static constexpr size_t kMaxTiles = 4;
/// With vectors, a warp covers 4 lines of 32 elements. Padded by one, they fall
/// on different banks whichever way they run through the tile.
static constexpr int64_t kLanes = 4, kPatch = 32;

/// The loads that are dense along `dim`, and change along the stores'
/// dimension.
static Values getTransposedLoads(const Fusion &fusion, unsigned dim) {
  Values values;
  for (const auto &[value, ref] : fusion.loads)
    if (ref.getDensestDim() == dim &&
        contains(ref.getDims(), fusion.parallelDims.back()) &&
        values.size() < kMaxTiles)
      values.push_back(value);
  return values;
}

std::optional<unsigned> heddle::findTransposedDim(const Fusion &fusion) {
  auto isLong = [&](unsigned dim) {
    return !fusion.sizes[dim].isAtMost(kMinSide - 1);
  };
  if (fusion.parallelDims.empty() || !isLong(fusion.parallelDims.back()))
    return std::nullopt;
  for (unsigned dim : ArrayRef(fusion.parallelDims).drop_back())
    if (isLong(dim) && !getTransposedLoads(fusion, dim).empty())
      return dim;
  return std::nullopt;
}

static void buildKernel(KernelBuilder &builder, const Fusion &fusion,
                        unsigned readDim, int64_t lanes) {
  unsigned writeDim = fusion.parallelDims.back();
  Values loads = getTransposedLoads(fusion, readDim);
  int64_t bytes = 0;
  for (Value load : loads)
    bytes += getElementBytes(load.getType());
  // The larger tile has more loads in flight, while eight still fit on a core.
  int64_t side = bytes <= 4 && !fusion.sizes[readDim].isAtMost(kPatch) &&
                         !fusion.sizes[writeDim].isAtMost(kPatch)
                     ? 2 * kPatch
                     : kPatch;
  Dims others = fusion.parallelDims;
  llvm::erase_if(
      others, [&](unsigned dim) { return dim == readDim || dim == writeDim; });
  SmallVector<Index> blocks = {fusion.getVolume(others),
                               divideUp(fusion.sizes[readDim], side),
                               divideUp(fusion.sizes[writeDim], side)};
  // What the block covers at once, and the threads along one line of that.
  int64_t width = lanes == 1 ? side : kPatch, abreast = width / lanes;

  builder.forall(Level::Block, multiply(blocks), [&](Index block) {
    SmallVector<Index> place = delinearize(block, blocks);
    Evaluator tile(builder, fusion);
    tile.bind(others, place[0]);
    using Body = function_ref<void(Evaluator &, Index written, Index read)>;
    auto visitPoint = [&](unsigned fast, Index written, Index read, Body body) {
      if (fast == readDim)
        std::swap(written, read);
      Index x = place[1] * side + read, y = place[2] * side + written;
      auto isInside = [&](Index index, unsigned dim) {
        Index size = fusion.sizes[dim];
        return size.isMultipleOf(side) ? nullptr : builder.isBelow(index, size);
      };
      builder.when(isInside(x, readDim), [&] {
        builder.when(isInside(y, writeDim), [&] {
          Evaluator point = Evaluator::inside(tile);
          point.bind(readDim, x, fast == readDim ? lanes : 1);
          point.bind(writeDim, y, fast == writeDim ? lanes : 1);
          body(point, written, read);
        });
      });
    };
    // Visits the tile with adjacent threads, and their lanes, along `fast`.
    auto visit = [&](unsigned fast, Body body) {
      builder.forall(Level::Thread, kBlockThreads, [&](Index thread) {
        builder.loop(0, side, kBlockThreads / abreast, [&](Index line) {
          builder.loop(0, side, width, [&](Index start) {
            visitPoint(fast, start + thread % abreast * lanes,
                       line + thread / abreast, body);
          });
        });
      });
    };
    Values buffers;
    for (Value load : loads)
      buffers.push_back(memref::AllocOp::create(
          builder, MemRefType::get({side, side}, load.getType())));
    visit(readDim, [&](Evaluator &point, Index written, Index read) {
      for (auto [load, buffer] : llvm::zip(loads, buffers))
        for (int64_t lane = 0; lane < lanes; ++lane) {
          Value element = point.get(load).get(builder, lane);
          builder.store(element, buffer, {written, read + lane});
        }
    });
    visit(writeDim, [&](Evaluator &point, Index written, Index read) {
      for (auto [load, buffer] : llvm::zip(loads, buffers)) {
        Values elements;
        for (int64_t lane = 0; lane < lanes; ++lane)
          elements.push_back(builder.load(buffer, {written + lane, read}));
        point.define(load, Lanes::apart(elements));
      }
      point.storeAll(/*withinRow=*/false);
    });
  });
}

void heddle::buildTranspose(KernelBuilder &builder, const Fusion &fusion,
                            unsigned readDim) {
  Values loads = getTransposedLoads(fusion, readDim);
  SmallVector<Ref> tiled, direct(llvm::make_second_range(fusion.stores));
  for (const auto &[value, ref] : fusion.loads)
    (llvm::is_contained(loads, value) ? tiled : direct).push_back(ref);
  Assumptions assumptions(builder);
  auto allowsLanes = [&](ArrayRef<Ref> refs, unsigned dim) {
    return planLanes(fusion, refs, dim, /*allowsTail=*/false, assumptions,
                     kLanes) == kLanes;
  };
  auto fillsBank = [&](Value load) {
    return getElementBytes(load.getType()) == builder.target.bankBytes;
  };
  auto buildGeneral = [&] { buildKernel(builder, fusion, readDim, 1); };
  if (!llvm::all_of(loads, fillsBank) || !allowsLanes(tiled, readDim) ||
      !allowsLanes(direct, fusion.parallelDims.back()))
    return buildGeneral();
  assumptions.choose([&] { buildKernel(builder, fusion, readDim, kLanes); },
                     buildGeneral);
}
