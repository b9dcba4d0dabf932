#include "KernelBuilder.h"

#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace heddle;

Index::Index(KernelBuilder &builder, OpFoldResult result) {
  if (std::optional<int64_t> number = getConstantIntValue(result)) {
    constant = *number;
    return;
  }
  value = cast<Value>(result);
  this->builder = &builder;
}

/// Builds `Op` of two operands, of which one at least is not a constant.
template <typename Op>
static Index build(Index a, Index b) {
  KernelBuilder &builder = *(a.builder ? a : b).builder;
  Value lhs = builder.toValue(a), rhs = builder.toValue(b);
  return builder.wrap(builder.createOrFold<Op>(lhs, rhs));
}

static bool areStatic(Index a, Index b) { return a.isStatic() && b.isStatic(); }

Index heddle::operator+(Index a, Index b) {
  return areStatic(a, b) ? a.constant + b.constant : build<arith::AddIOp>(a, b);
}

Index heddle::operator-(Index a, Index b) {
  return areStatic(a, b) ? a.constant - b.constant : build<arith::SubIOp>(a, b);
}

Index heddle::operator*(Index a, Index b) {
  return areStatic(a, b) ? a.constant * b.constant : build<arith::MulIOp>(a, b);
}

// A divisor of 0 is the size of an empty space, where no code runs.
Index heddle::operator/(Index a, Index b) {
  if (b.is(0))
    return 0;
  return areStatic(a, b) ? a.constant / b.constant
                         : build<arith::DivUIOp>(a, b);
}

Index heddle::operator%(Index a, Index b) {
  if (b.is(0))
    return 0;
  return areStatic(a, b) ? a.constant % b.constant
                         : build<arith::RemUIOp>(a, b);
}

Index heddle::minimum(Index a, Index b) {
  return areStatic(a, b) ? std::min(a.constant, b.constant)
                         : build<arith::MinSIOp>(a, b);
}

Index heddle::maximum(Index a, Index b) {
  return areStatic(a, b) ? std::max(a.constant, b.constant)
                         : build<arith::MaxSIOp>(a, b);
}

Index heddle::divideUp(Index a, Index b) { return (a + (b - 1)) / b; }

Index heddle::multiply(ArrayRef<Index> factors) {
  Index product = 1;
  for (Index factor : factors)
    product = product * factor;
  return product;
}

SmallVector<Index> heddle::delinearize(Index number, ArrayRef<Index> sizes) {
  SmallVector<Index> digits(sizes.size());
  for (size_t place = sizes.size(); place-- > 1;) {
    digits[place] = number % sizes[place];
    number = number / sizes[place];
  }
  if (!digits.empty())
    digits.front() = number;
  return digits;
}

Value KernelBuilder::toValue(Index index) {
  return index.isStatic()
             ? arith::ConstantIndexOp::create(*this, index.constant)
             : index.value;
}

Values KernelBuilder::toValues(ArrayRef<Index> indices) {
  return llvm::map_to_vector(indices, [&](Index i) { return toValue(i); });
}

Value KernelBuilder::isBelow(Index a, Index b) {
  if (areStatic(a, b) && a.constant < b.constant)
    return nullptr;
  Values ends = toValues({a, b});
  return arith::CmpIOp::create(*this, arith::CmpIPredicate::ult, ends[0],
                               ends[1]);
}

Runs::Runs(Index points, int64_t lanes, bool hasTail)
    : lanes(lanes), hasTail(hasTail), whole(points / lanes),
      items(hasTail ? whole + points % lanes : whole) {}

void Runs::build(KernelBuilder &builder, Index item,
                 function_ref<void(Index, int64_t)> body) const {
  builder.when(
      hasTail ? builder.isBelow(item, whole) : nullptr,
      [&] { body(item * lanes, lanes); },
      [&] { body(whole * (lanes - 1) + item, 1); });
}

static Attribute getMapping(MLIRContext *context, Level level) {
  constexpr gpu::MappingId x = gpu::MappingId::DimX;
  switch (level) {
  case Level::Block:
    return gpu::GPUBlockMappingAttr::get(context, x);
  case Level::Warp:
    return gpu::GPUWarpMappingAttr::get(context, x);
  default:
    return gpu::GPUThreadMappingAttr::get(context, x);
  }
}

void KernelBuilder::forall(Level level, Index trips,
                           function_ref<void(Index)> body) {
  OpFoldResult bound = trips.value;
  if (trips.isStatic())
    bound = getIndexAttr(trips.constant);
  auto op = scf::ForallOp::create(*this, ArrayRef(bound), ValueRange(),
                                  getArrayAttr(getMapping(context, level)));
  InsertionGuard guard(*this);
  setInsertionPoint(op.getTerminator());
  body(wrap(op.getInductionVar(0)));
}

