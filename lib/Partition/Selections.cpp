#include "Selections.h"
#include "Fusion.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace heddle;
using linalg::GenericOp;

namespace {
/// `best` takes `term` where `test` holds, and each other output then takes
/// something that follows from the indices.
struct Selection {
  GenericOp op;
  BlockArgument best;
  Value term;
  Operation *test = nullptr;
  bool wantsMore = false, isStrict = false, isSigned = true;
  /// Set if `best` follows by this op. A NaN then stays, and no test holds
  /// again.
  Operation *extreme = nullptr;

  bool matchTest();
  bool match();
  Value getYielded(BlockArgument output) {
    return op.getBody()->getTerminator()->getOperand(output.getArgNumber() -
                                                     op.getNumDpsInputs());
  }
};

class Splitter {
public:
  Splitter(RewriterBase &rewriter, const Selection &selection)
      : rewriter(rewriter), selection(selection), op(selection.op),
        builder(op.getLoc(), op) {
    op.getReductionDims(dims);
  }
  SmallVector<GenericOp> run();

private:
  using Body = function_ref<Value(Value term, Value place, ValueRange rows)>;
  Value constant(int64_t value) {
    return arith::ConstantIntOp::create(builder, value, 64);
  }
  template <typename Op>
  Value apply(Value a, int64_t b) {
    return Op::create(builder, a, constant(b));
  }
  Value compare(arith::CmpIPredicate predicate, Value a, Value b) {
    return arith::CmpIOp::create(builder, predicate, a, b);
  }
  Value select(Value condition, Value a, Value b) {
    return arith::SelectOp::create(builder, condition, a, b);
  }
  Value copy(Value value, IRMapping &mapping);
  Value toRank(Value term);
  Value fromRank(Value rank, Value isNegative);
  Value reduce(ValueRange rows, Value start, Body body,
               function_ref<Value(Value, Value)> combine);
  Value findLargest(ValueRange rows, Body body);
  void finish(ValueRange rows, bool isPacked);

  RewriterBase &rewriter;
  Selection selection;
  GenericOp op;
  ImplicitLocOpBuilder builder;
  Dims dims;
  SmallVector<GenericOp> made;
};
} // namespace

/// Whether `value` follows from any argument of `body` from the `first` on.
static bool readsArguments(Value value, Block *body, unsigned first) {
  llvm::SetVector<Value> seen;
  seen.insert(value);
  for (size_t next = 0; next < seen.size(); ++next) {
    Value one = seen[next];
    if (one.getParentBlock() != body)
      continue;
    if (Operation *maker = one.getDefiningOp())
      seen.insert_range(getInputs(maker));
    else if (cast<BlockArgument>(one).getArgNumber() >= first)
      return true;
  }
  return false;
}

bool Selection::matchTest() {
  bool isSecond = test->getOperand(1) == best;
  term = test->getOperand(isSecond ? 0 : 1);
  auto floats = dyn_cast<arith::CmpFOp>(test);
  StringRef name =
      floats ? stringifyEnum(floats.getPredicate())
             : stringifyEnum(cast<arith::CmpIOp>(test).getPredicate());
  // A test that NaN passes lets later terms replace it, so order would matter.
  if (!llvm::is_contained({"gt", "ge", "lt", "le"}, name.drop_front()) ||
      (floats && name.front() != 'o'))
    return false;
  wantsMore = (name[1] == 'g') == isSecond;
  isStrict = name[2] == 't';
  isSigned = name.front() != 'u';
  return !readsArguments(term, op.getBody(), op.getNumDpsInputs());
}

