#include "Widening.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace heddle;

/// The one op through which `accumulator` reaches operand `position` of its
/// block's terminator, if that adds or multiplies narrow floats.
static Operation *findCombiner(BlockArgument accumulator, unsigned position) {
  if (!isa<FloatType>(accumulator.getType()) ||
      accumulator.getType().getIntOrFloatBitWidth() >= 64 ||
      !accumulator.hasOneUse())
    return nullptr;
  Operation *op = *accumulator.user_begin();
  bool matches =
      isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, math::FmaOp>(op) &&
      op->hasOneUse() &&
      accumulator.getOwner()->getTerminator()->getOperand(position) ==
          op->getResult(0);
  return matches ? op : nullptr;
}

static Value convert(OpBuilder &builder, Value value, Type type) {
  if (value.getType() == type)
    return value;
  if (type.isF64())
    return arith::ExtFOp::create(builder, value.getLoc(), type, value);
  return arith::TruncFOp::create(builder, value.getLoc(), type, value);
}

static void widenCombiner(BlockArgument accumulator, Operation *combiner) {
  OpBuilder builder(combiner);
  accumulator.setType(builder.getF64Type());
  for (OpOperand &operand : combiner->getOpOperands())
    operand.set(convert(builder, operand.get(), accumulator.getType()));
  combiner->getResult(0).setType(accumulator.getType());
}

static void copyConverting(OpBuilder &builder, Location loc, Value from,
                           Value to) {
  auto type = cast<MemRefType>(to.getType());
  linalg::GenericOp::create(
      builder, loc, from, to,
      SmallVector<AffineMap>(2, builder.getMultiDimIdentityMap(type.getRank())),
      SmallVector<utils::IteratorType>(type.getRank(),
                                       utils::IteratorType::parallel),
      [&](OpBuilder &body, Location, ValueRange values) {
        linalg::YieldOp::create(
            body, loc, convert(body, values[0], type.getElementType()));
      });
}

static void widen(linalg::LinalgOp op) {
  if (op.getNumReductionLoops() == 0)
    return;
  for (auto [position, output] : llvm::enumerate(op.getDpsInitsMutable())) {
    BlockArgument accumulator = op.getMatchingBlockArgument(&output);
    Operation *combiner = findCombiner(accumulator, position);
    // Otherwise the copies would touch elements that the op does not.
    if (!combiner ||
        !op.getMatchingIndexingMap(&output).isProjectedPermutation())
      continue;
    OpBuilder builder(op);
    Value narrow = output.get();
    Value wide = memref::AllocOp::create(
        builder, op.getLoc(),
        memref::getMixedSizes(builder, op.getLoc(), narrow),
        builder.getF64Type());
    copyConverting(builder, op.getLoc(), narrow, wide);
    output.set(wide);
    widenCombiner(accumulator, combiner);
    builder.setInsertionPointAfter(op);
    copyConverting(builder, op.getLoc(), wide, narrow);
    memref::DeallocOp::create(builder, op.getLoc(), wide);
  }
}

/// Makes `start` wide, and rounds `result` back for its users.
static void widenEnds(OpOperand &start, Value result) {
  OpBuilder builder(start.getOwner());
  Type narrow = result.getType();
  start.set(convert(builder, start.get(), builder.getF64Type()));
  builder.setInsertionPointAfter(start.getOwner());
  result.setType(builder.getF64Type());
  Value rounded = convert(builder, result, narrow);
  result.replaceAllUsesExcept(rounded, rounded.getDefiningOp());
}

static void widen(scf::ParallelOp loop) {
  auto reduce = cast<scf::ReduceOp>(loop.getBody()->getTerminator());
  for (auto [position, region] : llvm::enumerate(reduce.getReductions())) {
    Operation *combiner = findCombiner(region.getArgument(0), 0);
    if (!combiner || findCombiner(region.getArgument(1), 0) != combiner)
      continue;
    OpBuilder builder(loop);
    Type wide = builder.getF64Type();
    region.getArgument(1).setType(wide);
    widenCombiner(region.getArgument(0), combiner);

    builder.setInsertionPoint(reduce);
    reduce->setOperand(position,
                       convert(builder, reduce->getOperand(position), wide));
    widenEnds(loop.getInitValsMutable()[position], loop.getResult(position));
  }
}

static void widenCarried(LoopLikeOpInterface loop) {
  for (auto [position, accumulator, start] :
       llvm::enumerate(loop.getRegionIterArgs(), loop.getInitsMutable()))
    if (Operation *combiner = findCombiner(accumulator, position)) {
      widenCombiner(accumulator, combiner);
      widenEnds(start, loop->getResult(position));
    }
}

void heddle::widenReductions(ModuleOp program) {
  SmallVector<Operation *> ops;
  program.walk([&](Operation *op) {
    if (isa<linalg::LinalgOp, scf::ParallelOp, scf::ForOp, affine::AffineForOp>(
            op))
      ops.push_back(op);
  });
  for (Operation *op : ops) {
    if (auto loop = dyn_cast<scf::ParallelOp>(op))
      widen(loop);
    else if (auto named = dyn_cast<linalg::LinalgOp>(op))
      widen(named);
    else
      widenCarried(cast<LoopLikeOpInterface>(op));
  }
}
