// A tile program: each block takes some queries, and goes through the keys with
// a running maximum and sum, so that no score is ever stored.

#include "Partition/Indexing.h"
#include "Schedule/Emit/Tiles.h"
#include "Schedule/Strategies/Strategies.h"
#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace heddle;

namespace {
class Flash {
public:
  Flash(KernelBuilder &builder, const AttentionKernel &kernel,
        const Config &config, Index group, Index firstQuery);
  /// Goes through slice `slice` of `slices` of the keys.
  void addSlice(Index slice, int64_t slices);
  /// Store, and take in, what a slice came to. `partials` has a row for each
  /// slice, batch and query: its sums, then its maximum and its total.
  void save(Value partials, Index slice);
  void merge(Value partials, Index slice);
  void finish();

private:
  /// Builds the values of `root`'s fusion, for a point of the last product.
  Evaluator at(Evaluator &root, AffineMap map, Index query, Index key,
               Index column);
  Value isInside(Index index, Index size, int64_t step) {
    return size.isMultipleOf(step) ? nullptr : builder.isBelow(index, size);
  }
  Value constant(double value) {
    return arith::ConstantOp::create(
        builder, builder.getF32FloatAttr(static_cast<float>(value)));
  }
  Value convert(Value value, Type type);
  Value exp(Value value, Value peak);
  Value fetchScored(Index first, bool forKeys);
  void multiply(const Kernel &product, Value left, const TileOperand &right,
                Value sums);
  void reduceRows(Value tile, Value totals, vector::CombiningKind kind);
  Value buildLogit(Value score, Index query, Index key);
  void addKeys(Index firstKey);
  /// Has `raise` raise the maxima, and scales the totals to match. Returns the
  /// factors.
  Value raisePeaks(function_ref<void()> raise);
  void scaleResults(Value factors);

  KernelBuilder &builder;
  const AttentionKernel &kernel;
  const Attention &shape = kernel.shape;
  Evaluator scores, softmax, sums;
  Index queries = kernel.sums.sizes[shape.query],
        keys = kernel.sums.sizes[shape.key],
        columns = kernel.sums.sizes[shape.column];
  int64_t high, wide, depth = kernel.getHeadSizes()[0],
                      breadth = kernel.getHeadSizes()[1];
  SmallVector<Index> batch;
  Index group, firstQuery;
  Type single = builder.getF32Type();
  Value queryTile, results, peaks, totals;
  /// Whether the current keys all exist, and no causal mask hides any.
  bool isClear = false;
  Value isKey(Index key) {
    return isClear ? nullptr : isInside(key, keys, wide);
  }
};
} // namespace

Flash::Flash(KernelBuilder &builder, const AttentionKernel &kernel,
             const Config &config, Index group, Index firstQuery)
    : builder(builder), kernel(kernel), scores(builder, kernel.scores),
      softmax(builder, kernel.softmax), sums(builder, kernel.sums),
      high(config.tile[0]), wide(config.tile[1]),
      batch(delinearize(group, kernel.sums.getSizes(kernel.shape.batch))),
      group(group), firstQuery(firstQuery) {
  results =
      buildFilledTile(builder, {high, breadth}, builder.getF32FloatAttr(0));
  peaks =
      buildFilledTile(builder, Index(high), builder.getF32FloatAttr(-INFINITY));
  totals = buildFilledTile(builder, Index(high), builder.getF32FloatAttr(0));
}

Evaluator Flash::at(Evaluator &root, AffineMap map, Index query, Index key,
                    Index column) {
  SmallVector<Index> point(kernel.sums.sizes.size());
  for (auto [dim, index] : llvm::zip(shape.batch, batch))
    point[dim] = index;
  std::tie(point[shape.query], point[shape.key], point[shape.column]) =
      std::tie(query, key, column);
  Values dims = builder.toValues(point);
  Evaluator inner = Evaluator::inside(root);
  for (unsigned dim = 0; dim < root.kernel.sizes.size(); ++dim)
    inner.place(
        dim, map ? builder.wrap(buildIndex(builder, map.getResult(dim), dims))
                 : point[dim]);
  return inner;
}

