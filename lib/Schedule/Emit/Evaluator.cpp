#include "Evaluator.h"

#include "Partition/Indexing.h"

using namespace mlir;
using namespace heddle;

Evaluator::Evaluator(KernelBuilder &builder, const Kernel &kernel)
    : builder(builder), kernel(kernel), block(builder.getInsertionBlock()),
      point(kernel.sizes.size()) {}

Evaluator Evaluator::inside(Evaluator &outer) {
  Evaluator inner(outer.builder, outer.kernel);
  inner.outer = &outer;
  inner.bound = outer.bound;
  inner.point = outer.point;
  inner.laneDim = outer.laneDim;
  inner.lanes = outer.lanes;
  return inner;
}

void Evaluator::place(ArrayRef<unsigned> dims, ArrayRef<Index> indices) {
  for (auto [dim, index] : llvm::zip(dims, indices))
    point[dim] = index;
  bound |= toSet(dims);
}

void Evaluator::bind(ArrayRef<unsigned> dims, Index number, int64_t count) {
  place(dims, delinearize(number, kernel.getSizes(dims)));
  if (count > 1)
    std::tie(laneDim, lanes) = std::pair(dims.back(), count);
}

SmallVector<Index> Evaluator::locate(const Ref &ref, int64_t lane) {
  SmallVector<Index> at = point;
  if (lane != 0)
    at[laneDim] = at[laneDim] + lane;
  Values values = builder.toValues(at);
  return llvm::map_to_vector(ref.map.getResults(), [&](AffineExpr expr) {
    return builder.wrap(buildIndex(builder, expr, values));
  });
}

Lanes Evaluator::load(const Ref &ref) {
  int64_t count = contains(ref.getDims(), laneDim) ? lanes : 1;
  if (count == 1 || ref.isDenseAlong(laneDim, count))
    return loadLanes(builder, ref.buffer, locate(ref, 0), count);
  Values values;
  for (int64_t lane = 0; lane < count; ++lane)
    values.push_back(builder.load(ref.buffer, locate(ref, lane)));
  return Lanes::apart(values);
}

Lanes Evaluator::compute(Value value) {
  if (std::optional<Lanes> recalled = recall ? recall(value) : std::nullopt)
    return *recalled;
  if (kernel.loads.contains(value))
    return load(kernel.loads.lookup(value));
  if (kernel.indices.contains(value)) {
    unsigned dim = kernel.indices.lookup(value);
    return Lanes::ramp(builder, point[dim], 1, dim == laneDim ? lanes : 1);
  }
  Operation *op = value.getDefiningOp();
  SmallVector<Lanes> inputs = llvm::map_to_vector(
      getInputs(op), [&](Value input) { return get(input); });
  for (auto [result, built] :
       llvm::zip(op->getResults(), spread(builder, op, inputs, lanes)))
    define(result, built);
  return known.at(value);
}

Lanes Evaluator::get(Value value) {
  if (value.getParentBlock() != &kernel.body)
    return Lanes::uniform(value);
  for (Evaluator *scope = this; scope; scope = scope->outer)
    if (auto found = scope->known.find(value); found != scope->known.end())
      return found->second;
  Kernel::Traits traits = kernel.getTraits(value);
  if (outer && traits.isHarmless && (traits.dims & ~outer->bound) == 0)
    return outer->get(value);
  OpBuilder::InsertionGuard guard(builder);
  if (Block *current = builder.getInsertionBlock(); current != block)
    builder.setInsertionPoint(
        block->findAncestorOpInBlock(*current->getParentOp()));
  Lanes result = compute(value);
  return known[value] = result;
}

void Evaluator::storeAll(bool withinRow) {
  // An op may work in place, so nothing is stored until all is loaded.
  SmallVector<std::pair<Lanes, Ref>> ready;
  for (const auto &[value, ref] : kernel.stores)
    if (kernel.isWithinRow(ref) == withinRow)
      ready.emplace_back(get(value), ref);
  for (const auto &[value, ref] : ready) {
    if (lanes == 1 || ref.isDenseAlong(laneDim, lanes)) {
      storeLanes(builder, value, ref.buffer, locate(ref, 0), lanes);
      continue;
    }
    for (int64_t lane = 0; lane < lanes; ++lane) {
      Value one = value.get(builder, lane);
      builder.store(one, ref.buffer, locate(ref, lane));
    }
  }
}

Value Evaluator::complete(Value result, Value total) {
  Reduction reduction = kernel.reductions.lookup(result);
  Value start =
      reduction.start ? get(reduction.start).pack(builder, lanes) : nullptr;
  return reduction.combiner.finish(builder, total, start, result.getType());
}

int64_t heddle::planLanes(const Kernel &kernel, ArrayRef<Ref> refs,
                          ArrayRef<unsigned> dims, bool allowsTail,
                          Assumptions &assumptions, int64_t most) {
  if (dims.empty() ||
      !llvm::all_of(kernel.body.getArgumentTypes(), [](Type type) {
        return type.isSignlessIntOrIndexOrFloat();
      }))
    return 1;
  unsigned dim = dims.back();
  int64_t lanes = most;
  int denseRank = 0, otherRank = 0;
  for (const Ref &ref : refs) {
    if (!contains(ref.getDims(), dim))
      continue;
    int64_t own = getVectorLength(getElementTypeOrSelf(ref.buffer),
                                  assumptions.getTarget());
    while (own > 1 && !ref.isDenseAlong(dim, own))
      own /= 2;
    int &rank = own > 1 ? denseRank : otherRank;
    rank = std::max(rank, llvm::popcount(ref.getDims()));
    if (own > 1)
      lanes = std::min(lanes, own);
  }
  // Lanes would spread a large strided access even further over memory.
  if (denseRank == 0 || otherRank >= denseRank)
    return 1;
  Index size = kernel.sizes[dim];
  // A row that rules out the widest vector may still allow a narrower one.
  while (size.isStatic() && !size.isMultipleOf(lanes) &&
         (!allowsTail || size.constant < lanes || denseRank > 1))
    lanes /= 2;
  Assumptions own = assumptions.fork();
  if (dims.size() > 1 || !allowsTail)
    own.addMultiple(size, lanes);
  for (const Ref &ref : refs)
    if (ref.isDenseAlong(dim, lanes))
      own.addAligned(ref.buffer, lanes);
  if (own.isRefuted())
    return 1;
  assumptions.add(own);
  return lanes;
}
