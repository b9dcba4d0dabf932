// A tile program: each block adds up the products of slabs of the two operands,
// which it gathers on the fly, and then finishes its tile of the result.

#include "Schedule/Emit/Tiles.h"
#include "Schedule/Strategies/Strategies.h"
#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace heddle;

/// Blocks that run at the same time cover this many rows of tiles, so that the
/// cache holds what they share of both operands.
static constexpr int64_t kGroupRows = 8;

namespace {
class Tiling {
public:
  Tiling(KernelBuilder &builder, const Kernel &kernel, const Config &config)
      : builder(builder), kernel(kernel), config(config),
        shape(Contraction::match(kernel).value()) {
    for (auto [size, operand] : llvm::zip(sizes, shape.operands))
      size = kernel.getVolume(operand.dims);
    ignoresZeros = reduction.combiner.kind == vector::CombiningKind::ADD &&
                   isProductOf(reduction.term, {shape.operands[0].value,
                                                shape.operands[1].value});
  }
  void build();

private:
  Value isInside(Index index, Index size, int64_t step) {
    return size.isMultipleOf(step) ? nullptr : builder.isBelow(index, size);
  }
  TileOperand fetch(Evaluator &block, unsigned which, Index first);
  void accumulate(Evaluator &block, Value sums, Index first);
  void buildBlock(Index batch);

  KernelBuilder &builder;
  const Kernel &kernel;
  const Config &config;
  Contraction shape;
  Reduction reduction = kernel.reductions.front().second;
  Index length = kernel.getLength();
  int64_t depth = config.tile[2];
  /// Whether operands of zero leave the sums as they are.
  bool ignoresZeros;
  std::array<Index, 2> sizes, origin;
};
} // namespace

/// Past an edge, a slab has zeros, or else the last elements before it.
TileOperand Tiling::fetch(Evaluator &block, unsigned which, Index first) {
  const Contraction::Operand &operand = shape.operands[which];
  SmallVector<Ref> refs = kernel.getRefs(operand.value);
  const Ref *largest = llvm::max_element(refs, [](const Ref &a, const Ref &b) {
    return llvm::popcount(a.getDims()) < llvm::popcount(b.getDims());
  });
  bool isDeep = !refs.empty() && llvm::is_contained(kernel.reductionDims,
                                                    largest->getDensestDim());
  int64_t side = config.tile[which];
  SmallVector<Index> extents = {isDeep ? side : depth, isDeep ? depth : side};
  Type type = operand.value.getType();
  Value slab = buildTile(builder, extents, type, [&](ArrayRef<Index> at) {
    Index place = origin[which] + at[!isDeep], step = first + at[isDeep];
    Values tests = {isInside(place, sizes[which], side),
                    isInside(step, length, depth)};
    if (!ignoresZeros) {
      place = tests[0] ? minimum(place, sizes[which] - 1) : place;
      step = tests[1] ? minimum(step, length - 1) : step;
      tests.clear();
    }
    SmallVector<Index> places =
                           delinearize(place, kernel.getSizes(operand.dims)),
                       steps = delinearize(
                           step, kernel.getSizes(kernel.reductionDims));
    return buildOrZero(builder, tests, type, [&] {
      Evaluator point = Evaluator::inside(block);
      point.place(operand.dims, places);
      point.place(kernel.reductionDims, steps);
      return point.get(operand.value).get(builder, 0);
    });
  });
  return {slab, {isDeep ? which : 2, isDeep ? 2 : which}};
}