Value Flash::convert(Value value, Type type) {
  if (value.getType() == type)
    return value;
  return type.isF32() ? Value(arith::ExtFOp::create(builder, type, value))
                      : arith::TruncFOp::create(builder, type, value);
}

/// While all of a row so far is hidden, its powers are zeros, not NaNs.
Value Flash::exp(Value value, Value peak) {
  Value isHidden = arith::CmpFOp::create(builder, arith::CmpFPredicate::OEQ,
                                         peak, constant(-INFINITY));
  Value gap = arith::SubFOp::create(
      builder, value,
      arith::SelectOp::create(builder, isHidden, constant(0), peak));
  // This lets it share a multiplication with the change of base.
  if (shape.scaled)
    gap = arith::MulFOp::create(builder, gap, constant(shape.scale),
                                arith::FastMathFlags::reassoc |
                                    arith::FastMathFlags::nsz);
  return math::ExpOp::create(builder, gap, arith::FastMathFlags::afn);
}

Value Flash::fetchScored(Index first, bool forKeys) {
  Value operand = forKeys ? shape.keys : shape.queries;
  return buildTile(builder, {forKeys ? wide : high, depth}, operand.getType(),
                   [&](ArrayRef<Index> point) {
                     Index row = first + point[0];
                     return buildOrZero(
                         builder,
                         {forKeys ? isKey(row) : isInside(row, queries, high),
                          isInside(point[1], kernel.scores.getLength(), depth)},
                         operand.getType(), [&] {
                           Evaluator one =
                               at(scores, shape.toScores, forKeys ? 0 : row,
                                  forKeys ? row : 0, 0);
                           one.bind(kernel.scores.reductionDims, point[1]);
                           return one.get(operand).get(builder, 0);
                         });
                   });
}

void Flash::multiply(const Kernel &product, Value left,
                     const TileOperand &right, Value sums) {
  const Reduction &sum = product.reductions.front().second;
  buildReduction(
      builder, 3, {{left, {0, 2}}, right}, {sums, {0, 1}}, sum.combiner,
      [&](ValueRange factors) -> Value {
        Value first = convert(factors[0], single),
              second = convert(factors[1], single);
        auto term = arith::MulFOp::create(builder, first, second);
        term->setDiscardableAttrs(
            sum.term.getDefiningOp()->getDiscardableAttrDictionary());
        return term;
      });
}

void Flash::reduceRows(Value tile, Value totals, vector::CombiningKind kind) {
  buildReduction(builder, 2, TileOperand{tile, {0, 1}}, {totals, {0}},
                 {kind, builder.getF32FloatAttr(0)},
                 [](ValueRange elements) { return elements[0]; });
}

Value Flash::buildLogit(Value score, Index query, Index key) {
  auto compute = [&] {
    Evaluator first = at(scores, shape.toScores, query, key, 0),
              second = at(softmax, shape.toSoftmax, query, key, 0);
    for (Evaluator *one : {&first, &second})
      one->recall = [&, one](Value value) -> std::optional<Lanes> {
        if (value == shape.scaled)
          return one->get(value.getDefiningOp()->getOperand(0));
        return isClear && value == shape.masked
                   ? std::optional(one->get(shape.visible))
                   : std::nullopt;
      };
    for (Value scale : shape.scales)
      score = arith::MulFOp::create(builder, score,
                                    first.get(scale).get(builder, 0));
    // The sums have started from zero already.
    const auto &[sum, reduction] = kernel.scores.reductions.front();
    if (reduction.start && matchPattern(reduction.start, m_PosZeroFloat()))
      first.define(sum, Lanes::uniform(convert(score, sum.getType())));
    else
      first.finish(sum, score);
    second.define(shape.stored, first.get(kernel.scores.stores.front().first));
    return Values{convert(second.get(shape.logits).get(builder, 0), single)};
  };
  // Past the last query, only a load needs a guard.
  const Kernel &product = kernel.scores;
  bool loads = kernel.softmax.loads.size() > 1 ||
               !kernel.softmax.getTraits(shape.logits).isHarmless ||
               !product.getTraits(product.stores.front().first).isHarmless ||
               llvm::any_of(product.loads, [&](const auto &load) {
                 return !product.isWithinRow(load.second);
               });
  Value hidden = constant(-INFINITY), exists = isKey(key);
  if (loads)
    return builder
        .when(buildAll(builder, {isInside(query, queries, high), exists}),
              hidden, compute)
        .front();
  Value logit = compute().front();
  return exists ? arith::SelectOp::create(builder, exists, logit, hidden)
                : logit;
}

