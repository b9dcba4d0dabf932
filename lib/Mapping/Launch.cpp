#include "Launch.h"

#include "Ids.h"
#include "Planning.h"
#include "heddle/Analysis/Effects.h"
#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace heddle;

static Value buildGridSize(OpBuilder &builder, const KernelPlan &plan,
                           unsigned axis) {
  Location loc = plan.getLoc();
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(builder, loc, value);
  };
  if (plan.gridDemands[axis].empty())
    return constant(plan.shape.grid[axis]);
  Value size = constant(plan.gridFloor[axis]);
  for (const GridDemand &demand : plan.gridDemands[axis]) {
    OpFoldResult blocks = buildAffine(
        builder, loc, builder.getAffineSymbolExpr(0).ceilDiv(demand.perBlock),
        buildTrips(builder, *demand.loop, demand.dims));
    size = arith::MaxSIOp::create(
        builder, loc, getValueOrCreateConstantIndexOp(builder, loc, blocks),
        size);
  }
  return arith::MinSIOp::create(builder, loc, size,
                                constant(plan.options.target->maxGrid[axis]));
}

static void skipIfEmpty(RewriterBase &rewriter, gpu::LaunchOp launch,
                        const MappedLoop &loop) {
  Location loc = launch.getLoc();
  Value any;
  if (llvm::is_contained(loop.trips, 0))
    any = arith::ConstantIntOp::create(rewriter, loc, 0, 1);
  else
    for (auto [trips, lb, ub] :
         llvm::zip(loop.trips, loop.op.getMixedLowerBound(),
                   loop.op.getMixedUpperBound())) {
      if (ShapedType::isStatic(trips))
        continue;
      SmallVector<OpFoldResult> ends = {lb, ub};
      // A constant bound may lie inside the launch.
      (void)foldDynamicIndexList(ends);
      SmallVector<Value> values =
          getValueOrCreateConstantIndexOp(rewriter, loc, ends);
      any = conjoin(rewriter, loc, any,
                    arith::CmpIOp::create(rewriter, loc,
                                          arith::CmpIPredicate::slt, values[0],
                                          values[1]));
    }
  auto guard = scf::IfOp::create(rewriter, loc, any, /*withElseRegion=*/false);
  rewriter.moveOpBefore(launch, guard.thenYield());
}

/// Replaces what the kernel reads of one level's ids by 0, and of its sizes by
/// the sizes that the launch has now.
template <typename IdOp, typename SizeOp>
static void freeze(RewriterBase &rewriter, gpu::LaunchOp launch,
                   gpu::KernelDim3 ids, gpu::KernelDim3 sizes,
                   gpu::KernelDim3 operands) {
  std::array<Value, 3> old = {operands.x, operands.y, operands.z};
  std::array<SmallVector<Value>, 3> idReads = {{{ids.x}, {ids.y}, {ids.z}}};
  std::array<SmallVector<Value>, 3> sizeReads = {
      {{sizes.x}, {sizes.y}, {sizes.z}}};
  launch.walk([&](IdOp op) {
    idReads[llvm::to_underlying(op.getDimension())].push_back(op);
  });
  launch.walk([&](SizeOp op) {
    sizeReads[llvm::to_underlying(op.getDimension())].push_back(op);
  });
  rewriter.setInsertionPoint(launch);
  for (unsigned axis = 0; axis < 3; ++axis) {
    for (Value size : sizeReads[axis])
      rewriter.replaceAllUsesWith(size, old[axis]);
    for (Value id : idReads[axis])
      if (!id.use_empty() && isOneInteger(old[axis]))
        rewriter.replaceAllUsesWith(
            id, arith::ConstantIndexOp::create(rewriter, id.getLoc(), 0));
  }
}

static void freezeLanes(RewriterBase &rewriter, gpu::LaunchOp launch) {
  rewriter.setInsertionPoint(launch);
  launch.walk([&](Operation *op) {
    if (std::optional<int64_t> value = getSerialLaneValue(op))
      rewriter.replaceAllOpUsesWith(
          op, arith::ConstantOp::create(
                  rewriter, op->getLoc(),
                  rewriter.getIntegerAttr(op->getResult(0).getType(), *value)));
  });
}

static void freezeIds(RewriterBase &rewriter, gpu::LaunchOp launch,
                      const KernelPlan &plan) {
  if (!plan.setsGrid && !plan.setsBlock)
    return;
  launch.walk([&](gpu::GlobalIdOp op) {
    // The plan would not move new ops out of a loop.
    rewriter.setInsertionPointToStart(&launch.getBody().front());
    Location loc = op.getLoc();
    SmallVector<OpFoldResult> parts = {
        gpu::BlockIdOp::create(rewriter, loc, op.getDimension()).getResult(),
        gpu::BlockDimOp::create(rewriter, loc, op.getDimension()).getResult(),
        gpu::ThreadIdOp::create(rewriter, loc, op.getDimension()).getResult()};
    AffineExpr block, size, thread;
    bindSymbols(op.getContext(), block, size, thread);
    rewriter.replaceAllUsesWith(
        op,
        cast<Value>(buildAffine(rewriter, loc, block * size + thread, parts)));
  });
  if (plan.setsBlock) {
    freezeLanes(rewriter, launch);
    freeze<gpu::ThreadIdOp, gpu::BlockDimOp>(
        rewriter, launch, launch.getThreadIds(), launch.getBlockSize(),
        launch.getBlockSizeOperandValues());
  }
  if (plan.setsGrid)
    freeze<gpu::BlockIdOp, gpu::GridDimOp>(
        rewriter, launch, launch.getBlockIds(), launch.getGridSize(),
        launch.getGridSizeOperandValues());
}

static gpu::LaunchOp wrapInLaunch(RewriterBase &rewriter, scf::ForallOp loop) {
  Location loc = loop.getLoc();
  rewriter.setInsertionPoint(loop);
  Value one = arith::ConstantIndexOp::create(rewriter, loc, 1);
  auto launch =
      gpu::LaunchOp::create(rewriter, loc, one, one, one, one, one, one);
  rewriter.setInsertionPointToEnd(&launch.getBody().front());
  rewriter.moveOpBefore(loop, gpu::TerminatorOp::create(rewriter, loc));
  return launch;
}

gpu::LaunchOp heddle::prepareLaunch(RewriterBase &rewriter,
                                    const KernelPlan &plan) {
  OpBuilder::InsertionGuard guard(rewriter);
  gpu::LaunchOp launch =
      plan.wrapped ? wrapInLaunch(rewriter, plan.wrapped) : plan.launch;
  freezeIds(rewriter, launch, plan);
  rewriter.setInsertionPoint(launch);
  unsigned first = launch.getAsyncDependencies().size();
  rewriter.modifyOpInPlace(launch, [&] {
    for (unsigned axis = 0; plan.setsGrid && axis < 3; ++axis)
      launch->setOperand(first + axis, buildGridSize(rewriter, plan, axis));
    for (unsigned axis = 0; plan.setsBlock && axis < 3; ++axis)
      launch->setOperand(first + 3 + axis, arith::ConstantIndexOp::create(
                                               rewriter, launch.getLoc(),
                                               plan.shape.block[axis]));
  });
  for (const MappedLoop *loop : plan.loops.getRoots())
    if (auto blocks = loop->op->getAttrOfType<IntegerAttr>(kMinBlocksAttrName);
        blocks && plan.options.target->vendor == Vendor::Nvidia)
      rewriter.modifyOpInPlace(launch, [&] {
        launch->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(), blocks);
      });
  if (plan.gate)
    skipIfEmpty(rewriter, launch, *plan.gate);
  return launch;
}
