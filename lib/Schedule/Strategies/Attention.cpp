// A tile program: each block takes some queries, and goes through the keys with
// a running maximum and sum, so that no score is ever stored.

#include "Partition/Indexing.h"
#include "Schedule/Emit/Tiles.h"
#include "Schedule/Strategies/Strategies.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace heddle;

namespace {
class Flash {
public:
  Flash(KernelBuilder &builder, const AttentionKernel &kernel,
        const Config &config, Index batch, Index firstQuery);
  void build();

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
  Index firstQuery;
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
             const Config &config, Index batch, Index firstQuery)
    : builder(builder), kernel(kernel), scores(builder, kernel.scores),
      softmax(builder, kernel.softmax), sums(builder, kernel.sums),
      high(config.tile[0]), wide(config.tile[1]),
      batch(delinearize(batch, kernel.sums.getSizes(kernel.shape.batch))),
      firstQuery(firstQuery) {}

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

  Value before =
      buildTile(builder, Index(high), single,
                [&](ArrayRef<Index> row) { return builder.load(peaks, row); });
  reduceRows(logits, peaks, vector::CombiningKind::MAXNUMF);
  Value decays =
      buildTile(builder, Index(high), single, [&](ArrayRef<Index> row) {
        Value earlier = builder.load(before, row),
              decay = exp(earlier, builder.load(peaks, row));
        builder.store(
            arith::MulFOp::create(builder, builder.load(totals, row), decay),
            totals, row);
        return decay;
      });
  Value powers = builder.allocate({high, wide}, single);
  Value weights =
      buildTile(builder, {high, wide}, narrow, [&](ArrayRef<Index> point) {
        Value logit = builder.load(logits, point),
              power = exp(logit, builder.load(peaks, point[0]));
        builder.store(power, powers, point);
        return convert(power, narrow);
      });
  reduceRows(powers, totals, vector::CombiningKind::ADD);
  forEachPoint(builder, {high, breadth}, [&](ArrayRef<Index> point) {
    Value sum = builder.load(results, point);
    builder.store(
        arith::MulFOp::create(builder, sum, builder.load(decays, point[0])),
        results, point);
  });
  multiply(kernel.sums, weights, {valueTile, {2, 1}}, results);
}

void Flash::build() {
  queryTile = fetchScored(firstQuery, /*forKeys=*/false);
  results =
      buildFilledTile(builder, {high, breadth}, builder.getF32FloatAttr(0));
  peaks =
      buildFilledTile(builder, Index(high), builder.getF32FloatAttr(-INFINITY));
  totals = buildFilledTile(builder, Index(high), builder.getF32FloatAttr(0));
  // With many keys, those that need no test get a loop of their own.
  Index clear = 0, end = shape.reach
                             ? minimum(keys, firstQuery + (high + *shape.reach))
                             : keys;
  if ((isClear = (shape.reach || !keys.isMultipleOf(wide)) &&
                 !keys.isAtMost(8 * wide)))
    clear = (shape.reach
                 ? maximum(minimum(keys, firstQuery + (1 + *shape.reach)), 0)
                 : keys) /
            wide * wide;
  builder.loop(0, clear, wide, [&](Index key) { addKeys(key); });
  isClear = false;
  builder.loop(clear, end, wide, [&](Index key) { addKeys(key); });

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
  forEachPoint(builder, {high, breadth}, [&](ArrayRef<Index> point) {
    Value sum = builder.load(results, point);
    builder.store(
        arith::MulFOp::create(builder, sum, builder.load(factors, point[0])),
        results, point);
  });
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
  Index tiles = divideUp(kernel.sums.sizes[kernel.shape.query], config.tile[0]);
  builder.forall(
      Level::Block, kernel.sums.getVolume(kernel.shape.batch) * tiles,
      [&](Index block) {
        // Under a causal mask the last queries take longest, and so go first.
        Index tile =
            kernel.shape.reach ? tiles - 1 - block % tiles : block % tiles;
        Flash(builder, kernel, config, block / tiles, tile * config.tile[0])
            .build();
      });
}
