#include "Partition/Attention.h"
#include "Analysis/Aliasing.h"
#include "Partition/Structure.h"
#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace heddle;

using Kind = vector::CombiningKind;

/// With larger heads, a thread's sums would not fit its registers.
static constexpr int64_t kMaxHead = 256;

/// A rounding to fewer than 16 bits is the author's purpose, and stays.
static Value skipCasts(Value value) {
  while (
      isa_and_present<arith::ExtFOp, arith::TruncFOp>(value.getDefiningOp()) &&
      value.getType().isIntOrFloat() &&
      value.getType().getIntOrFloatBitWidth() >= 16)
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

static bool isMinusInfinity(Value value) {
  return matchPattern(skipCasts(value), m_NegInfFloat());
}
static bool isZero(Value value) {
  return matchPattern(skipCasts(value), m_AnyZeroFloat());
}

math::ExpOp heddle::findPowers(const Fusion &fusion, Value total,
                               bool allowsCasts) {
  auto skip = [&](Value value) {
    return allowsCasts ? skipCasts(value) : value;
  };
  Reduction sum = fusion.reductions.lookup(skip(total));
  auto power = sum.term ? skip(sum.term).getDefiningOp<math::ExpOp>() : nullptr;
  auto gap =
      power ? skip(power.getOperand()).getDefiningOp<arith::SubFOp>() : nullptr;
  if (!gap || sum.combiner.kind != Kind::ADD ||
      (sum.start && !isZero(sum.start)))
    return nullptr;
  Reduction peak = fusion.reductions.lookup(skip(gap.getRhs()));
  // A larger start could make every term underflow.
  APFloat start(0.0);
  bool startsLow =
      !peak.start ||
      (matchPattern(peak.start, m_ConstantFloat(&start)) &&
       ((start.isNaN() && peak.combiner.kind == Kind::MAXNUMF) ||
        (start.isNegative() && (start.isInfinity() || start.isLargest()))));
  return peak.term && skip(peak.term) == skip(gap.getLhs()) && startsLow &&
                 llvm::is_contained({Kind::MAXIMUMF, Kind::MAXNUMF},
                                    peak.combiner.kind)
             ? power
             : nullptr;
}

/// The logits, if all that `fusion` stores is their softmax.
static Value matchSoftmax(const Fusion &fusion, bool &zeroesHiddenRows) {
  Value weight = skipCasts(fusion.stores.front().first);
  auto choice = weight.getDefiningOp<arith::SelectOp>();
  auto quotient = (choice ? skipCasts(choice.getFalseValue()) : weight)
                      .getDefiningOp<arith::DivFOp>();
  math::ExpOp power =
      quotient ? findPowers(fusion, quotient.getRhs(), /*allowsCasts=*/true)
               : nullptr;
  if (!power || skipCasts(quotient.getLhs()) != power ||
      power.getType().isF64())
    return nullptr;
  Value logits = skipCasts(power.getOperand()).getDefiningOp()->getOperand(0);
  if ((zeroesHiddenRows = static_cast<bool>(choice))) {
    Reduction all = fusion.reductions.lookup(choice.getCondition());
    auto test = all.term ? all.term.getDefiningOp<arith::CmpFOp>() : nullptr;
    auto wider = test ? test.getLhs().getDefiningOp<arith::ExtFOp>() : nullptr;
    if (!test || all.combiner.kind != Kind::AND || !all.start ||
        !matchPattern(all.start, m_One()) || !isZero(choice.getTrueValue()) ||
        test.getPredicate() != arith::CmpFPredicate::OEQ ||
        (test.getLhs() != logits && (!wider || wider.getIn() != logits)) ||
        !isMinusInfinity(test.getRhs()))
      return nullptr;
  }
  return fusion.getTraits(logits).sweeps == 0 &&
                 logits.getType().getIntOrFloatBitWidth() <= 32
             ? logits
             : nullptr;
}

/// The operands of `fusion`, if it sums their plain product in f32.
static std::optional<Contraction> matchProduct(const Fusion &fusion) {
  std::optional<Contraction> shape = Contraction::match(fusion);
  if (!shape)
    return std::nullopt;
  const Reduction &sum = fusion.reductions.front().second;
  auto product = skipCasts(sum.term).getDefiningOp<arith::MulFOp>();
  auto isFactor = [&](const Contraction::Operand &operand) {
    return llvm::any_of(product->getOperands(),
                        [&](Value factor) {
                          return skipCasts(factor) == skipCasts(operand.value);
                        }) &&
           isa<Float16Type, BFloat16Type, Float32Type>(operand.value.getType());
  };
  return product && sum.combiner.kind == Kind::ADD &&
                 sum.combiner.getType().isF32() &&
                 llvm::all_of(shape->operands, isFactor)
             ? shape
             : std::nullopt;
}

/// The only load by `reader` of the only store of `writer`, and the point of
/// that for each point of `reader`.
static std::pair<Value, AffineMap> findLink(const Fusion &writer,
                                            const Fusion &reader) {
  if (writer.stores.size() != 1)
    return {};
  const Ref &store = writer.stores.front().second;
  auto isLink = [&](const auto &load) {
    return load.second.buffer == store.buffer;
  };
  if (llvm::count_if(reader.loads, isLink) != 1 ||
      llvm::any_of(writer.loads, isLink))
    return {};
  const auto &[leaf, load] = *llvm::find_if(reader.loads, isLink);
  SmallVector<AffineExpr> point(writer.extents.size(),
                                getAffineConstantExpr(0, leaf.getContext()));
  DimSet seen = 0;
  for (auto [written, read, size] :
       llvm::zip(store.map.getResults(), load.map.getResults(),
                 cast<MemRefType>(store.buffer.getType()).getShape())) {
    auto dim = dyn_cast<AffineDimExpr>(written);
    if (dim ? contains(seen, dim.getPosition()) : size != 1)
      return {};
    if (dim) {
      point[dim.getPosition()] = read;
      seen |= toSet(dim.getPosition());
    }
  }
  return {leaf,
          AffineMap::get(reader.extents.size(), 0, point, leaf.getContext())};
}

/// The one result of `map` that follows from `dim`, if it is just that.
static std::optional<unsigned> findOnly(AffineMap map, unsigned dim) {
  return llvm::count_if(map.getResults(),
                        [&](AffineExpr result) {
                          return result.isFunctionOfDim(dim);
                        }) == 1
             ? map.getResultPosition(getAffineDimExpr(dim, map.getContext()))
             : std::nullopt;
}

/// Takes the constant factors of narrow operands out of the sum, so that matrix
/// instructions can take those as they are.
static void peelScales(const Fusion &scores, Attention &attention) {
  std::array operands = {attention.queries, attention.keys};
  Values scales;
  for (Value &operand : operands)
    while (Operation *op =
               operand.getType().isF32() ? operand.getDefiningOp() : nullptr) {
      bool isScaled = isa<arith::MulFOp>(op) &&
                      scores.getTraits(op->getOperand(1)).dims == 0;
      if (!isScaled && !isa<arith::ExtFOp>(op))
        return;
      if (isScaled)
        scales.push_back(op->getOperand(1));
      operand = op->getOperand(0);
    }
  if (Type type = operands[0].getType();
      type == operands[1].getType() && isa<Float16Type, BFloat16Type>(type))
    std::tie(attention.queries, attention.keys, attention.scales) =
        std::tie(operands[0], operands[1], scales);
}

/// `value` as a dimension of the last product plus a constant that is not
/// negative, or null.
static AffineExpr matchPosition(Value value, const Fusion &fusion,
                                AffineMap points) {
  Operation *op = value.getDefiningOp();
  if (isa_and_present<arith::IndexCastOp>(op) &&
      (value.getType().isInteger(64) || value.getType().isInteger(32)))
    return matchPosition(op->getOperand(0), fusion, points);
  if (int64_t more = isa_and_present<arith::AddIOp>(op)
                         ? getConstantIntValue(op->getOperand(1)).value_or(-1)
                         : -1;
      more >= 0 && more < INT16_MAX) {
    AffineExpr rest = matchPosition(op->getOperand(0), fusion, points);
    return rest ? rest + more : rest;
  }
  return fusion.indices.contains(value)
             ? points.getResult(fusion.indices.lookup(value))
             : nullptr;
}

/// The reach of a causal mask that makes `value` minus infinity.
static std::optional<int64_t> findReach(Value value, const Fusion &fusion,
                                        AffineMap points,
                                        Attention &attention) {
  Operation *op = skipCasts(value).getDefiningOp();
  if (isa_and_present<arith::AddFOp>(op)) {
    std::optional<int64_t> reach =
        findReach(op->getOperand(1), fusion, points, attention);
    return reach ? reach
                 : findReach(op->getOperand(0), fusion, points, attention);
  }
  auto choice = dyn_cast_if_present<arith::SelectOp>(op);
  auto test =
      choice ? choice.getCondition().getDefiningOp<arith::CmpIOp>() : nullptr;
  if (!test || isMinusInfinity(choice.getTrueValue()) ==
                   isMinusInfinity(choice.getFalseValue()))
    return std::nullopt;
  using Test = arith::CmpIPredicate;
  Test sees = isMinusInfinity(choice.getTrueValue())
                  ? arith::invertPredicate(test.getPredicate())
                  : test.getPredicate();
  AffineExpr low = matchPosition(test.getLhs(), fusion, points),
             high = matchPosition(test.getRhs(), fusion, points);
  if (!low || !high || sees == Test::eq || sees == Test::ne)
    return std::nullopt;
  if (llvm::is_contained({Test::sgt, Test::sge, Test::ugt, Test::uge}, sees))
    std::swap(low, high);
  AffineExpr lead = getAffineDimExpr(attention.key, op->getContext()) -
                    getAffineDimExpr(attention.query, op->getContext());
  auto reach = dyn_cast<AffineConstantExpr>(
      simplifyAffineExpr(high - low + lead, points.getNumDims(), 0));
  if (!reach)
    return std::nullopt;
  attention.masked = choice;
  attention.visible = isMinusInfinity(choice.getTrueValue())
                          ? choice.getFalseValue()
                          : choice.getTrueValue();
  return reach.getValue() -
         llvm::is_contained({Test::slt, Test::sgt, Test::ult, Test::ugt}, sees);
}

/// Finds a factor that can wait until the maximum has been subtracted.
static void findScale(Value logits, Attention &attention) {
  auto product = (logits == attention.masked ? attention.visible : logits)
                     .getDefiningOp<arith::MulFOp>();
  APFloat scale(0.0F);
  if (!product || !product.getType().isF32() ||
      product->getResult(0).getNumUses() > 1 ||
      !matchPattern(product.getRhs(), m_ConstantFloat(&scale)) ||
      !scale.isNormal() || scale.isNegative() || scale.convertToFloat() > 1)
    return;
  attention.scaled = product;
  attention.scale = scale.convertToFloat();
}

std::optional<Attention> Attention::match(const Fusion &scores,
                                          const Fusion &softmax,
                                          const Fusion &sums) {
  std::optional<Contraction> first = matchProduct(scores),
                             second = matchProduct(sums);
  auto [stored, fromSoftmax] = findLink(scores, softmax);
  auto [weights, toSoftmax] = findLink(softmax, sums);
  if (!first || !second || !stored || !weights ||
      sums.reductionDims.size() != 1 || softmax.reductionDims.size() != 1 ||
      !softmax.running.empty())
    return std::nullopt;
  Attention attention;
  attention.key = sums.reductionDims.front();
  attention.stored = stored;
  attention.toSoftmax = toSoftmax;
  attention.toScores = fromSoftmax.compose(toSoftmax);
  attention.logits = matchSoftmax(softmax, attention.zeroesHiddenRows);

  auto &[weighing, values] = second->operands;
  if (skipCasts(weighing.value) != weights)
    std::swap(weighing, values);
  std::optional<unsigned> scored = findOnly(attention.toScores, attention.key);
  auto &[queries, keys] = first->operands;
  if (scored && llvm::is_contained(queries.dims, *scored))
    std::swap(queries, keys);
  if (!attention.logits || skipCasts(weighing.value) != weights ||
      sums.findLeaves(values.value).contains(weights) ||
      values.dims.size() != 1 ||
      findOnly(toSoftmax, attention.key) != softmax.reductionDims.front() ||
      !scored || !llvm::is_contained(keys.dims, *scored))
    return std::nullopt;
  attention.column = values.dims.front();
  std::tie(attention.queries, attention.keys, attention.values) =
      std::tie(queries.value, keys.value, values.value);

  std::optional<unsigned> query;
  for (unsigned dim : weighing.dims)
    if (std::optional<unsigned> own = findOnly(attention.toScores, dim);
        own && llvm::is_contained(queries.dims, *own))
      query = dim;
  auto isHead = [](int64_t size) { return size > 0 && size <= kMaxHead; };
  if (!query || !isHead(scores.countPoints(scores.reductionDims)) ||
      !isHead(sums.countPoints(attention.column)))
    return std::nullopt;
  attention.query = *query;
  for (unsigned dim : sums.parallelDims)
    if (dim != attention.query && dim != attention.column)
      attention.batch.push_back(dim);

  peelScales(scores, attention);
  attention.reach =
      skipCasts(attention.logits) == stored
          ? findReach(scores.stores.front().first, scores, attention.toScores,
                      attention)
          : findReach(attention.logits, softmax, toSoftmax, attention);
  if (attention.logits == stored)
    findScale(scores.stores.front().first, attention);
  return attention;
}

bool heddle::isAttention(ArrayRef<OpGroup> groups) {
  if (groups.size() < 3)
    return false;
  std::array<Fusion, 3> fusions;
  SmallVector<Operation *> ops;
  for (auto [group, fusion] : llvm::zip(groups, fusions)) {
    group.fuse(fusion);
    if (fusion.reductions.empty())
      return false;
    ops.append(group.getOps());
  }
  if (!Attention::match(fusions[0], fusions[1], fusions[2]))
    return false;
  for (size_t first : {0, 1}) {
    Value link = fusions[first].stores.front().second.buffer;
    SmallVector<Operation *> users = groups[first].getOps();
    users.append(groups[first + 1].getOps());
    if (!isOnlyUsedBy(link, users))
      return false;
  }
  // The results are stored while other blocks still read the operands.
  return llvm::none_of(ops, [&](Operation *op) {
    auto config = op->getAttrOfType<ConfigAttr>(kConfigAttrName);
    if (op->hasAttr(kConfigAttrName) && (!config || !config.getStrategy() ||
                                         config.getStrategy() != "attention"))
      return true;
    return !llvm::is_contained(groups[2].getOps(), op) &&
           llvm::any_of(getInputs(op), [&](Value input) {
             return isa<MemRefType>(input.getType()) &&
                    llvm::any_of(fusions[2].stores, [&](const auto &store) {
                      return findOverlap(input, store.second.buffer) !=
                             Overlap::None;
                    });
           });
  });
}
