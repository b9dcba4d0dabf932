#include "heddle/Execution/Reference.h"

#include "Mapping/Simplify.h"
#include "Transform/Preparation.h"
#include "Widening.h"
#include "heddle/Analysis/Effects.h"
#include "heddle/Analysis/LoopTree.h"
#include "heddle/IR/Heddle.h"
#include "heddle/Transform/Program.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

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

static constexpr std::array<int64_t, 5> kPrimes = {
    2147483647, 1000000007, 1073741827, 1610612741, 998244353};

/// Turns pass `k` of `n` into pass `(k * stride + start) % n`. A prime stride,
/// or one of -1, gives each once.
static void reorderLoop(LoopLikeOpInterface loop, int64_t stride,
                        int64_t start) {
  auto builder = ImplicitLocOpBuilder::atBlockBegin(
      loop.getLoc(), &loop.getLoopRegions().front()->front());
  auto toValues = [&](const std::optional<SmallVector<OpFoldResult>> &bounds) {
    return getValueOrCreateConstantIndexOp(
        builder, loop.getLoc(), bounds.value_or(SmallVector<OpFoldResult>()));
  };
  SmallVector<Value> lbs = toValues(loop.getLoopLowerBounds()),
                     ubs = toValues(loop.getLoopUpperBounds()),
                     steps = toValues(loop.getLoopSteps());
  AffineExpr iv, lb, ub, step;
  bindSymbols(builder.getContext(), iv, lb, ub, step);
  AffineExpr moved = lb + ((iv - lb).floorDiv(step) * stride + start) %
                              (ub - lb).ceilDiv(step) * step;
  for (auto [index, first, end, by] :
       llvm::zip(builder.getBlock()->getArguments(), lbs, ubs, steps)) {
    auto uses = llvm::to_vector(llvm::make_pointer_range(index.getUses()));
    Value other = affine::expandAffineExpr(builder, loop.getLoc(), moved, {},
                                           {index, first, end, by});
    for (OpOperand *use : uses)
      use->set(other);
  }
}

/// Gives each linalg op a buffer of its own to write to, so that nothing rests
/// on the analysis of what may be updated in place. In a loop that would cost
/// too much.
static void writeToCopies(linalg::LinalgOp op) {
  if (op->getParentOfType<LoopLikeOpInterface>() ||
      op->getParentOfType<gpu::LaunchOp>())
    return;
  for (OpOperand &init : op.getDpsInitsMutable())
    if (isa<RankedTensorType>(init.get().getType()) &&
        !(init.get().getDefiningOp<tensor::EmptyOp>() &&
          init.get().hasOneUse()))
      copyFirst(init);
}

/// Bufferization copies whole tensors, whether or not all of them was written.
static void excuseCopy(memref::CopyOp copy) {
  copy->setLoc(NameLoc::get(StringAttr::get(copy.getContext(), kCopyLocName),
                            copy.getLoc()));
}

LogicalResult heddle::makeReference(ModuleOp program,
                                    ReferenceOptions options) {
  program.getContext()->loadDialect<arith::ArithDialect, scf::SCFDialect>();
  if (Operation *op = findOpWithoutOrder(program))
    return emitError(op->getLoc())
           << "'" << op->getName()
           << "' has no meaning in a loop that runs in order";
  if (hasTensors(program)) {
    DenseSet<Operation *> authors;
    program.walk([&](memref::CopyOp copy) { authors.insert(copy); });
    decomposeAggregates(program);
    program.walk(writeToCopies);
    if (failed(bufferizePlainly(program)))
      return failure();
    program.walk([&](memref::CopyOp copy) {
      if (!authors.contains(copy))
        excuseCopy(copy);
    });
  }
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
  if (options.reverse || options.shuffle != 0)
    program.walk([&](LoopLikeOpInterface loop) {
      if (isa<scf::ForallOp, scf::ParallelOp>(loop))
        reorderLoop(
            loop,
            options.reverse ? -1 : kPrimes[options.shuffle % kPrimes.size()],
            options.reverse ? -1
                            : static_cast<int64_t>(
                                  options.shuffle * 0x9e3779b97f4a7c15 >> 40));
    });
  return success();
}