bool Selection::match() {
  if (op.getNumReductionLoops() == 0 ||
      !llvm::all_of(op.getBody()->without_terminator(), [](Operation &nested) {
        return isMemoryEffectFree(&nested);
      }))
    return false;
  for (BlockArgument output : op.getRegionOutputArgs())
    for (Operation *user : output.getUsers())
      if (isa<arith::CmpFOp, arith::CmpIOp>(user) &&
          user->getBlock() == op.getBody())
        std::tie(best, test) = std::pair(output, user);
  if (!test || !best.getType().isSignlessIntOrFloat() ||
      best.getType().getIntOrFloatBitWidth() > 64 ||
      best.getType().isFloat(8) || !matchTest())
    return false;
  auto getChoice = [&](BlockArgument output) -> Value {
    auto choice = getYielded(output).getDefiningOp<arith::SelectOp>();
    return choice && choice.getCondition() == test->getResult(0) &&
                   choice.getFalseValue() == output
               ? choice.getTrueValue()
               : Value();
  };
  if (getChoice(best) != term) {
    extreme = getYielded(best).getDefiningOp();
    bool agrees =
        extreme && (wantsMore ? isa<arith::MaximumFOp>(extreme) ||
                                    (isSigned ? isa<arith::MaxSIOp>(extreme)
                                              : isa<arith::MaxUIOp>(extreme))
                              : isa<arith::MinimumFOp>(extreme) ||
                                    (isSigned ? isa<arith::MinSIOp>(extreme)
                                              : isa<arith::MinUIOp>(extreme)));
    if (!agrees || !llvm::is_contained(extreme->getOperands(), term) ||
        !llvm::is_contained(extreme->getOperands(), best))
      return false;
  }
  Dims kept, reduced;
  op.getParallelDims(kept);
  op.getReductionDims(reduced);
  SmallVector<int64_t> sizes = op.getStaticLoopRanges();
  AffineMap map = op.getMatchingIndexingMap(op.getDpsInitOperand(0));
  return map.isProjectedPermutation() && map.getNumResults() == kept.size() &&
         llvm::all_of(kept,
                      [&](unsigned dim) { return map.isFunctionOfDim(dim); }) &&
         llvm::all_of(llvm::drop_begin(reduced),
                      [&](unsigned dim) { return sizes[dim] > 0; }) &&
         llvm::all_of(op.getDpsInitsMutable(), [&](OpOperand &init) {
           BlockArgument output = op.getMatchingBlockArgument(&init);
           Value choice = getChoice(output);
           return op.getMatchingIndexingMap(&init) == map &&
                  (output == best ||
                   (choice && !readsArguments(choice, op.getBody(), 0)));
         });
}

Value Splitter::copy(Value value, IRMapping &mapping) {
  if (mapping.contains(value) || value.getParentBlock() != op.getBody())
    return mapping.lookupOrDefault(value);
  for (Value input : getInputs(value.getDefiningOp()))
    copy(input, mapping);
  builder.clone(*value.getDefiningOp(), mapping);
  return mapping.lookup(value);
}

/// An `i64` that is larger the better `term` is, and that has as few bits. The
/// two zeros get the same.
Value Splitter::toRank(Value term) {
  unsigned width = term.getType().getIntOrFloatBitWidth();
  Type word = builder.getI64Type();
  Value rank = builder.createOrFold<arith::BitcastOp>(
      builder.getIntegerType(width), term);
  if (!selection.isSigned)
    rank = arith::XOrIOp::create(
        builder, rank,
        arith::ConstantIntOp::create(builder, rank.getType(),
                                     APInt::getSignMask(width)));
  if (width < 64)
    rank = arith::ExtSIOp::create(builder, word, rank);
  if (isa<FloatType>(term.getType())) {
    Value size = apply<arith::AndIOp>(rank, llvm::maxIntN(width));
    rank = select(compare(arith::CmpIPredicate::slt, rank, constant(0)),
                  arith::SubIOp::create(builder, constant(0), size), size);
  }
  return selection.wantsMore ? rank : apply<arith::XOrIOp>(rank, -1);
}

Value Splitter::fromRank(Value rank, Value isNegative) {
  Type type = selection.term.getType();
  unsigned width = type.getIntOrFloatBitWidth();
  if (!selection.wantsMore)
    rank = apply<arith::XOrIOp>(rank, -1);
  if (isa<FloatType>(type))
    rank = arith::OrIOp::create(builder, math::AbsIOp::create(builder, rank),
                                apply<arith::ShLIOp>(isNegative, width - 1));
  else if (!selection.isSigned)
    rank = apply<arith::XOrIOp>(rank, llvm::minIntN(width));
  if (width < 64)
    rank =
        arith::TruncIOp::create(builder, builder.getIntegerType(width), rank);
  return builder.createOrFold<arith::BitcastOp>(type, rank);
}