void Tiling::accumulate(Evaluator &block, Value sums, Index first) {
  SmallVector<TileOperand> inputs = {fetch(block, 0, first),
                                     fetch(block, 1, first)};
  if (!ignoresZeros && !length.isMultipleOf(depth))
    inputs.push_back({buildTile(builder, Index(depth), builder.getI1Type(),
                                [&](ArrayRef<Index> at) {
                                  return builder.isBelow(first + at[0], length);
                                }),
                      {2}});
  const Combiner &combiner = reduction.combiner;
  buildReduction(
      builder, 3, inputs, {sums, {0, 1}}, combiner,
      [&](ValueRange elements) -> Value {
        Evaluator point = Evaluator::inside(block);
        for (auto [operand, element] : llvm::zip(shape.operands, elements))
          point.define(operand.value, Lanes::uniform(element));
        Value term = point.get(reduction.term).get(builder, 0);
        if (elements.size() == 2)
          return term;
        Value neutral = combiner.getNeutral(builder);
        return arith::SelectOp::create(builder, elements.back(),
                                       combiner.combine(builder, neutral, term),
                                       neutral);
      });
}

void Tiling::buildBlock(Index batch) {
  Evaluator block(builder, kernel);
  block.bind(shape.batch, batch);
  Index first = 0, end = length;
  if (kernel.sliceDim) {
    Index steps =
        divideUp(length, kernel.sizes[*kernel.sliceDim] * depth) * depth;
    first = block.getIndex(*kernel.sliceDim) * steps;
    end = minimum(first + steps, length);
  }
  SmallVector<Index> sides = {config.tile[0], config.tile[1]};
  Value sums = buildFilledTile(builder, sides, reduction.combiner.neutral);
  builder.loop(first, end, depth,
               [&](Index step) { accumulate(block, sums, step); });

  forEachPoint(builder, sides, [&](ArrayRef<Index> at) {
    Value total = builder.load(sums, at);
    Index row = origin[0] + at[0], column = origin[1] + at[1];
    builder.when(
        buildAll(builder, {isInside(row, sizes[0], config.tile[0]),
                           isInside(column, sizes[1], config.tile[1])}),
        [&] {
          Evaluator point = Evaluator::inside(block);
          point.bind(shape.operands[0].dims, row);
          point.bind(shape.operands[1].dims, column);
          point.finish(kernel.reductions.front().first, total);
          point.storeAll(/*withinRow=*/false);
        });
  });
}

void Tiling::build() {
  Index rows = divideUp(sizes[0], config.tile[0]),
        columns = divideUp(sizes[1], config.tile[1]);
  Index blocks = kernel.getVolume(shape.batch) * rows * columns;
  builder.forall(Level::Block, blocks, [&](Index block) {
    // A second block hides the barriers, if the first leaves it registers.
    // With sizes to keep in them too, it would spill.
    int64_t threads = config.getThreads(builder.target);
    if (config.tile[0] * config.tile[1] == 64 * threads &&
        threads == builder.target.usualThreads && length.isStatic() &&
        blocks.isStatic() &&
        findMatrixBytes(reduction.term, reduction.combiner, builder.target) ==
            0 &&
        reduction.combiner.getType().isF32())
      builder.getInsertionBlock()->getParentOp()->setAttr(
          kMinBlocksAttrName, builder.getI32IntegerAttr(2));
    Index number = block % (rows * columns), row = number / columns,
          column = number % columns;
    if (!rows.isAtMost(1) && !columns.isAtMost(kGroupRows)) {
      Index top = row / kGroupRows * kGroupRows,
            within = number - top * columns;
      Index high = rows.isMultipleOf(kGroupRows)
                       ? kGroupRows
                       : minimum(rows - top, kGroupRows);
      std::tie(row, column) = std::pair(top + within % high, within / high);
    }
    origin = {row * config.tile[0], column * config.tile[1]};
    buildBlock(block / (rows * columns));
  });
}

void heddle::buildContraction(KernelBuilder &builder, Kernel &kernel,
                              const Config &config) {
  auto addUp = [&] {
    buildPointwise(builder, kernel,
                   {Strategy::Pointwise, {1}, config.warps, config.vector});
  };
  buildSplit(
      builder, kernel, config.splits, /*slicesAreDense=*/false,
      [&] { Tiling(builder, kernel, config).build(); }, addUp);
}