void KernelBuilder::forEachItem(Index items, int64_t threads,
                                function_ref<void(Index)> body) {
  forall(Level::Block, divideUp(items, threads), [&](Index block) {
    forall(Level::Thread, threads, [&](Index thread) {
      Index item = block * threads + thread;
      when(items.isMultipleOf(threads) ? nullptr : isBelow(item, items),
           [&] { body(item); });
    });
  });
}

Values KernelBuilder::loop(Index first, Index end, Index step,
                           ValueRange carried, Update body) {
  if (areStatic(first, end) && first.constant >= end.constant)
    return carried;
  if (areStatic(first, end) && step.isStatic() &&
      first.constant + step.constant >= end.constant)
    return body(first, carried);
  Values bounds = toValues({first, end, step});
  auto op = scf::ForOp::create(*this, bounds[0], bounds[1], bounds[2], carried,
                               [](OpBuilder &, Location, Value, ValueRange) {});
  InsertionGuard guard(*this);
  setInsertionPointToEnd(op.getBody());
  Values next = body(wrap(op.getInductionVar()), op.getRegionIterArgs());
  scf::YieldOp::create(*this, next);
  return op.getResults();
}

void KernelBuilder::loop(Index first, Index end, Index step,
                         function_ref<void(Index)> body) {
  loop(first, end, step, {}, [&](Index index, ValueRange) {
    body(index);
    return Values();
  });
}

Values KernelBuilder::share(Index count, Index slice, Index slices,
                            Index worker, int64_t workers, ValueRange carried,
                            Update body) {
  Index first = 0, length = count;
  if (!slices.is(1)) {
    length = divideUp(count, slices * workers) * workers;
    first = slice * length;
    if (!length.isStatic() || !count.is(length.constant * slices.constant))
      length = minimum(length, count - first);
  }
  first = first + worker;
  auto pass = [&](Index base, ValueRange in) { return body(first + base, in); };
  if (!length.isStatic())
    return loop(0, length - worker, workers, carried, pass);
  // Passes that all workers make have a constant count, and so can be unrolled.
  Index whole = length - length % workers;
  Values values = loop(0, whole, workers, carried, pass);
  if (whole.constant == length.constant)
    return values;
  return when(isBelow(worker, length - whole), values,
              [&] { return pass(whole, values); });
}

void KernelBuilder::when(Value condition, function_ref<void()> body,
                         function_ref<void()> otherwise) {
  if (!condition)
    return body();
  auto op = scf::IfOp::create(*this, condition, static_cast<bool>(otherwise));
  InsertionGuard guard(*this);
  setInsertionPoint(op.thenYield());
  body();
  if (!otherwise)
    return;
  setInsertionPoint(op.elseYield());
  otherwise();
}

Values KernelBuilder::when(Value condition, ValueRange kept,
                           function_ref<Values()> body) {
  if (!condition)
    return body();
  auto op = scf::IfOp::create(*this, kept.getTypes(), condition,
                              /*addThenBlock=*/true, /*addElseBlock=*/true);
  InsertionGuard guard(*this);
  setInsertionPointToEnd(op.thenBlock());
  Values results = body();
  scf::YieldOp::create(*this, results);
  setInsertionPointToEnd(op.elseBlock());
  scf::YieldOp::create(*this, kept);
  return op.getResults();
}

Value KernelBuilder::allocate(ArrayRef<Index> shape, Type element) {
  SmallVector<int64_t> sizes;
  Values dynamic;
  for (Index size : shape) {
    sizes.push_back(size.isStatic() ? size.constant : ShapedType::kDynamic);
    if (!size.isStatic())
      dynamic.push_back(size.value);
  }
  return memref::AllocOp::create(*this, MemRefType::get(sizes, element),
                                 dynamic,
                                 getI64IntegerAttr(target.vectorBytes));
}

Value KernelBuilder::load(Value buffer, ArrayRef<Index> indices) {
  return memref::LoadOp::create(*this, buffer, toValues(indices));
}

void KernelBuilder::store(Value value, Value buffer, ArrayRef<Index> indices) {
  memref::StoreOp::create(*this, value, buffer, toValues(indices));
}

Values heddle::reduceAcrossThreads(KernelBuilder &builder, int64_t threads,
                                   ArrayRef<Combiner> combiners,
                                   function_ref<Values(Index)> body) {
  Values buffers, totals;
  for (const Combiner &combiner : combiners)
    buffers.push_back(builder.allocate(Index(threads), combiner.getType()));
  builder.forall(Level::Thread, threads, [&](Index thread) {
    for (auto [partial, buffer] : llvm::zip_equal(body(thread), buffers))
      builder.store(partial, buffer, thread);
  });
  for (auto [combiner, buffer] : llvm::zip(combiners, buffers))
    totals.push_back(
        ReduceOp::create(builder, combiner.getType(), combiner.kind, buffer));
  return totals;
}