/// A reduction over the op's points. `rows` have one element for each output.
Value Splitter::reduce(ValueRange rows, Value start, Body body,
                       function_ref<Value(Value, Value)> combine) {
  SmallVector<Value> inputs = op.getInputs();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  AffineMap map = maps.back();
  maps.truncate(inputs.size());
  llvm::append_range(inputs, rows);
  maps.append(rows.size() + 1, map);
  made.push_back(GenericOp::create(
      builder, start.getType(), inputs, start, maps, op.getIteratorTypesArray(),
      [&](OpBuilder &inner, Location, ValueRange values) {
        OpBuilder::InsertionGuard guard(builder);
        builder.setInsertionPointToEnd(inner.getInsertionBlock());
        IRMapping mapping;
        mapping.map(op.getRegionInputArgs(), values);
        Value place = constant(0);
        for (unsigned dim : dims) {
          Value index = arith::IndexCastOp::create(
              builder, place.getType(), linalg::IndexOp::create(builder, dim));
          place = dim == dims.front()
                      ? index
                      : arith::AddIOp::create(
                            builder,
                            apply<arith::MulIOp>(place,
                                                 op.getStaticLoopRanges()[dim]),
                            index);
        }
        Value term = body(copy(selection.term, mapping), place,
                          values.drop_front(op.getNumDpsInputs()).drop_back());
        linalg::YieldOp::create(builder, combine(term, values.back()));
      }));
  return made.back().getResult(0);
}

Value Splitter::findLargest(ValueRange rows, Body body) {
  Value empty = tensor::EmptyOp::create(
      builder,
      tensor::getMixedSizes(builder, op.getLoc(), op.getOutputs().front()),
      builder.getI64Type());
  Value least = constant(INT64_MIN);
  auto rank =
      static_cast<unsigned>(cast<ShapedType>(empty.getType()).getRank());
  made.push_back(GenericOp::create(
      builder, empty.getType(), ValueRange(), empty,
      builder.getMultiDimIdentityMap(rank),
      SmallVector<utils::IteratorType>(rank, utils::IteratorType::parallel),
      [&](OpBuilder &inner, Location loc, ValueRange) {
        linalg::YieldOp::create(inner, loc, least);
      }));
  return reduce(rows, made.back().getResult(0), body,
                [&](Value a, Value b) -> Value {
                  return arith::MaxSIOp::create(builder, a, b);
                });
}

/// Holds the winner against the initial values. `rows` are its key, or its rank
/// and its tie-break.
void Splitter::finish(ValueRange rows, bool isPacked) {
  AffineMap map = op.getIndexingMapsArray().back();
  unsigned rank = map.getNumResults();
  auto last = GenericOp::create(
      builder, op.getResultTypes(), rows, op.getOutputs(),
      SmallVector<AffineMap>(rows.size() + op.getNumResults(),
                             builder.getMultiDimIdentityMap(rank)),
      SmallVector<utils::IteratorType>(rank, utils::IteratorType::parallel),
      [&](OpBuilder &inner, Location, ValueRange values) {
        OpBuilder::InsertionGuard guard(builder);
        builder.setInsertionPointToEnd(inner.getInsertionBlock());
        Value tie = values[rows.size() - 1];
        Value exists =
            compare(arith::CmpIPredicate::ne, tie, constant(INT64_MIN));
        Value best = isPacked ? apply<arith::ShRSIOp>(tie, 32) : values[0];
        if (isPacked)
          tie = apply<arith::AndIOp>(tie, UINT32_MAX);
        Value place = apply<arith::ShRSIOp>(tie, 1);
        if (selection.isStrict)
          place = arith::SubIOp::create(
              builder, constant(isPacked ? INT32_MAX : INT64_MAX / 2), place);
        place = select(exists, apply<arith::SubIOp>(place, 1), constant(0));
        IRMapping mapping;
        mapping.map(op.getRegionOutputArgs(), values.drop_front(rows.size()));
        mapping.map(selection.term,
                    fromRank(best, apply<arith::AndIOp>(tie, 1)));
        SmallVector<Value> indices(op.getNumLoops());
        for (unsigned dim : llvm::reverse(dims)) {
          int64_t size = op.getStaticLoopRanges()[dim];
          indices[dim] = arith::IndexCastOp::create(
              builder, builder.getIndexType(),
              dim == dims.front() ? place : apply<arith::RemUIOp>(place, size));
          if (dim != dims.front())
            place = apply<arith::DivUIOp>(place, size);
        }
        for (unsigned position : llvm::seq(rank))
          indices[map.getDimPosition(position)] =
              linalg::IndexOp::create(builder, position);
        for (auto index : op.getBody()->getOps<linalg::IndexOp>())
          mapping.map(index, indices[index.getDim()]);
        // The op's own last step, taken once.
        SmallVector<Value> results;
        for (BlockArgument output : op.getRegionOutputArgs())
          results.push_back(select(exists,
                                   copy(selection.getYielded(output), mapping),
                                   mapping.lookup(output)));
        linalg::YieldOp::create(builder, results);
      });
  made.push_back(last);
}

