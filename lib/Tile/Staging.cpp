// Rewrites the work of a block as loops over points, reductions of one tile,
// and products of tiles. What is larger than a tile is taken in chunks.

#include "Analysis/Aliasing.h"
#include "Partition/Grouping.h"
#include "Tile/Points.h"
#include "Tile/Program.h"
#include "heddle/Analysis/Effects.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/Sequence.h"

using namespace mlir;
using namespace heddle;

using linalg::LinalgOp;

/// The points of a chunk, and the longest side of one that has several.
static constexpr int64_t kChunkPoints = 4096, kChunkSide = 256;
/// The sides of a chunk of a product, and the bytes of its depth.
static constexpr int64_t kProductSide = 128, kDepthBytes = 64;

namespace {
/// A box of points, and the part of it that is taken at a time.
struct Chunks {
  SmallVector<Index> sizes;
  SmallVector<int64_t> steps;
  /// Where the current chunk starts, and its sizes.
  SmallVector<Index> origin = {}, extents = {};

  Chunks(ArrayRef<Index> sizes)
      : sizes(sizes), origin(sizes.size()), extents(sizes) {
    for (Index size : sizes)
      steps.push_back(size.isStatic() ? static_cast<int64_t>(llvm::PowerOf2Ceil(
                                            std::clamp<int64_t>(size.constant,
                                                                1, INT32_MAX)))
                                      : roundUp(size.value));
    for (int64_t &step : steps)
      step = step == 0 ? INT32_MAX + int64_t{1} : step;
    wholes = steps;
  }
  void limit(unsigned densest, int64_t points);
  /// Runs `body` for each chunk along `dims`.
  void forEach(KernelBuilder &builder, ArrayRef<unsigned> dims,
               function_ref<void()> body);
  bool isDivided(unsigned dim) const { return steps[dim] != wholes[dim]; }
  SmallVector<Index> locate(ArrayRef<unsigned> dims,
                            ArrayRef<Index> offsets) const {
    SmallVector<Index> point = origin;
    for (auto [dim, offset] : llvm::zip(dims, offsets))
      point[dim] = point[dim] + offset;
    return point;
  }

private:
  SmallVector<int64_t> wholes;
};

/// A `linalg` op that is a product of tiles.
struct Product {
  static std::optional<Product> match(LinalgOp op, const Chunks &chunks);

  /// The loops that are its rows, columns and depth.
  std::array<unsigned, 3> loops;
  Operation *combiner;
};

struct Stager {
  scf::ForallOp loop;
  const Target &target;

  bool usesLocalBuffer(Operation *op) const;
  void stageLoop(KernelBuilder &builder, Operation *op);
  void stageReduction(KernelBuilder &builder, LinalgOp op);
  std::optional<TileOperand> findWhole(LinalgOp op, OpOperand &operand,
                                       const Product &product,
                                       const Chunks &chunks) const;
  void stageProduct(KernelBuilder &builder, LinalgOp op);
};
} // namespace

template <typename Range>
static SmallVector<Index> select(const Range &range, ArrayRef<unsigned> dims) {
  return llvm::map_to_vector(dims,
                             [&](unsigned dim) { return Index(range[dim]); });
}

static Dims getAll(size_t count) {
  return llvm::to_vector(llvm::seq<unsigned>(count));
}

void Chunks::limit(unsigned densest, int64_t points) {
  double all = 1;
  for (int64_t step : steps)
    all *= static_cast<double>(step);
  if (all <= static_cast<double>(points))
    return;
  Dims order = getAll(steps.size());
  makeFastest(order, densest);
  int64_t rest = kChunkPoints;
  for (unsigned dim : llvm::reverse(order))
    rest /= steps[dim] = std::min({steps[dim], rest, kChunkSide});
  for (unsigned dim : llvm::reverse(order)) {
    int64_t growth = std::min(rest, wholes[dim] / steps[dim]);
    steps[dim] *= growth;
    rest /= growth;
  }
}

void Chunks::forEach(KernelBuilder &builder, ArrayRef<unsigned> dims,
                     function_ref<void()> body) {
  if (dims.empty())
    return body();
  unsigned dim = dims.front();
  int64_t step = steps[dim];
  if (!isDivided(dim))
    return forEach(builder, dims.drop_front(), body);
  builder.loop(0, sizes[dim], step, [&](Index first) {
    origin[dim] = first;
    extents[dim] = sizes[dim].isMultipleOf(step)
                       ? step
                       : minimum(sizes[dim] - first, step);
    forEach(builder, dims.drop_front(), body);
  });
}

