#include "HostWork.h"
#include "Partition.h"
#include "SerialLoops.h"
#include "heddle/Analysis/LoopTree.h"
#include "heddle/Schedule/Schedule.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;
using namespace heddle;
using linalg::LinalgOp;

bool heddle::isUnmappedLoop(Operation *op) {
  return isa<scf::ForallOp>(op) && !isMappedLoop(op);
}

bool heddle::isKernel(Operation *op) {
  return isa<gpu::LaunchOp, gpu::LaunchFuncOp, gpu::GPUModuleOp>(op) ||
         isMappedLoop(op);
}

bool heddle::holdsKernel(Operation *root) {
  return root
      ->walk([](Operation *op) {
        return isKernel(op) ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

bool heddle::isStridedCopy(Operation *op) {
  return isa<memref::CopyOp>(op) &&
         llvm::all_of(op->getOperandTypes(), llvm::IsaPred<MemRefType>) &&
         llvm::any_of(op->getOperandTypes(), [](Type type) {
           return !cast<MemRefType>(type).getLayout().isIdentity();
         });
}

bool heddle::isParallelWork(Operation *op) {
  return isa<LinalgOp, scf::ParallelOp>(op) || isUnmappedLoop(op) ||
         isStridedCopy(op);
}

SmallVector<Block *> heddle::findHostBlocks(Operation *root) {
  SmallVector<Block *> blocks;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isKernel(op) || isKernelFunction(op) || isParallelWork(op))
      return WalkResult::skip();
    if (isa<FunctionOpInterface, RegionBranchOpInterface>(op))
      for (Region &region : op->getRegions())
        llvm::append_range(blocks, llvm::make_pointer_range(region));
    return WalkResult::advance();
  });
  return blocks;
}

LogicalResult heddle::lowerHostAffine(Operation *root) {
  SmallVector<Operation *> loops;
  bool hasKernels = holdsKernel(root);
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    bool isTaken = isa<affine::AffineParallelOp>(op)
                       ? !holdsKernel(op)
                       : isa<affine::AffineForOp>(op) && !hasKernels;
    if (isTaken)
      loops.push_back(op);
    return isTaken || isKernel(op) ? WalkResult::skip() : WalkResult::advance();
  });
  RewritePatternSet patterns(root->getContext());
  populateAffineToStdConversionPatterns(patterns);
  populateAffineToVectorConversionPatterns(patterns);
  ConversionTarget target(*root->getContext());
  target.markUnknownOpDynamicallyLegal([](Operation *op) {
    return !isa_and_present<affine::AffineDialect>(op->getDialect()) ||
           isa<affine::AffineDelinearizeIndexOp,
               affine::AffineLinearizeIndexOp>(op);
  });
  return loops.empty()
             ? success()
             : applyPartialConversion(loops, target, std::move(patterns));
}

bool heddle::needsSchedule(Operation *root) {
  bool hasKernels = holdsKernel(root);
  return root
      ->walk<WalkOrder::PreOrder>([&](Operation *op) {
        if (isa<gpu::GPUModuleOp>(op))
          return WalkResult::skip();
        bool isOnHost = !op->getParentOfType<gpu::LaunchOp>() &&
                        !op->getParentOfType<scf::ForallOp>();
        bool found =
            isUnmappedLoop(op) ||
            (isOnHost &&
             (isParallelWork(op) || isa<linalg::AggregatedOpInterface>(op) ||
              (!hasKernels && isSerialWork(op)) ||
              llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>)));
        return found ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}
