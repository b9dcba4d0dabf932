// A block computes a square tile of the result, and each of its threads a small
// one in registers. Slabs of the two operands pass through workgroup memory,
// the next being fetched while one is used.

#include "Strategies.h"
#include "heddle/Analysis/Access.h"
#include "heddle/IR/Heddle.h"

using namespace mlir;
using namespace heddle;

/// A thread's tile is made of squares of this side, one for each span.
static constexpr int64_t kSquare = 4, kThreadsPerSide = 16;
static constexpr int64_t kSpan = kSquare * kThreadsPerSide;
/// A warp fetches this many steps of the reduction from each of its rows. With
/// rows padded by a square, storing them transposed has no bank conflicts.
static constexpr int64_t kRun = 8;
static constexpr int64_t kMinSide = 8;

namespace {
/// One of the two loads that the reduction's term is made of.
struct Operand {
  Value load;
  /// The parallel dimensions that it alone has.
  Dims dims;
  /// Whether it is dense along the reduction, not along `dims`.
  bool isAcross = false;
  int64_t lanes = 1;
};

struct Contraction {
  /// The result is dense along the second's dimensions, if along either's.
  std::array<Operand, 2> operands;
  Dims batch;
  int64_t resultLanes = 1;

  static std::optional<Contraction> match(const Fusion &fusion);
};

class Tiling {
public:
  Tiling(KernelBuilder &builder, const Fusion &fusion, Contraction shape);
  void build();

private:
  using Fetched = SmallVector<std::tuple<Lanes, unsigned, Index, Index>>;

  Fetched fetch(Evaluator &tile, Index thread, Index slab);
  void put(const Fetched &fetched, Index half);
  void accumulate(Evaluator &tile, Index thread, Index half, Index steps);
  void finish(Evaluator &tile, Index thread);
  std::array<Index, 2> locate(Index thread) const;

  KernelBuilder &builder;
  const Fusion &fusion;
  Contraction shape;
  Value result = fusion.reductions.front().first;
  Reduction reduction = fusion.reductions.front().second;
  Index length = fusion.getVolume(fusion.reductionDims);
  std::array<Index, 2> sizes, origin;
  int64_t spans = 1, side = 0, depth = 0;
  std::array<Value, 2> slabs;
  Value totals;
};
} // namespace

std::optional<Contraction> Contraction::match(const Fusion &fusion) {
  if (fusion.reductions.size() != 1 ||
      llvm::any_of(fusion.stores, [&](const auto &store) {
        return fusion.isWithinRow(store.second);
      }))
    return std::nullopt;
  Value term = fusion.reductions.front().second.term;
  SmallVector<Value> varying;
  for (Value leaf : fusion.findLeaves(term))
    if (fusion.getTraits(leaf).dims != 0)
      varying.push_back(leaf);
  if (varying.size() != 2 || !llvm::all_of(varying, [&](Value leaf) {
        return fusion.loads.contains(leaf) &&
               leaf.getType().isSignlessIntOrIndexOrFloat();
      }))
    return std::nullopt;
  Contraction shape{{Operand{varying[0], {}}, Operand{varying[1], {}}}, {}};
  for (unsigned dim : fusion.parallelDims) {
    bool inFirst = contains(fusion.getTraits(varying[0]).dims, dim);
    bool inSecond = contains(fusion.getTraits(varying[1]).dims, dim);
    (inFirst == inSecond ? shape.batch : shape.operands[inSecond].dims)
        .push_back(dim);
  }
  if (llvm::any_of(shape.operands,
                   [](const Operand &operand) { return operand.dims.empty(); }))
    return std::nullopt;
  if (!fusion.stores.empty() && fusion.stores.front().second.getDensestDim() ==
                                    shape.operands[0].dims.back())
    std::swap(shape.operands[0], shape.operands[1]);
  return shape;
}

bool heddle::isContraction(const Fusion &fusion) {
  std::optional<Contraction> shape = Contraction::match(fusion);
  return shape && llvm::all_of(shape->operands, [&](const Operand &operand) {
           int64_t size = fusion.countPoints(operand.dims);
           return ShapedType::isDynamic(size) || size >= kMinSide;
         });
}

