#include "heddle/Analysis/ConstantBounds.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/ValueBoundsOpInterface.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using Bounds = ValueBoundsConstraintSet;

/// MLIR gives a loop whose bounds cross a negative number of iterations.
static bool mayComeFromEmptyLoop(Value value, std::optional<int64_t> dim,
                                 Bounds &) {
  auto loop = value.getDefiningOp<scf::ForOp>();
  if (!loop || dim)
    return false;
  std::optional<APInt> trips = loop.getStaticTripCount();
  return !trips || trips->isZero();
}

static bool followsFromRegions(ArrayRef<OpFoldResult> operands) {
  llvm::SetVector<Value> seen;
  for (OpFoldResult operand : operands)
    if (auto value = dyn_cast<Value>(operand))
      seen.insert(value);
  for (size_t next = 0; next < seen.size(); ++next) {
    Operation *op = seen[next].getDefiningOp();
    if (op && op->getNumRegions() != 0)
      return true;
    op = op ? op : Value(seen[next]).getParentBlock()->getParentOp();
    seen.insert_range(op->getOperands());
  }
  return false;
}

std::optional<int64_t>
heddle::findConstantBound(presburger::BoundType side, AffineMap map,
                          ArrayRef<OpFoldResult> operands) {
  // Without a condition the search ends at its first bound, which is quicker.
  Bounds::StopConditionFn stop;
  if (followsFromRegions(operands))
    stop = mayComeFromEmptyLoop;
  std::optional<int64_t> bound = Bounds::computeConstantBound(
      side,
      Bounds::Variable(
          map, SmallVector<Bounds::Variable>(operands.begin(), operands.end())),
      stop, /*closedUB=*/true);
  // A bound past 64 bits comes back wrapped.
  if (side == presburger::BoundType::UB && bound < 0)
    return std::nullopt;
  return bound;
}