SmallVector<GenericOp> Splitter::run() {
  using arith::CmpIPredicate;
  Type type = selection.term.getType();
  bool isFloat = isa<FloatType>(type);
  auto isNan = [&](Value term) -> Value {
    return arith::CmpFOp::create(builder, arith::CmpFPredicate::UNO, term,
                                 term);
  };
  // Negated, the place of the first NaN.
  SmallVector<Value> rows;
  if (selection.extreme && isFloat)
    rows.push_back(findLargest({}, [&](Value term, Value place, ValueRange) {
      return select(isNan(term),
                    arith::SubIOp::create(builder, constant(0), place),
                    constant(INT64_MIN));
    }));
  size_t limits = rows.size();
  auto ifEligible = [&](Value key, Value term, Value place, ValueRange known) {
    if (limits != 0)
      return select(compare(CmpIPredicate::sgt,
                            arith::SubIOp::create(builder, constant(0), place),
                            known[0]),
                    key, constant(INT64_MIN));
    return isFloat ? select(isNan(term), constant(INT64_MIN), key) : key;
  };
  int64_t length = 1;
  for (unsigned dim : dims)
    length = op.getStaticLoopRanges()[dim] < 0
                 ? INT32_MAX
                 : std::min<int64_t>(length * op.getStaticLoopRanges()[dim],
                                     INT32_MAX);
  bool isPacked = type.getIntOrFloatBitWidth() <= 32 && length < INT32_MAX;
  // Positive, and larger for the place that wins a tie. Its last bit is the
  // sign of a zero.
  auto getTie = [&](Value term, Value place) {
    place = apply<arith::AddIOp>(place, 1);
    if (selection.isStrict)
      place = arith::SubIOp::create(
          builder, constant(isPacked ? INT32_MAX : INT64_MAX / 2), place);
    Value bits = builder.createOrFold<arith::BitcastOp>(
        builder.getIntegerType(type.getIntOrFloatBitWidth()), term);
    Value isNegative =
        compare(CmpIPredicate::slt, bits,
                arith::ConstantIntOp::create(builder, bits.getType(), 0));
    return Value(arith::OrIOp::create(
        builder, apply<arith::ShLIOp>(place, 1),
        arith::ExtUIOp::create(builder, place.getType(), isNegative)));
  };
  rows.push_back(
      findLargest(rows, [&](Value term, Value place, ValueRange known) {
        Value key = toRank(term);
        if (isPacked)
          key = arith::OrIOp::create(builder, apply<arith::ShLIOp>(key, 32),
                                     getTie(term, place));
        return ifEligible(key, term, place, known);
      }));
  if (!isPacked)
    rows.push_back(
        findLargest(rows, [&](Value term, Value place, ValueRange known) {
          Value isBest = compare(CmpIPredicate::eq, toRank(term), known.back());
          return ifEligible(
              select(isBest, getTie(term, place), constant(INT64_MIN)), term,
              place, known);
        }));
  unsigned number = selection.best.getArgNumber() - op.getNumDpsInputs();
  Value extreme;
  if (limits != 0 && !op.getResult(number).use_empty())
    extreme = reduce(
        {}, op.getOutputs()[number],
        [](Value term, Value, ValueRange) { return term; },
        [&](Value term, Value best) {
          IRMapping mapping;
          mapping.map(ValueRange{selection.term, selection.best},
                      ValueRange{term, best});
          return copy(selection.extreme->getResult(0), mapping);
        });
  finish(ArrayRef(rows).drop_front(limits), isPacked);
  SmallVector<Value> results(made.back().getResults());
  if (extreme)
    results[number] = extreme;
  rewriter.replaceOp(op, results);
  return made;
}

SmallVector<GenericOp> heddle::splitSelection(RewriterBase &rewriter,
                                              GenericOp op) {
  Selection selection{op, {}, {}};
  // One thread takes a short row as it is.
  int64_t length = 1;
  for (auto [size, kind] :
       llvm::zip(op.getStaticLoopRanges(), op.getIteratorTypesArray()))
    if (kind == utils::IteratorType::reduction)
      length = std::min<int64_t>(
          length * (size < 0 ? INT32_MAX : std::min<int64_t>(size, INT32_MAX)),
          INT32_MAX);
  if (length <= 16 || !selection.match())
    return {op};
  return Splitter(rewriter, selection).run();
}