Tiling::Tiling(KernelBuilder &builder, const Fusion &fusion,
               Contraction matched)
    : builder(builder), fusion(fusion), shape(std::move(matched)) {
  for (auto [size, operand] : llvm::zip(sizes, shape.operands))
    size = fusion.getVolume(operand.dims);
  // Large tiles reuse more, but must fit in registers and be enough to go
  // round.
  constexpr int64_t large = 2 * kSpan, fewestBlocks = 96;
  bool isSmall = getElementBytes(reduction.combiner.getType()) > 4 ||
                 sizes[0].isAtMost(kSpan) || sizes[1].isAtMost(kSpan) ||
                 (fusion.getVolume(shape.batch) * divideUp(sizes[0], large) *
                  divideUp(sizes[1], large))
                     .isAtMost(fewestBlocks - 1);
  spans = isSmall ? 1 : 2;
  side = spans * kSpan;
  depth = kBlockThreads * kSquare / side;
}

/// Where the first square of `thread` starts. A warp covers 4 by 8 squares.
std::array<Index, 2> Tiling::locate(Index thread) const {
  return {(thread / 64 * 4 + thread / 8 % 4) * kSquare,
          (thread / 32 % 2 * 8 + thread % 8) * kSquare};
}

/// Loads the share of `thread` in a slab. Points past an edge are replaced by
/// the last ones before it, which needs no branch; they reach no result.
Tiling::Fetched Tiling::fetch(Evaluator &tile, Index thread, Index slab) {
  if (length.isMultipleOf(depth))
    slab = minimum(slab, length / depth - 1);
  Fetched fetched;
  for (auto [which, operand] : llvm::enumerate(shape.operands))
    for (int64_t round = 0; round < kSquare / operand.lanes; ++round) {
      Index number = (thread + round * kBlockThreads) * operand.lanes;
      Index step = number / side, place = number % side;
      if (operand.isAcross) {
        step = number / (side * kRun) * kRun + number % kRun;
        place = number / kRun % side;
      }
      Evaluator point = Evaluator::inside(tile);
      auto bind = [&](ArrayRef<unsigned> dims, Index index, Index size,
                      int64_t tileSize, int64_t lanes) {
        point.bind(dims,
                   size.isMultipleOf(tileSize) ? index
                                               : minimum(index, size - lanes),
                   lanes);
      };
      bind(operand.dims, origin[which] + place, sizes[which], side,
           operand.isAcross ? 1 : operand.lanes);
      bind(fusion.reductionDims, slab * depth + step, length, depth,
           operand.isAcross ? operand.lanes : 1);
      fetched.emplace_back(point.get(operand.load), which, step, place);
    }
  return fetched;
}

