// A block computes a tile of the result, and each of its threads a small one in
// registers. Slabs of the two operands pass through workgroup memory, the next
// being fetched while one is used.

#include "Strategies.h"
#include "heddle/IR/Heddle.h"

using namespace mlir;
using namespace heddle;

/// A warp fetches this many steps of the reduction from each of its rows. With
/// rows padded by a square, storing them transposed has no bank conflicts.
static constexpr int64_t kRun = 8;

namespace {
/// How memory is accessed.
struct Widths {
  /// Whether an operand is dense along the reduction, not along its own dims.
  std::array<bool, 2> isAcross = {};
  std::array<int64_t, 2> operands = {1, 1};
  int64_t result = 1;

  Widths(const Kernel &kernel, const Contraction &shape,
         Assumptions &assumptions, int64_t most);
};

class Tiling {
public:
  Tiling(KernelBuilder &builder, const Kernel &kernel, const Config &config,
         const Contraction &shape, const Widths &widths);
  void build();

private:
  using Fetched = SmallVector<std::tuple<Lanes, unsigned, Index, Index>>;

  Fetched fetch(Evaluator &tile, Index thread, Index slab);
  void put(const Fetched &fetched, Index half);
  void accumulate(Evaluator &tile, Index thread, Index half, Index steps);
  void finish(Evaluator &tile, Index thread);
  std::array<Index, 2> locate(Index thread) const;
  void buildBlock(ArrayRef<Index> place);

  KernelBuilder &builder;
  const Kernel &kernel;
  const Contraction &shape;
  const Widths &widths;
  Value result = kernel.reductions.front().first;
  Reduction reduction = kernel.reductions.front().second;
  Index length = kernel.getLength();
  std::array<int64_t, 2> sides;
  /// A thread has a square in each of `spans` by `spans` parts of the tile.
  int64_t depth, threads, spans;
  std::array<Index, 2> sizes, origin;
  /// Where the block's part of the reduction starts.
  Index firstStep;
  std::array<Value, 2> slabs;
  Value totals;
};
} // namespace

Widths::Widths(const Kernel &kernel, const Contraction &shape,
               Assumptions &assumptions, int64_t most) {
  auto plan = [&](ArrayRef<Ref> refs, ArrayRef<unsigned> dims) {
    return planLanes(kernel, refs, dims, /*allowsTail=*/false, assumptions,
                     std::min(most, kSquare));
  };
  for (auto [which, operand] : llvm::enumerate(shape.operands)) {
    SmallVector<Ref> refs = kernel.getRefs(operand.value);
    const Ref *largest =
        llvm::max_element(refs, [](const Ref &a, const Ref &b) {
          return llvm::popcount(a.getDims()) < llvm::popcount(b.getDims());
        });
    isAcross[which] =
        !refs.empty() &&
        llvm::is_contained(kernel.reductionDims, largest->getDensestDim());
    operands[which] =
        plan(refs, isAcross[which] ? kernel.reductionDims : operand.dims);
  }
  SmallVector<Ref> refs = kernel.getRefs();
  llvm::erase_if(refs, [&](const Ref &ref) { return kernel.isWithinRow(ref); });
  result = plan(refs, shape.operands[1].dims);
}

Tiling::Tiling(KernelBuilder &builder, const Kernel &kernel,
               const Config &config, const Contraction &shape,
               const Widths &widths)
    : builder(builder), kernel(kernel), shape(shape), widths(widths),
      sides{config.tile[0], config.tile[1]}, depth(config.tile[2]),
      threads(config.getThreads(builder.target)),
      spans(sides[0] * sides[1] == threads * kSquare * kSquare ? 1 : 2) {
  for (auto [size, operand] : llvm::zip(sizes, shape.operands))
    size = kernel.getVolume(operand.dims);
}

/// Where the first square of `thread` starts. Adjacent threads cover a patch of
/// squares, which shares its operands best.
std::array<Index, 2> Tiling::locate(Index thread) const {
  int64_t columns = sides[1] / spans / kSquare;
  int64_t wide = std::min(columns, kRun), high = kRun * kSquare / wide;
  Index patch = thread / (wide * high);
  return {(patch / (columns / wide) * high + thread / wide % high) * kSquare,
          (patch % (columns / wide) * wide + thread % wide) * kSquare};
}