Value Flash::raisePeaks(function_ref<void()> raise) {
  Value before =
      buildTile(builder, Index(high), single,
                [&](ArrayRef<Index> row) { return builder.load(peaks, row); });
  raise();
  return buildTile(builder, Index(high), single, [&](ArrayRef<Index> row) {
    Value earlier = builder.load(before, row),
          decay = exp(earlier, builder.load(peaks, row));
    builder.store(
        arith::MulFOp::create(builder, builder.load(totals, row), decay),
        totals, row);
    return decay;
  });
}

void Flash::scaleResults(Value factors) {
  forEachPoint(builder, {high, breadth}, [&](ArrayRef<Index> point) {
    Value sum = builder.load(results, point);
    builder.store(
        arith::MulFOp::create(builder, sum, builder.load(factors, point[0])),
        results, point);
  });
}

void Flash::addKeys(Index firstKey) {
  Value keyTile = fetchScored(firstKey, /*forKeys=*/true);
  Type narrow = shape.values.getType();
  Value valueTile =
      buildTile(builder, {wide, breadth}, narrow, [&](ArrayRef<Index> point) {
        Index key = firstKey + point[0];
        return buildOrZero(builder,
                           {isKey(key), isInside(point[1], columns, breadth)},
                           narrow, [&] {
                             return at(sums, AffineMap(), 0, key, point[1])
                                 .get(shape.values)
                                 .get(builder, 0);
                           });
      });
  Value dots =
      buildFilledTile(builder, {high, wide}, builder.getF32FloatAttr(0));
  multiply(kernel.scores, queryTile, {keyTile, {1, 2}}, dots);
  Value logits =
      buildTile(builder, {high, wide}, single, [&](ArrayRef<Index> point) {
        return buildLogit(builder.load(dots, point), firstQuery + point[0],
                          firstKey + point[1]);
      });

  Value decays = raisePeaks(
      [&] { reduceRows(logits, peaks, vector::CombiningKind::MAXNUMF); });
  Value powers = builder.allocate({high, wide}, single);
  Value weights =
      buildTile(builder, {high, wide}, narrow, [&](ArrayRef<Index> point) {
        Value logit = builder.load(logits, point),
              power = exp(logit, builder.load(peaks, point[0]));
        builder.store(power, powers, point);
        Value weight = convert(power, narrow);
        if (weight != power)
          weight.getDefiningOp()->setAttr(kNarrowedAttrName,
                                          builder.getUnitAttr());
        return weight;
      });
  reduceRows(powers, totals, vector::CombiningKind::ADD);
  scaleResults(decays);
  multiply(kernel.sums, weights, {valueTile, {2, 1}}, results);
}

void Flash::addSlice(Index slice, int64_t slices) {
  queryTile = fetchScored(firstQuery, /*forKeys=*/false);
  Index first = 0, last = keys;
  if (slices > 1) {
    Index length = divideUp(keys, slices * wide) * wide;
    first = slice * length;
    last = minimum(first + length, keys);
  }
  // With many keys, those that need no test get a loop of their own.
  Index clear = first;
  isClear = (shape.reach || !keys.isMultipleOf(wide)) &&
            !keys.isAtMost(8 * wide * slices);
  if (isClear) {
    clear = maximum(shape.reach ? minimum(last, firstQuery + (1 + *shape.reach))
                                : last,
                    first) /
            wide * wide;
    builder.loop(first, clear, wide, [&](Index key) { addKeys(key); });
  }
  isClear = false;
  builder.loop(clear,
               shape.reach ? minimum(last, firstQuery + (high + *shape.reach))
                           : last,
               wide, [&](Index key) { addKeys(key); });
}

void Flash::save(Value partials, Index slice) {
  forEachPoint(builder, {high, breadth}, [&](ArrayRef<Index> point) {
    builder.store(builder.load(results, point), partials,
                  {slice, group, firstQuery + point[0], point[1]});
  });
  forEachPoint(builder, Index(high), [&](ArrayRef<Index> row) {
    builder.store(builder.load(peaks, row), partials,
                  {slice, group, firstQuery + row[0], breadth});
    builder.store(builder.load(totals, row), partials,
                  {slice, group, firstQuery + row[0], breadth + 1});
  });
}

