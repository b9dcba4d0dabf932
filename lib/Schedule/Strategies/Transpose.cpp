// A tile is read along one dimension and written along another. Mapping pads
// it.

#include "Strategies.h"
#include "heddle/Analysis/Access.h"

using namespace mlir;
using namespace heddle;

/// Along a shorter dimension, most of a tile would be empty.
static constexpr int64_t kMinSide = 8;
static constexpr size_t kMaxTiles = 4;

Values heddle::getTransposedLoads(const Kernel &kernel, unsigned dim) {
  Values values;
  for (const auto &[value, ref] : kernel.loads)
    if (ref.getDensestDim() == dim &&
        value.getType().isSignlessIntOrIndexOrFloat() &&
        contains(ref.getDims(), kernel.parallelDims.back()) &&
        values.size() < kMaxTiles)
      values.push_back(value);
  return values;
}

std::optional<unsigned> heddle::findTransposedDim(const Kernel &kernel) {
  auto isLong = [&](unsigned dim) {
    return !kernel.sizes[dim].isAtMost(kMinSide - 1);
  };
  if (!kernel.reductionDims.empty() || kernel.parallelDims.empty() ||
      !isLong(kernel.parallelDims.back()))
    return std::nullopt;
  for (unsigned dim : ArrayRef(kernel.parallelDims).drop_back())
    if (isLong(dim) && !getTransposedLoads(kernel, dim).empty())
      return dim;
  return std::nullopt;
}

static void buildKernel(KernelBuilder &builder, const Kernel &kernel,
                        const Config &config, unsigned readDim, int64_t lanes) {
  unsigned writeDim = kernel.parallelDims.back();
  Values loads = getTransposedLoads(kernel, readDim);
  int64_t side = config.tile[0], threads = config.getThreads(builder.target);
  Dims others = kernel.parallelDims;
  llvm::erase_if(
      others, [&](unsigned dim) { return dim == readDim || dim == writeDim; });
  SmallVector<Index> blocks = {kernel.getVolume(others),
                               divideUp(kernel.sizes[readDim], side),
                               divideUp(kernel.sizes[writeDim], side)};
  // What the block covers at once, and the threads along one line of that.
  int64_t width = lanes == 1 ? side : kTransposePatch, abreast = width / lanes;

  builder.forall(Level::Block, multiply(blocks), [&](Index block) {
    SmallVector<Index> place = delinearize(block, blocks);
    Evaluator tile(builder, kernel);
    tile.bind(others, place[0]);
    using Body = function_ref<void(Evaluator &, Index written, Index read)>;
    auto visitPoint = [&](unsigned fast, Index written, Index read, Body body) {
      if (fast == readDim)
        std::swap(written, read);
      Index x = place[1] * side + read, y = place[2] * side + written;
      auto isInside = [&](Index index, unsigned dim) {
        Index size = kernel.sizes[dim];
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
      builder.forall(Level::Thread, threads, [&](Index thread) {
        builder.loop(0, side, threads / abreast, [&](Index line) {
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

int64_t heddle::planTranspose(const Kernel &kernel, Assumptions &assumptions,
                              int64_t most) {
  const Target &target = assumptions.getTarget();
  unsigned readDim = findTransposedDim(kernel).value_or(0);
  Values loads = getTransposedLoads(kernel, readDim);
  SmallVector<Ref> tiled, direct(llvm::make_second_range(kernel.stores));
  for (const auto &[value, ref] : kernel.loads)
    (llvm::is_contained(loads, value) ? tiled : direct).push_back(ref);
  int64_t lanes = target.vectorBytes / target.bankBytes;
  Assumptions own = assumptions.fork();
  auto allowsLanes = [&](ArrayRef<Ref> refs, unsigned dim) {
    return planLanes(kernel, refs, dim, /*allowsTail=*/false, own, most) ==
           lanes;
  };
  auto fillsBank = [&](Value load) {
    return getElementBytes(load.getType()) == target.bankBytes;
  };
  if (!llvm::all_of(loads, fillsBank) || !allowsLanes(tiled, readDim) ||
      !allowsLanes(direct, kernel.parallelDims.back()))
    return 1;
  assumptions.add(own);
  return lanes;
}

void heddle::buildTranspose(KernelBuilder &builder, Kernel &kernel,
                            const Config &config) {
  unsigned readDim = findTransposedDim(kernel).value_or(0);
  Assumptions assumptions(builder);
  int64_t lanes = planTranspose(kernel, assumptions, config.vector);
  assumptions.choose(
      [&] { buildKernel(builder, kernel, config, readDim, lanes); },
      [&] { buildKernel(builder, kernel, config, readDim, 1); });
}