bool Stager::usesLocalBuffer(Operation *op) const {
  return op
      ->walk([&](Operation *nested) {
        bool found = llvm::any_of(nested->getOperands(), [&](Value operand) {
          return operand.getDefiningOp() &&
                 isAllocation(operand.getDefiningOp()) &&
                 isDefinedIn(operand, loop);
        });
        return found ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

void Stager::stageLoop(KernelBuilder &builder, Operation *op) {
  Points points(builder, op);
  Chunks chunks(points.sizes);
  Dims all = getAll(points.sizes.size());
  chunks.limit(points.densest,
               usesLocalBuffer(op) ? kMaxTilePoints : kChunkPoints);
  chunks.forEach(builder, all, [&] {
    forEachPoint(builder, chunks.extents, [&](ArrayRef<Index> offsets) {
      points.build(chunks.locate(all, offsets));
    });
  });
}

/// The op that combines each output of `op`, if it is a reduction that may be
/// reassociated.
static SmallVector<Operation *> findCombiners(LinalgOp op) {
  SmallVector<Operation *> combiners;
  if (!isFusable(op) || op.getNumReductionLoops() == 0)
    return {};
  Dims reduced;
  op.getReductionDims(reduced);
  for (OpOperand &output : op.getDpsInitsMutable()) {
    Operation *combiner = findCombiner(op, output);
    if (!combiner || !combiner->hasOneUse() ||
        !op.getMatchingBlockArgument(&output).hasOneUse() ||
        (Ref{output.get(), op.getMatchingIndexingMap(&output)}.getDims() &
         toSet(reduced)) != 0)
      return {};
    combiners.push_back(combiner);
  }
  return combiners;
}

static Value getTerm(LinalgOp op, Operation *combiner) {
  return combiner->getOperand(
      llvm::is_contained(op.getRegionOutputArgs(), combiner->getOperand(0)));
}

/// Each thread combines its own terms, from all chunks, before any are shared.
void Stager::stageReduction(KernelBuilder &builder, LinalgOp op) {
  Chunks chunks(getLoopSizes(builder, op));
  chunks.limit(findDensestLoop(op),
               usesLocalBuffer(op) ? kMaxTilePoints : kChunkPoints);
  Dims all = getAll(op.getNumLoops()), kept, reduced;
  op.getParallelDims(kept);
  op.getReductionDims(reduced);
  SmallVector<Operation *> ops = findCombiners(op);
  auto combiners = llvm::map_to_vector(
      ops, [](Operation *one) { return Combiner::match(one).value(); });
  auto fill = [&](ArrayRef<unsigned> dims, const Combiner &combiner) {
    return buildTile(
        builder, select(chunks.steps, dims), combiner.getType(),
        [&](ArrayRef<Index>) { return combiner.getNeutral(builder); });
  };
  chunks.forEach(builder, kept, [&] {
    Values partials = llvm::map_to_vector(
        combiners, [&](const Combiner &one) { return fill(all, one); });
    Chunks inner = chunks;
    inner.forEach(builder, reduced, [&] {
      forEachPoint(builder, inner.extents, [&](ArrayRef<Index> at) {
        Values terms = evaluate(builder, op, inner.locate(all, at),
                                llvm::map_to_vector(ops, [&](Operation *one) {
                                  return getTerm(op, one);
                                }));
        for (auto [combiner, partial, term] :
             llvm::zip(combiners, partials, terms))
          builder.store(
              combiner.combine(builder, builder.load(partial, at), term),
              partial, at);
      });
    });
    for (auto [number, partial] : llvm::enumerate(partials)) {
      const Combiner &combiner = combiners[number];
      OpOperand &output = op.getDpsInitsMutable()[number];
      Value totals = fill(kept, combiner);
      buildReduction(builder, all.size(),
                     TileOperand{partial, {all.begin(), all.end()}},
                     {totals, {kept.begin(), kept.end()}}, combiner,
                     [](ValueRange elements) { return elements.front(); });
      forEachPoint(builder, select(chunks.extents, kept),
                   [&](ArrayRef<Index> at) {
                     SmallVector<Index> place =
                         locate(builder, op, output, chunks.locate(kept, at));
                     Value total = builder.load(totals, at),
                           start = builder.load(output.get(), place);
                     builder.store(combiner.finish(builder, total, start,
                                                   start.getType()),
                                   output.get(), place);
                   });
    }
  });
}

std::optional<Product> Product::match(LinalgOp op, const Chunks &chunks) {
  SmallVector<Operation *> combiners = findCombiners(op);
  if (combiners.size() != 1 || op.getNumDpsInputs() < 2 ||
      op.hasIndexSemantics() ||
      !llvm::all_of(op->getOperandTypes(), [](Type type) {
        return isa<MemRefType>(type) &&
               getElementTypeOrSelf(type).isSignlessIntOrIndexOrFloat();
      }))
    return std::nullopt;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  // Of each kind of loop, the last one that is not short.
  std::array<std::optional<unsigned>, 3> loops;
  for (auto [dim, kind] : llvm::enumerate(op.getIteratorTypesArray())) {
    bool inFirst = maps[0].isFunctionOfDim(dim),
         inSecond = maps[1].isFunctionOfDim(dim);
    bool reduces = kind == utils::IteratorType::reduction;
    std::optional<unsigned> &best = loops[reduces ? 2 : inSecond];
    if (chunks.steps[dim] > 1 && (reduces || inFirst != inSecond) &&
        (!best ||
         chunks.steps[dim] >= std::min<int64_t>(chunks.steps[*best], 16)))
      best = dim;
  }
  if (llvm::is_contained(loops, std::nullopt))
    return std::nullopt;
  Product product{{loops[0].value(), loops[1].value(), loops[2].value()},
                  combiners.front()};
  if (llvm::any_of(ArrayRef(maps).drop_back(), [&](AffineMap map) {
        return map.isFunctionOfDim(product.loops[0]) &&
               map.isFunctionOfDim(product.loops[1]);
      }))
    return std::nullopt;

  // Padding with zeros changes a sum of products alone.
  bool ignoresZeros =
      isa<arith::AddFOp, arith::AddIOp>(product.combiner) &&
      isProductOf(getTerm(op, product.combiner), op.getRegionInputArgs()) &&
      (maps[0].isFunctionOfDim(product.loops[2]) &&
       maps[1].isFunctionOfDim(product.loops[2]));
  bool isExact = llvm::all_of(getAll(op.getNumLoops()), [&](unsigned dim) {
    return chunks.sizes[dim].is(chunks.steps[dim]);
  });
  return ignoresZeros || isExact ? std::optional(product) : std::nullopt;
}

/// `operand` as it is, if that is a tile with no padding.
std::optional<TileOperand> Stager::findWhole(LinalgOp op, OpOperand &operand,
                                             const Product &product,
                                             const Chunks &chunks) const {
  std::optional<Shape> shape = findTileShape(operand.get(), loop);
  if (!shape || ArrayRef(shape->sizes) != op.getShape(&operand))
    return std::nullopt;
  TileOperand whole{operand.get(), {}};
  for (auto [index, size] : llvm::zip(
           op.getMatchingIndexingMap(&operand).getResults(), shape->sizes)) {
    auto dim = dyn_cast<AffineDimExpr>(index);
    const unsigned *place = dim ? llvm::find(product.loops, dim.getPosition())
                                : product.loops.end();
    int64_t number = place - product.loops.begin();
    if (size != 1 &&
        (place == product.loops.end() || chunks.steps[*place] != size ||
         llvm::is_contained(whole.loops, number)))
      return std::nullopt;
    whole.loops.push_back(size == 1 ? -1 : number);
  }
  return whole;
}

/// The outermost of the loops around `op` that leave its output to it alone.
static Operation *findAccumulatingLoop(LinalgOp op, const Chunks &chunks) {
  Value output = op.getDpsInits().front();
  Operation *outermost = op;
  while (auto loop = dyn_cast<scf::ForOp>(outermost->getParentOp())) {
    bool isTouched =
        loop.walk([&](Operation *other) {
              bool found =
                  other != op && !isMemoryEffectFree(other) &&
                  llvm::any_of(other->getOperands(), [&](Value operand) {
                    return isa<MemRefType>(operand.getType()) &&
                           findOverlap(findRoot(operand), findRoot(output)) !=
                               Overlap::None;
                  });
              return found ? WalkResult::interrupt() : WalkResult::advance();
            })
            .wasInterrupted();
    bool isRead = llvm::any_of(op.getDpsInputs(), [&](Value input) {
      return findOverlap(findRoot(input), findRoot(output)) == Overlap::Likely;
    });
    Dims kept;
    op.getParallelDims(kept);
    // Whether the loops run at all is tested before them.
    bool isTestable = !loop.getUnsignedCmp();
    for (Operation *inner = op->getParentOp(); inner != loop;
         inner = inner->getParentOp())
      isTestable &=
          llvm::none_of(inner->getOperands().take_front(2),
                        [&](Value bound) { return isDefinedIn(bound, loop); });
    if (isTouched || isRead || !isTestable || isDefinedIn(output, loop) ||
        llvm::any_of(kept,
                     [&](unsigned dim) { return chunks.isDivided(dim); }) ||
        !op.getMatchingIndexingMap(op.getDpsInitOperand(0))
             .isProjectedPermutation())
      break;
    outermost = loop;
  }
  return outermost;
}

/// Divides a product, unless the author has given it tiles to fit.
static void chooseSteps(LinalgOp op, const Product &product, Chunks &chunks,
                        const Target &target) {
  for (auto [dim, step] : llvm::enumerate(chunks.steps))
    step = llvm::is_contained(product.loops, dim) ? step : 1;
  int64_t &rows = chunks.steps[product.loops[0]],
          &columns = chunks.steps[product.loops[1]],
          &depth = chunks.steps[product.loops[2]];
  int64_t bytes = getElementBytes(getElementTypeOrSelf(op->getOperand(0)));
  int64_t sumBytes =
      getElementBytes(Combiner::match(product.combiner).value().getType());
  if (std::max(rows, columns) > 2 * kProductSide ||
      rows * columns * sumBytes > kMaxTilePoints * 4) {
    rows = std::min(rows, kProductSide);
    columns = std::min(columns, kProductSide);
  }
  if (depth > 2 * kProductSide ||
      (rows + columns) * depth * bytes > target.maxWorkgroupBytes * 2 / 3)
    depth = kDepthBytes / bytes;
}

void Stager::stageProduct(KernelBuilder &builder, LinalgOp op) {
  Chunks chunks(getLoopSizes(builder, op));
  Product product = Product::match(op, chunks).value();
  chooseSteps(op, product, chunks, target);
  Combiner combiner = Combiner::match(product.combiner).value();
  Dims kept, reduced;
  op.getParallelDims(kept);
  op.getReductionDims(reduced);

  // A loop that is not the product's own may have no iterations, and so may one
  // that the current point is outside of.
  auto isInside = [&](const Chunks &current, ArrayRef<unsigned> dims,
                      ArrayRef<Index> offsets, ArrayRef<unsigned> others) {
    Values tests;
    // With a sign, a bulk copy can tell that this is the buffer's own bound.
    auto addTest = [&](unsigned dim, Index offset, int64_t step) {
      if (Index extent = current.extents[dim];
          !extent.isStatic() || extent.constant < step) {
        Values sides = builder.toValues({offset, extent});
        tests.push_back(arith::CmpIOp::create(
            builder, arith::CmpIPredicate::slt, sides[0], sides[1]));
      }
    };
    for (auto around = op->getParentOfType<scf::ForOp>();
         around && !around->isAncestor(builder.getBlock()->getParentOp());
         around = around->getParentOfType<scf::ForOp>())
      tests.push_back(builder.createOrFold<arith::CmpIOp>(
          arith::CmpIPredicate::slt, around.getLowerBound(),
          around.getUpperBound()));
    for (auto [dim, offset] : llvm::zip(dims, offsets))
      addTest(dim, offset, current.steps[dim]);
    for (unsigned dim : others)
      if (!llvm::is_contained(product.loops, dim))
        addTest(dim, 0, 1);
    return tests;
  };
  auto fetch = [&](OpOperand &operand, const Chunks &current, Type type,
                   ArrayRef<unsigned> others) {
    TileOperand copy;
    Dims dims;
    for (int64_t number : {0, 2, 1})
      if (op.getMatchingIndexingMap(&operand).isFunctionOfDim(
              product.loops[number])) {
        dims.push_back(product.loops[number]);
        copy.loops.push_back(number);
      }
    copy.tile = buildTile(
        builder, select(current.steps, dims), type, [&](ArrayRef<Index> at) {
          return buildOrZero(
              builder, isInside(current, dims, at, others), type,
              [&]() -> Value {
                Value element = builder.load(
                    operand.get(),
                    locate(builder, op, operand, current.locate(dims, at)));
                return element.getType() == type
                           ? element
                           : arith::ExtFOp::create(builder, type, element);
              });
        });
    return copy;
  };

  OpOperand &output = *op.getDpsInitOperand(0);
  Type narrow = getElementTypeOrSelf(output.get());
  chunks.forEach(builder, kept, [&] {
    std::optional<TileOperand> whole =
        narrow == combiner.getType() ? findWhole(op, output, product, chunks)
                                     : std::nullopt;
    TileOperand sums = whole.value_or(TileOperand());
    Chunks outer = chunks;
    Operation *scope = findAccumulatingLoop(op, chunks);
    if (!whole) {
      OpBuilder::InsertionGuard guard(builder);
      if (scope != op) {
        builder.setInsertionPoint(scope);
        for (auto [place, index] :
             llvm::enumerate(op.getMatchingIndexingMap(&output).getResults()))
          outer.extents[cast<AffineDimExpr>(index).getPosition()] =
              builder.wrap(memref::getMixedSize(builder, op.getLoc(),
                                                output.get(), place));
      }
      sums = fetch(output, outer, combiner.getType(), kept);
    }
    Chunks inner = chunks;
    inner.forEach(builder, reduced, [&] {
      SmallVector<TileOperand> inputs;
      for (OpOperand *input : op.getDpsInputOperands()) {
        std::optional<TileOperand> given =
            findWhole(op, *input, product, inner);
        inputs.push_back(given ? *given
                               : fetch(*input, inner,
                                       getElementTypeOrSelf(input->get()),
                                       getAll(op.getNumLoops())));
      }
      buildReduction(
          builder, 3, inputs, sums, combiner, [&](ValueRange elements) {
            IRMapping mapping;
            mapping.map(op.getRegionInputArgs(), elements);
            for (Operation &nested : op.getBlock()->without_terminator())
              if (&nested != product.combiner)
                builder.clone(nested, mapping);
            return mapping.lookupOrDefault(getTerm(op, product.combiner));
          });
    });
    if (whole)
      return;
    OpBuilder::InsertionGuard guard(builder);
    if (scope != op)
      builder.setInsertionPointAfter(scope);
    ArrayRef<unsigned> sides = ArrayRef(product.loops).drop_back();
    forEachPoint(builder, select(outer.steps, sides), [&](ArrayRef<Index> at) {
      Value total = combiner.finish(builder, builder.load(sums.tile, at),
                                    nullptr, narrow);
      builder.when(buildAll(builder, isInside(outer, sides, at, kept)), [&] {
        builder.store(total, output.get(),
                      locate(builder, op, output, outer.locate(sides, at)));
      });
    });
  });
}

/// Has `op` work on a copy of each operand that turned out to be no tile.
static void copyToTiles(KernelBuilder &builder, linalg::GenericOp op,
                        scf::ForallOp loop) {
  for (OpOperand &operand : op->getOpOperands()) {
    Value buffer = operand.get();
    if (findTileShape(buffer, loop))
      continue;
    SmallVector<Index> sizes(op.getShape(&operand));
    operand.set(buildTile(
        builder, sizes, getElementTypeOrSelf(buffer),
        [&](ArrayRef<Index> at) { return builder.load(buffer, at); }));

    if (!op.isDpsInit(&operand))
      continue;
    builder.setInsertionPointAfter(op);
    forEachPoint(builder, sizes, [&](ArrayRef<Index> at) {
      builder.store(builder.load(operand.get(), at), buffer, at);
    });
  }
}

void heddle::stageTileOps(scf::ForallOp loop, const Target &target) {
  Stager stager{loop, target};
  SmallVector<LinalgOp> products;
  for (Operation *op : findStatements(loop)) {
    KernelBuilder builder(op, target);
    auto named = dyn_cast<LinalgOp>(op);
    if (named && Product::match(named, Chunks(getLoopSizes(builder, named)))) {
      products.push_back(named);
      continue;
    }
    if (named && !findCombiners(named).empty())
      stager.stageReduction(builder, named);
    else if (isTileOp(op) || isa<memref::StoreOp>(op))
      stager.stageLoop(builder, op);
    else if (!isa<memref::DeallocOp>(op))
      continue;
    op->erase();
  }
  // Only now is it known which buffers may be tiles.
  for (LinalgOp op : products) {
    KernelBuilder builder(op, target);
    stager.stageProduct(builder, op);
    op->erase();
  }
  for (Operation *op : findStatements(loop))
    if (KernelBuilder builder(op, target); isa<linalg::GenericOp>(op))
      copyToTiles(builder, cast<linalg::GenericOp>(op), loop);
}