void Flash::merge(Value partials, Index slice) {
  auto load = [&](Index row, Index column) {
    return builder.load(partials, {slice, group, firstQuery + row, column});
  };
  scaleResults(raisePeaks([&] {
    forEachPoint(builder, Index(high), [&](ArrayRef<Index> row) {
      Value peak = builder.load(peaks, row);
      builder.store(
          arith::MaxNumFOp::create(builder, peak, load(row[0], breadth)), peaks,
          row);
    });
  }));
  auto add = [&](Value tile, ArrayRef<Index> point, Index column) {
    Value own = load(point[0], breadth),
          weight = exp(own, builder.load(peaks, point[0]));
    Value term = arith::MulFOp::create(builder, load(point[0], column), weight);
    builder.store(
        arith::AddFOp::create(builder, builder.load(tile, point), term), tile,
        point);
  };
  forEachPoint(builder, Index(high),
               [&](ArrayRef<Index> row) { add(totals, row, breadth + 1); });
  forEachPoint(builder, {high, breadth},
               [&](ArrayRef<Index> point) { add(results, point, point[1]); });
}

void Flash::finish() {
  // A total of zero means that the whole row was hidden, or has no keys.
  Value factors = buildTile(
      builder, Index(high), single, [&](ArrayRef<Index> row) -> Value {
        Value total = builder.load(totals, row);
        Value isEmpty = arith::CmpFOp::create(
            builder, arith::CmpFPredicate::OEQ, total, constant(0));
        if (!shape.zeroesHiddenRows)
          isEmpty = buildAll(builder, {isEmpty, builder.isBelow(keys, 1)});
        Value reciprocal = arith::DivFOp::create(builder, constant(1), total);
        return arith::SelectOp::create(builder, isEmpty, constant(0),
                                       reciprocal);
      });
  scaleResults(factors);
  forEachPoint(builder, {high, breadth}, [&](ArrayRef<Index> point) {
    Value sum = builder.load(results, point);
    Index query = firstQuery + point[0];
    builder.when(buildAll(builder, {isInside(query, queries, high),
                                    isInside(point[1], columns, breadth)}),
                 [&] {
                   Evaluator one = at(sums, AffineMap(), query, 0, point[1]);
                   one.finish(kernel.sums.reductions.front().first, sum);
                   one.storeAll(/*withinRow=*/false);
                 });
  });
}

void heddle::buildAttention(KernelBuilder &builder,
                            const AttentionKernel &kernel,
                            const Config &config) {
  Index groups = kernel.sums.getVolume(kernel.shape.batch),
        tiles = divideUp(kernel.sums.sizes[kernel.shape.query], config.tile[0]);
  auto launch = [&](int64_t slices, function_ref<void(Flash &, Index)> body) {
    builder.forall(Level::Block, groups * tiles * slices, [&](Index block) {
      SmallVector<Index> place = delinearize(block, {groups, tiles, slices});
      // Under a causal mask the last queries take longest, and so go first.
      Flash flash(builder, kernel, config, place[0],
                  (kernel.shape.reach ? tiles - 1 - place[1] : place[1]) *
                      config.tile[0]);
      body(flash, place[2]);
    });
  };
  if (config.splits == 1)
    return launch(1, [](Flash &flash, Index) {
      flash.addSlice(0, 1);
      flash.finish();
    });

  // Rows of whole vectors.
  int64_t more = builder.target.vectorBytes / builder.target.bankBytes;
  Value partials =
      builder.allocate({config.splits, groups, tiles * config.tile[0],
                        kernel.getHeadSizes()[1] + more},
                       builder.getF32Type());
  launch(config.splits, [&](Flash &flash, Index slice) {
    flash.addSlice(slice, config.splits);
    flash.save(partials, slice);
  });
  launch(1, [&](Flash &flash, Index) {
    builder.loop(0, config.splits, 1,
                 [&](Index slice) { flash.merge(partials, slice); });
    flash.finish();
  });
  memref::DeallocOp::create(builder, partials);
}