/// Loads the share of `thread` in a slab. Points past an edge are replaced by
/// the last ones before it, which needs no branch; they reach no result.
Tiling::Fetched Tiling::fetch(Evaluator &tile, Index thread, Index slab) {
  Index top = firstStep + slab * depth;
  if (length.isMultipleOf(depth))
    top = minimum(top, length - depth);
  Fetched fetched;
  for (auto [which, operand] : llvm::enumerate(shape.operands)) {
    int64_t side = sides[which], lanes = widths.operands[which];
    bool isAcross = widths.isAcross[which];
    for (int64_t first = 0; first < side * depth / lanes; first += threads) {
      Index number = (thread + first) * lanes;
      Index step = isAcross ? number / (side * kRun) * kRun + number % kRun
                            : number / side;
      Index place = (isAcross ? number / kRun : number) % side;
      Evaluator point = Evaluator::inside(tile);
      auto bind = [&](ArrayRef<unsigned> dims, Index index, Index size,
                      int64_t tileSize, int64_t count) {
        point.bind(dims,
                   size.isMultipleOf(tileSize) ? index
                                               : minimum(index, size - count),
                   count);
      };
      bind(operand.dims, origin[which] + place, sizes[which], side,
           isAcross ? 1 : lanes);
      bind(kernel.reductionDims, top + step, length, depth,
           isAcross ? lanes : 1);
      fetched.emplace_back(point.get(operand.value), which, step, place);
    }
  }
  return fetched;
}

void Tiling::put(const Fetched &fetched, Index half) {
  for (const auto &[values, which, step, place] : fetched) {
    if (!widths.isAcross[which]) {
      storeLanes(builder, values, slabs[which], {half, step, place},
                 widths.operands[which]);
      continue;
    }
    for (int64_t lane = 0; lane < widths.operands[which]; ++lane) {
      Value one = values.get(builder, lane);
      builder.store(one, slabs[which], {half, step + lane, place});
    }
  }
}

/// Adds the first `steps` of a slab to the totals of `thread`.
void Tiling::accumulate(Evaluator &tile, Index thread, Index half,
                        Index steps) {
  std::array<Index, 2> start = locate(thread);
  Values own;
  for (int64_t run = 0; run < spans * spans * kSquare; ++run)
    own.push_back(loadLanes(builder, totals, {thread, run, 0}, kSquare)
                      .pack(builder, kSquare));
  own = builder.loop(0, steps, 1, own, [&](Index step, ValueRange carried) {
    std::array<SmallVector<Lanes>, 2> parts;
    for (unsigned which : {0, 1})
      for (int64_t span = 0; span < spans; ++span)
        parts[which].push_back(loadLanes(
            builder, slabs[which],
            {half, step, start[which] + span * (sides[which] / spans)},
            kSquare));
    Values next;
    for (int64_t row = 0; row < spans * kSquare; ++row) {
      Value left = parts[0][row / kSquare].get(builder, row % kSquare);
      for (const Lanes &right : parts[1]) {
        Evaluator point = Evaluator::inside(tile);
        point.bind(shape.operands[1].dims.back(), 0, kSquare);
        point.define(shape.operands[0].value, Lanes::uniform(left));
        point.define(shape.operands[1].value, right);
        next.push_back(reduction.combiner.combine(
            builder, carried[next.size()],
            point.get(reduction.term).pack(builder, kSquare)));
      }
    }
    return next;
  });
  for (auto [run, total] : llvm::enumerate(own))
    storeLanes(builder, Lanes::packed(total, kSquare), totals,
               {thread, static_cast<int64_t>(run), 0}, kSquare);
}

void Tiling::finish(Evaluator &tile, Index thread) {
  std::array<Index, 2> start = locate(thread);
  int64_t lanes = widths.result;
  auto isInside = [&](unsigned which, Index index) {
    return sizes[which].isMultipleOf(sides[which])
               ? nullptr
               : builder.isBelow(index, sizes[which]);
  };
  builder.loop(0, spans * kSquare, 1, [&](Index row) {
    Index y = origin[0] + start[0] + row / kSquare * (sides[0] / spans) +
              row % kSquare;
    builder.when(isInside(0, y), [&] {
      builder.loop(0, spans, 1, [&](Index span) {
        Lanes own = loadLanes(builder, totals, {thread, row * spans + span, 0},
                              kSquare);
        for (int64_t first = 0; first < kSquare; first += lanes) {
          Index x = origin[1] + start[1] + span * (sides[1] / spans) + first;
          builder.when(isInside(1, x), [&] {
            Evaluator point = Evaluator::inside(tile);
            point.bind(shape.operands[0].dims, y);
            point.bind(shape.operands[1].dims, x, lanes);
            Values part;
            for (int64_t lane = first; lane < first + lanes; ++lane)
              part.push_back(own.get(builder, lane));
            point.finish(result, Lanes::apart(part).pack(builder, lanes));
            point.storeAll(/*withinRow=*/false);
          });
        }
      });
    });
  });
}

