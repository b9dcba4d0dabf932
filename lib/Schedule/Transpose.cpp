// A tile is read along one dimension and written along another. Mapping pads
// it.

#include "Strategies.h"
#include "heddle/Analysis/Access.h"

using namespace mlir;
using namespace heddle;

/// Along a shorter dimension, most of a tile would be empty.
static constexpr int64_t kMinSide = 8;
static constexpr size_t kMaxTiles = 4;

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

void heddle::buildTranspose(KernelBuilder &builder, const Fusion &fusion,
                            unsigned readDim) {
  unsigned writeDim = fusion.parallelDims.back();
  Values loads = getTransposedLoads(fusion, readDim);
  int64_t bytes = 0;
  for (Value load : loads)
    bytes += getElementBytes(load.getType());
  // The larger tile has more loads in flight, while eight still fit on a core.
  int64_t side = bytes <= 4 && !fusion.sizes[readDim].isAtMost(32) &&
                         !fusion.sizes[writeDim].isAtMost(32)
                     ? 64
                     : 32;
  Dims others = fusion.parallelDims;
  llvm::erase_if(
      others, [&](unsigned dim) { return dim == readDim || dim == writeDim; });
  SmallVector<Index> blocks = {fusion.getVolume(others),
                               divideUp(fusion.sizes[readDim], side),
                               divideUp(fusion.sizes[writeDim], side)};

  builder.forall(Level::Block, multiply(blocks), [&](Index block) {
    SmallVector<Index> place = delinearize(block, blocks);
    Evaluator tile(builder, fusion);
    tile.bind(others, place[0]);
    // Visits the tile with adjacent threads along `fast`.
    auto visit = [&](unsigned fast,
                     function_ref<void(Evaluator &, ArrayRef<Index>)> body) {
      builder.forall(Level::Thread, kBlockThreads, [&](Index thread) {
        builder.loop(0, side, kBlockThreads / side, [&](Index first) {
          Index written = thread % side, read = first + thread / side;
          if (fast == readDim)
            std::swap(written, read);
          Index x = place[1] * side + read, y = place[2] * side + written;
          auto isInside = [&](Index index, unsigned dim) {
            Index size = fusion.sizes[dim];
            return size.isMultipleOf(side) ? nullptr
                                           : builder.isBelow(index, size);
          };
          builder.when(isInside(x, readDim), [&] {
            builder.when(isInside(y, writeDim), [&] {
              Evaluator point = Evaluator::inside(tile);
              point.bind(readDim, x);
              point.bind(writeDim, y);
              body(point, {written, read});
            });
          });
        });
      });
    };
    Values buffers;
    for (Value load : loads)
      buffers.push_back(memref::AllocOp::create(
          builder, MemRefType::get({side, side}, load.getType())));
    visit(readDim, [&](Evaluator &point, ArrayRef<Index> at) {
      for (auto [load, buffer] : llvm::zip(loads, buffers))
        builder.store(point.get(load).get(builder, 0), buffer, at);
    });
    visit(writeDim, [&](Evaluator &point, ArrayRef<Index> at) {
      for (auto [load, buffer] : llvm::zip(loads, buffers))
        point.define(load, Lanes::uniform(builder.load(buffer, at)));
      point.storeAll(/*withinRow=*/false);
    });
  });
}
