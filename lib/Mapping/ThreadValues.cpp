#include "ThreadValues.h"
#include "Analysis/Evaluation.h"
#include "Analysis/Induction.h"
#include "IR/Contract.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace heddle;

AffineExpr ThreadValues::getUnknown(const void *owner,
                                    ArrayRef<AffineExpr> operands) {
  SmallVector<const void *, 4> key = {owner};
  for (AffineExpr operand : operands)
    key.push_back(operand.getAsOpaquePointer());
  return getAffineSymbolExpr(
      unknowns.try_emplace(std::move(key), unknowns.size()).first->second,
      launch.getContext());
}

std::optional<int64_t> ThreadValues::getId(Value value, int64_t thread) {
  Dim3 id = {thread % block[0], thread / block[0] % block[1],
             thread / block[0] / block[1]};
  gpu::KernelDim3 own = launch.getThreadIds();
  for (auto [axis, argument] : llvm::enumerate(std::array{own.x, own.y, own.z}))
    if (value == argument)
      return id[axis];
  if (auto op = value.getDefiningOp<gpu::ThreadIdOp>())
    return id[llvm::to_underlying(op.getDimension())];
  if (value.getDefiningOp<gpu::LaneIdOp>())
    return thread % warpSize;
  if (value.getDefiningOp<gpu::SubgroupIdOp>())
    return thread / warpSize;
  return std::nullopt;
}

/// What an op with regions, or a loop's argument other than its index, gives is
/// its author's business, and counts as the same for all.
bool ThreadValues::dependsOnThread(Value value) {
  if (auto found = varying.find(value); found != varying.end())
    return found->second;
  Operation *op = value.getDefiningOp();
  bool result = getId(value, 0).has_value();
  if (scf::ForOp loop = findCountedLoop(value))
    result = dependsOnThread(loop.getLowerBound()) ||
             dependsOnThread(loop.getStep());
  else if (op && op->getNumRegions() == 0 && !getContract(op).is(Team::Warp) &&
           launch->isAncestor(op))
    result |= llvm::any_of(op->getOperands(), [&](Value operand) {
      return dependsOnThread(operand);
    });
  return varying[value] = result;
}

AffineExpr ThreadValues::get(Value value, int64_t thread) {
  std::pair key(value, dependsOnThread(value) ? thread : 0);
  if (AffineExpr known = values.lookup(key))
    return known;
  AffineExpr computed = compute(value, key.second);
  return values[key] = computed;
}

/// Splits `sum` into its constant and the rest.
static std::pair<AffineExpr, int64_t> splitConstant(AffineExpr sum) {
  if (auto constant = dyn_cast<AffineConstantExpr>(sum))
    return {sum * 0, constant.getValue()};
  if (sum.getKind() != AffineExprKind::Add)
    return {sum, 0};
  auto [left, first] = splitConstant(cast<AffineBinaryOpExpr>(sum).getLHS());
  auto [right, second] = splitConstant(cast<AffineBinaryOpExpr>(sum).getRHS());
  return {left + right, first + second};
}

/// Rounds `sum` down as far as its quotient by `divisor` stays the same; with a
/// divisor of 0, its sign. So `32 * n + 5` becomes `32 * n`.
static AffineExpr roundDown(AffineExpr sum, int64_t divisor) {
  auto [rest, constant] = splitConstant(sum);
  int64_t unit = std::gcd(rest.getLargestKnownDivisor(), divisor);
  return unit == 0 ? sum : rest + (constant - llvm::mod(constant, unit));
}

/// Divides so that threads with one quotient get one expression.
static AffineExpr divide(AffineExpr sum, AffineExpr divisor) {
  auto constant = dyn_cast<AffineConstantExpr>(divisor);
  return roundDown(sum, constant ? constant.getValue()
                                 : divisor.getLargestKnownDivisor())
      .floorDiv(divisor);
}

static AffineExpr substitute(AffineExpr expr, ArrayRef<AffineExpr> operands,
                             unsigned dims) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return expr.replaceDimsAndSymbols(operands.take_front(dims),
                                      operands.drop_front(dims));
  AffineExpr left = substitute(binary.getLHS(), operands, dims),
             right = substitute(binary.getRHS(), operands, dims);
  return expr.getKind() == AffineExprKind::FloorDiv
             ? divide(left, right)
             : getAffineBinaryOpExpr(expr.getKind(), left, right);
}

AffineExpr ThreadValues::getTrips(scf::ForOp loop, int64_t thread) {
  AffineExpr step = get(loop.getStep(), thread);
  AffineExpr trips = -divide(get(loop.getLowerBound(), thread) -
                                 get(loop.getUpperBound(), thread),
                             step);
  auto constant = dyn_cast<AffineConstantExpr>(trips);
  return constant && constant.getValue() < 0 ? trips * 0 : trips;
}

AffineExpr ThreadValues::compute(Value value, int64_t thread) {
  if (std::optional<int64_t> id = getId(value, thread))
    return getAffineConstantExpr(*id, value.getContext());
  if (scf::ForOp loop = findCountedLoop(value))
    return getUnknown(loop, {}) * get(loop.getStep(), thread) +
           get(loop.getLowerBound(), thread);
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumRegions() != 0 || getContract(op).is(Team::Warp))
    return getUnknown(value.getAsOpaquePointer(), {});
  return computeResult(cast<OpResult>(value), thread);
}

AffineExpr ThreadValues::computeResult(OpResult result, int64_t thread) {
  Operation *op = result.getOwner();
  SmallVector<AffineExpr> operands;
  SmallVector<int64_t> constants;
  for (Value operand : op->getOperands())
    if (auto constant = dyn_cast<AffineConstantExpr>(
            operands.emplace_back(get(operand, thread))))
      constants.push_back(constant.getValue());
  if (constants.size() == operands.size())
    if (std::optional<int64_t> folded = evaluate(result, constants))
      return getAffineConstantExpr(*folded, op->getContext());
  if (auto apply = dyn_cast<affine::AffineApplyOp>(op))
    return substitute(apply.getMap().getResult(0), operands,
                      apply.getMap().getNumDims());
  if (isa<arith::AddIOp>(op) && result.getType().isIndex())
    return operands[0] + operands[1];
  if (isa<arith::MulIOp>(op) && result.getType().isIndex())
    return operands[0] * operands[1];
  if (isa<arith::AndIOp>(op) && llvm::is_contained(constants, 0))
    return operands[0] * 0;
  if (auto known = isa<arith::SelectOp>(op)
                       ? dyn_cast<AffineConstantExpr>(operands[0])
                       : nullptr)
    return operands[known.getValue() != 0 ? 1 : 2];
  // Mapping compares only numbers of iterations, which are far from wrapping.
  if (auto compare = dyn_cast<arith::CmpIOp>(op);
      compare &&
      llvm::is_contained({arith::CmpIPredicate::ult, arith::CmpIPredicate::slt},
                         compare.getPredicate()))
    return getUnknown(op, roundDown(operands[0] - operands[1], 0));
  return getUnknown(result.getAsOpaquePointer(), operands);
}