void Tiling::buildBlock(ArrayRef<Index> place) {
  origin = {place[1] * sides[0], place[2] * sides[1]};
  Evaluator tile(builder, kernel);
  tile.bind(shape.batch, place[0]);
  Index steps = length;
  if (kernel.sliceDim) {
    Index slices = kernel.sizes[*kernel.sliceDim];
    steps = divideUp(length, slices * depth) * depth;
    firstStep = tile.getIndex(*kernel.sliceDim) * steps;
    if (!steps.isStatic() || !length.is(steps.constant * slices.constant))
      steps = maximum(minimum(steps, length - firstStep), 0);
  }
  for (auto [slab, side, operand] : llvm::zip(slabs, sides, shape.operands))
    slab =
        builder.allocate({2, depth, side + kSquare}, operand.value.getType());
  int64_t runs = spans * spans * kSquare;
  totals =
      builder.allocate({threads, runs, kSquare}, reduction.combiner.getType());
  auto inThreads = [&](function_ref<void(Index)> body) {
    builder.forall(Level::Thread, threads, body);
  };

  inThreads([&](Index thread) {
    Lanes neutral =
        Lanes::packed(reduction.combiner.getNeutral(builder, kSquare), kSquare);
    builder.loop(0, runs, 1, [&](Index run) {
      storeLanes(builder, neutral, totals, {thread, run, 0}, kSquare);
    });
    builder.when(builder.isBelow(0, length),
                 [&] { put(fetch(tile, thread, 0), 0); });
  });
  builder.loop(0, steps / depth, 1, [&](Index slab) {
    inThreads([&](Index thread) {
      Fetched next = fetch(tile, thread, slab + 1);
      accumulate(tile, thread, slab % 2, depth);
      put(next, (slab + 1) % 2);
    });
  });
  inThreads([&](Index thread) {
    if (!length.isMultipleOf(depth))
      accumulate(tile, thread, steps / depth % 2, steps % depth);
    finish(tile, thread);
  });
}

void Tiling::build() {
  SmallVector<Index> blocks = {kernel.getVolume(shape.batch),
                               divideUp(sizes[0], sides[0]),
                               divideUp(sizes[1], sides[1])};
  builder.forall(Level::Block, multiply(blocks), [&](Index block) {
    // A second block hides the barriers, if the first leaves it registers.
    // With sizes to keep in them too, it would spill.
    if (spans > 1 && threads <= builder.target.usualThreads &&
        length.isStatic() && multiply(blocks).isStatic())
      builder.getInsertionBlock()->getParentOp()->setAttr(
          kMinBlocksAttrName, builder.getI32IntegerAttr(2));
    buildBlock(delinearize(block, blocks));
  });
}

int64_t heddle::planContraction(const Kernel &kernel, Assumptions &assumptions,
                                int64_t most) {
  Widths widths(kernel, Contraction::match(kernel).value(), assumptions, most);
  return std::max({widths.operands[0], widths.operands[1], widths.result});
}

void heddle::buildContraction(KernelBuilder &builder, Kernel &kernel,
                              const Config &config) {
  auto multiply = [&] {
    Contraction shape = Contraction::match(kernel).value();
    Assumptions assumptions(builder), none(builder);
    Widths fast(kernel, shape, assumptions, config.vector);
    Widths general(kernel, shape, none, 1);
    assumptions.choose(
        [&] { Tiling(builder, kernel, config, shape, fast).build(); },
        [&] { Tiling(builder, kernel, config, shape, general).build(); });
  };
  auto addUp = [&] {
    buildPointwise(builder, kernel,
                   {Strategy::Pointwise, {1}, config.warps, config.vector});
  };
  buildSplit(builder, kernel, config.splits, /*slicesAreDense=*/false, multiply,
             addUp);
}