void Tiling::put(const Fetched &fetched, Index half) {
  for (const auto &[values, which, step, place] : fetched) {
    const Operand &operand = shape.operands[which];
    if (!operand.isAcross) {
      storeLanes(builder, values, slabs[which], {half, step, place},
                 operand.lanes);
      continue;
    }
    for (int64_t lane = 0; lane < operand.lanes; ++lane) {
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
        parts[which].push_back(
            loadLanes(builder, slabs[which],
                      {half, step, start[which] + span * kSpan}, kSquare));
    Values next;
    for (int64_t row = 0; row < spans * kSquare; ++row) {
      Value left = parts[0][row / kSquare].get(builder, row % kSquare);
      for (const Lanes &right : parts[1]) {
        Evaluator point = Evaluator::inside(tile);
        point.bind(shape.operands[1].dims.back(), 0, kSquare);
        point.define(shape.operands[0].load, Lanes::uniform(left));
        point.define(shape.operands[1].load, right);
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
  int64_t lanes = shape.resultLanes;
  auto isInside = [&](unsigned which, Index index) {
    return sizes[which].isMultipleOf(side)
               ? nullptr
               : builder.isBelow(index, sizes[which]);
  };
  builder.loop(0, spans * kSquare, 1, [&](Index row) {
    Index y = origin[0] + start[0] + row / kSquare * kSpan + row % kSquare;
    builder.when(isInside(0, y), [&] {
      builder.loop(0, spans, 1, [&](Index span) {
        Lanes own = loadLanes(builder, totals, {thread, row * spans + span, 0},
                              kSquare);
        for (int64_t first = 0; first < kSquare; first += lanes) {
          Index x = origin[1] + start[1] + span * kSpan + first;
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

void Tiling::build() {
  SmallVector<Index> blocks = {fusion.getVolume(shape.batch),
                               divideUp(sizes[0], side),
                               divideUp(sizes[1], side)};
  builder.forall(Level::Block, multiply(blocks), [&](Index block) {
    SmallVector<Index> place = delinearize(block, blocks);
    // A second block hides the barriers, if the first leaves it registers.
    // With sizes to keep in them too, it would spill.
    if (spans > 1 && length.isStatic() && multiply(blocks).isStatic())
      builder.getInsertionBlock()->getParentOp()->setAttr(
          kMinBlocksAttrName, builder.getI32IntegerAttr(2));
    origin = {place[1] * side, place[2] * side};
    Evaluator tile(builder, fusion);
    tile.bind(shape.batch, place[0]);
    for (auto [slab, operand] : llvm::zip(slabs, shape.operands))
      slab =
          builder.allocate({2, depth, side + kSquare}, operand.load.getType());
    int64_t runs = spans * spans * kSquare;
    totals = builder.allocate({kBlockThreads, runs, kSquare},
                              reduction.combiner.getType());
    auto inThreads = [&](function_ref<void(Index)> body) {
      builder.forall(Level::Thread, kBlockThreads, body);
    };

    inThreads([&](Index thread) {
      Lanes neutral = Lanes::packed(
          reduction.combiner.getNeutral(builder, kSquare), kSquare);
      builder.loop(0, runs, 1, [&](Index run) {
        storeLanes(builder, neutral, totals, {thread, run, 0}, kSquare);
      });
      builder.when(builder.isBelow(0, length),
                   [&] { put(fetch(tile, thread, 0), 0); });
    });
    builder.loop(0, length / depth, 1, [&](Index slab) {
      inThreads([&](Index thread) {
        Fetched next = fetch(tile, thread, slab + 1);
        accumulate(tile, thread, slab % 2, depth);
        put(next, (slab + 1) % 2);
      });
    });
    inThreads([&](Index thread) {
      if (!length.isMultipleOf(depth))
        accumulate(tile, thread, length / depth % 2, length % depth);
      finish(tile, thread);
    });
  });
}

void heddle::buildContraction(KernelBuilder &builder, const Fusion &fusion) {
  std::optional<Contraction> general = Contraction::match(fusion);
  if (!general)
    return buildPointwise(builder, fusion);
  for (Operand &operand : general->operands) {
    std::optional<unsigned> dim =
        fusion.loads.lookup(operand.load).getDensestDim();
    operand.isAcross = dim && llvm::is_contained(fusion.reductionDims, *dim);
  }
  Contraction fast = *general;
  // Each access gets vectors by itself, unless its buffer is known to rule them
  // out.
  Assumptions all(builder);
  auto plan = [&](ArrayRef<Ref> refs, ArrayRef<unsigned> dims) -> int64_t {
    Assumptions own(builder);
    int64_t lanes =
        planLanes(fusion, refs, dims, /*allowsTail=*/false, own, kSquare);
    if (own.isRefuted())
      return 1;
    all.add(own);
    return lanes;
  };
  for (Operand &operand : fast.operands)
    operand.lanes =
        plan(fusion.loads.lookup(operand.load),
             operand.isAcross ? fusion.reductionDims : operand.dims);
  SmallVector<Ref> results = fusion.getRefs();
  llvm::erase_if(results,
                 [&](const Ref &ref) { return fusion.isWithinRow(ref); });
  fast.resultLanes = plan(results, fast.operands[1].dims);
  all.choose([&] { Tiling(builder, fusion, fast).build(); },
             [&] { Tiling(builder, fusion, *general).build(); });
}
