#include "Distribute.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace heddle;

namespace {
struct Distributor {
  RewriterBase &rewriter;
  Ids &ids;
  const Scope &scope;
  Value active;
  bool mayBeIdle = active != nullptr;
  const MappedLoop &loop = *scope.loop;
  Location loc = loop.op.getLoc();
  AffineExpr s0 = rewriter.getAffineSymbolExpr(0);
  AffineExpr s1 = rewriter.getAffineSymbolExpr(1);
  AffineExpr s2 = rewriter.getAffineSymbolExpr(2);

  Value toValue(OpFoldResult value) {
    return getValueOrCreateConstantIndexOp(rewriter, loc, value);
  }
  void require(Value condition) {
    active = conjoin(rewriter, loc, active, condition);
  }
  void requireBelow(OpFoldResult number, OpFoldResult limit) {
    Value lhs = toValue(number), rhs = toValue(limit);
    Value below = arith::CmpIOp::create(rewriter, loc,
                                        arith::CmpIPredicate::ult, lhs, rhs);
    if (!mayBeIdle || getConstantIntValue(limit))
      return require(below);
    // An idle thread's limit may be poison, which a select does not pass on.
    active = arith::SelectOp::create(
        rewriter, loc, active, below,
        arith::ConstantIntOp::create(rewriter, loc, 0, 1));
  }
  Value enterLoop(OpFoldResult lb, OpFoldResult ub, OpFoldResult step);
  OpFoldResult applyMask(OpFoldResult id, uint64_t mask);
  OpFoldResult stride(const Deal &deal, OpFoldResult worker,
                      OpFoldResult trips);
  void replaceInductionVars(const Deal &deal, OpFoldResult number);
  Value run();
};
} // namespace

Value Distributor::enterLoop(OpFoldResult lb, OpFoldResult ub,
                             OpFoldResult step) {
  SmallVector<Value> bounds =
      getValueOrCreateConstantIndexOp(rewriter, loc, {lb, ub, step});
  auto pass =
      scf::ForOp::create(rewriter, loc, bounds[0], bounds[1], bounds[2]);
  rewriter.setInsertionPoint(pass.getBody()->getTerminator());
  return pass.getInductionVar();
}

/// Idles the workers whose bit is clear, and numbers the others.
OpFoldResult Distributor::applyMask(OpFoldResult id, uint64_t mask) {
  Type word = rewriter.getI64Type();
  auto constant = [&](uint64_t value) -> Value {
    return arith::ConstantIntOp::create(rewriter, loc, word,
                                        static_cast<int64_t>(value));
  };
  // Workers past the mask are idle already, but their shift must be defined.
  Value position = toValue(buildAffine(rewriter, loc, s0 % 64, id));
  position = arith::IndexCastUIOp::create(rewriter, loc, word, position);
  Value one = constant(1), bits = constant(mask);
  Value bit = arith::ShLIOp::create(rewriter, loc, one, position);
  Value own = arith::AndIOp::create(rewriter, loc, bits, bit);
  require(
      arith::CmpIOp::create(rewriter, loc, arith::CmpIPredicate::eq, own, bit));
  Value below = arith::SubIOp::create(rewriter, loc, bit, one);
  below = arith::AndIOp::create(rewriter, loc, bits, below);
  Value count = math::CtPopOp::create(rewriter, loc, below);
  return arith::IndexCastUIOp::create(rewriter, loc, rewriter.getIndexType(),
                                      count)
      .getResult();
}

/// Loops over the iterations of `worker`, and returns the current one.
OpFoldResult Distributor::stride(const Deal &deal, OpFoldResult worker,
                                 OpFoldResult trips) {
  OpFoldResult count = ids.get(loc, deal.workers.extent);
  bool divides = deal.dividesEvenly();
  if (!divides && !scope.lockstep)
    return enterLoop(worker, trips, count);
  // All workers make the same passes, which also lets LLVM unroll them.
  Value first = enterLoop(rewriter.getIndexAttr(0), trips, count);
  OpFoldResult number = buildAffine(rewriter, loc, s0 + s1, {first, worker});
  if (!divides)
    requireBelow(number, trips);
  return number;
}

void Distributor::replaceInductionVars(const Deal &deal, OpFoldResult number) {
  for (unsigned dim : deal.dims) {
    OpFoldResult index = number;
    if (dim != deal.dims.back() && ShapedType::isStatic(loop.trips[dim])) {
      int64_t trips = std::max<int64_t>(loop.trips[dim], 1);
      index = buildAffine(rewriter, loc, s0 % trips, number);
      number = buildAffine(rewriter, loc, s0.floorDiv(trips), number);
    } else if (dim != deal.dims.back()) {
      // Idle threads may get here when there are no iterations at all.
      Value trips = toValue(buildTrips(rewriter, loop, dim));
      trips = arith::MaxSIOp::create(rewriter, loc, trips,
                                     toValue(rewriter.getIndexAttr(1)));
      Value whole = toValue(number);
      index = arith::RemUIOp::create(rewriter, loc, whole, trips).getResult();
      number = arith::DivUIOp::create(rewriter, loc, whole, trips).getResult();
    }
    Value iv = loop.op.getInductionVar(dim);
    if (!iv.use_empty())
      rewriter.replaceAllUsesWith(
          iv, toValue(buildAffine(rewriter, loc, s0 + s1 * s2,
                                  {loop.op.getMixedLowerBound()[dim], index,
                                   loop.op.getMixedStep()[dim]})));
  }
}

Value Distributor::run() {
  const Assignment &assignment = scope.assignment;
  require(ids.test(loc, assignment.active));
  SmallVector<OpFoldResult> numbers, trips;
  for (const Deal &deal : assignment.deals) {
    numbers.push_back(ids.get(loc, deal.workers.id));
    if (assignment.mask)
      numbers.back() = applyMask(numbers.back(), *assignment.mask);
    trips.push_back(buildTrips(rewriter, loop, deal.dims));
    if (deal.fit == Fit::Guarded)
      requireBelow(numbers.back(), trips.back());
  }
  if (active && !scope.lockstep) {
    auto guard = scf::IfOp::create(rewriter, loc, std::exchange(active, {}),
                                   /*withElseRegion=*/false);
    rewriter.setInsertionPoint(guard.thenYield());
  }
  for (size_t index : llvm::reverse(llvm::seq(numbers.size()))) {
    const Deal &deal = assignment.deals[index];
    if (deal.fit == Fit::Strided)
      numbers[index] = stride(deal, numbers[index], trips[index]);
    replaceInductionVars(deal, numbers[index]);
  }
  return active;
}

Value heddle::distribute(RewriterBase &rewriter, Ids &ids, const Scope &scope,
                         Value active) {
  return Distributor{rewriter, ids, scope, active}.run();
}
