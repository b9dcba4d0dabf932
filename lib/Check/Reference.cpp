#include "heddle/Execution/Reference.h"

#include "Widening.h"
#include "heddle/Analysis/Effects.h"
#include "heddle/Analysis/LoopTree.h"
#include "heddle/IR/Heddle.h"
#include "heddle/Transform/Program.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;
using namespace heddle;

/// Whether `op` will be run by a group of threads, but runs on one here.
static bool isSerialCode(Operation *op) {
  auto launch = op->getParentOfType<gpu::LaunchOp>();
  return op->getParentOfType<scf::ForallOp>() ||
         (launch && hasOneThread(launch) && holdsMappedLoop(launch));
}

Operation *heddle::findOpWithoutOrder(ModuleOp program) {
  EffectAnalysis analysis;
  Operation *found = nullptr;
  program.walk([&](Operation *op) {
    if (op->getNumRegions() != 0 && !isa<gpu::AllReduceOp>(op))
      return;
    if (analysis.get(op).varies && isSerialCode(op) && !getSerialLaneValue(op))
      found = op;
  });
  return found;
}

/// Keeps `op` to the first thread of the block, or of the grid.
static void runOnce(Operation *op, bool forGrid) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  gpu::BarrierOp::create(builder);
  Value zero = arith::ConstantIndexOp::create(builder, 0), any = zero;
  for (auto axis : {gpu::Dimension::x, gpu::Dimension::y, gpu::Dimension::z}) {
    any = arith::OrIOp::create(builder, any,
                               gpu::ThreadIdOp::create(builder, axis));
    if (forGrid)
      any = arith::OrIOp::create(builder, any,
                                 gpu::BlockIdOp::create(builder, axis));
  }
  auto guard = scf::IfOp::create(
      builder,
      arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, any, zero),
      /*withElseRegion=*/false);
  gpu::BarrierOp::create(builder);
  op->moveBefore(guard.thenYield());
}

/// In a launch, a mapped loop runs once for all the workers of its level.
static void serializeLaunch(gpu::LaunchOp launch) {
  SmallVector<Operation *> loops;
  launch.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!isMappedLoop(op) && !op->hasAttr(kOnceAttrName))
      return WalkResult::advance();
    loops.push_back(op);
    return WalkResult::skip();
  });
  for (Operation *op : loops) {
    auto loop = dyn_cast<scf::ForallOp>(op);
    runOnce(
        op,
        loop &&
            llvm::any_of(
                loop.getMappingAttr(),
                llvm::IsaPred<gpu::GPUBlockMappingAttr, GlobalMappingAttr>));
  }
}

static void reverseLoop(LoopLikeOpInterface loop) {
  auto builder = ImplicitLocOpBuilder::atBlockBegin(
      loop.getLoc(), &loop.getLoopRegions().front()->front());
  auto toValues = [&](const std::optional<SmallVector<OpFoldResult>> &bounds) {
    return getValueOrCreateConstantIndexOp(
        builder, loop.getLoc(), bounds.value_or(SmallVector<OpFoldResult>()));
  };
  SmallVector<Value> lbs = toValues(loop.getLoopLowerBounds()),
                     ubs = toValues(loop.getLoopUpperBounds()),
                     steps = toValues(loop.getLoopSteps());
  for (auto [iv, lb, ub, step] :
       llvm::zip(builder.getBlock()->getArguments(), lbs, ubs, steps)) {
    // As many steps from the start as there are left to the end.
    auto rest = arith::SubIOp::create(builder, ub, iv);
    Value count = arith::SubIOp::create(
        builder, arith::CeilDivSIOp::create(builder, rest, step),
        arith::ConstantIndexOp::create(builder, 1));
    iv.replaceAllUsesExcept(
        arith::AddIOp::create(builder, lb,
                              arith::MulIOp::create(builder, count, step)),
        rest);
  }
}

LogicalResult heddle::makeReference(ModuleOp program,
                                    ReferenceOptions options) {
  program.getContext()->loadDialect<arith::ArithDialect, scf::SCFDialect>();
  if (Operation *op = findOpWithoutOrder(program))
    return emitError(op->getLoc())
           << "'" << op->getName()
           << "' has no meaning in a loop that runs in order";
  if (failed(bufferize(program)))
    return failure();
  program.walk([](Operation *op) {
    auto branch = op->getParentOfType<scf::IfOp>();
    while (branch && !branch->hasAttr(kOnceAttrName))
      branch = branch->getParentOfType<scf::IfOp>();
    if (isBarrier(op) && (branch || isSerialCode(op)))
      return op->erase();
    if (!isa<gpu::ThreadIdOp, gpu::BlockIdOp, gpu::GlobalIdOp, gpu::BlockDimOp,
             gpu::GridDimOp>(op) ||
        op->getParentOfType<gpu::LaunchOp>() || !isSerialCode(op))
      return;
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    op->replaceAllUsesWith(arith::ConstantIndexOp::create(
        builder, isa<gpu::BlockDimOp, gpu::GridDimOp>(op) ? 1 : 0));
    op->erase();
  });
  program.walk(serializeLaunch);
  if (options.widen)
    widenReductions(program);
  if (options.reverse)
    program.walk([](LoopLikeOpInterface loop) {
      if (isa<scf::ForallOp, scf::ParallelOp>(loop))
        reverseLoop(loop);
    });
  return success();
}
