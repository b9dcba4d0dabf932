// Bounds on arith ops that MLIR has none for, so that sizes and trip counts
// made with them count as bounded.

#include "Preparation.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Interfaces/ValueBoundsOpInterface.h"

using namespace mlir;
using namespace heddle;

namespace {
template <typename Op>
struct Bounds : ValueBoundsOpInterface::ExternalModel<Bounds<Op>, Op> {
  void populateBoundsForIndexValue(Operation *op, Value value,
                                   ValueBoundsConstraintSet &bounds) const {
    if (isa<arith::MinSIOp>(op)) {
      for (Value operand : op->getOperands())
        bounds.bound(value) <= bounds.getExpr(operand);
      return;
    }
    bool divides = isa<arith::RemUIOp, arith::RemSIOp>(op);
    for (Value operand : op->getOperands().drop_front(divides)) {
      std::optional<int64_t> limit = getConstantIntValue(operand);
      if (!limit || *limit < divides)
        continue;
      bounds.bound(value) <= *limit - divides;
      if (!isa<arith::RemSIOp>(op))
        bounds.bound(value) >= 0;
    }
  }
};
} // namespace

template <typename... Ops>
static void attach(MLIRContext *context, arith::ArithDialect *) {
  (Ops::template attachInterface<Bounds<Ops>>(*context), ...);
}

void heddle::registerBounds(DialectRegistry &registry) {
  registry.addExtension(attach<arith::MinSIOp, arith::MinUIOp, arith::RemUIOp,
                               arith::RemSIOp, arith::AndIOp>);
}
