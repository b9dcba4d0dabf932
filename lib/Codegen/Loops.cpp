#include "Expand/Expand.h"
#include "Stages.h"
#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace heddle;

static void lowerCopy(memref::CopyOp copy) {
  auto type = dyn_cast<MemRefType>(copy.getSource().getType());
  if (!type || !isa<MemRefType>(copy.getTarget().getType()))
    return;
  ImplicitLocOpBuilder builder(copy.getLoc(), copy);
  SmallVector<Value> sizes;
  for (int64_t dim = 0; dim < type.getRank(); ++dim)
    sizes.push_back(builder.createOrFold<memref::DimOp>(copy.getSource(), dim));
  SmallVector<Value> zeros(sizes.size(),
                           arith::ConstantIndexOp::create(builder, 0));
  SmallVector<Value> ones(sizes.size(),
                          arith::ConstantIndexOp::create(builder, 1));
  scf::buildLoopNest(
      builder, copy.getLoc(), zeros, sizes, ones,
      [&](OpBuilder &body, Location loc, ValueRange indices) {
        Value value =
            memref::LoadOp::create(body, loc, copy.getSource(), indices);
        memref::StoreOp::create(body, loc, value, copy.getTarget(), indices);
      });
  copy.erase();
}

/// MLIR would pass a pointer of the buffer's own address space to `free`.
static void dropMemorySpace(memref::DeallocOp dealloc) {
  auto type = dyn_cast<MemRefType>(dealloc.getMemref().getType());
  if (!type || !type.getMemorySpace())
    return;
  OpBuilder builder(dealloc);
  MemRefType generic = MemRefType::Builder(type).setMemorySpace({});
  dealloc.getMemrefMutable().assign(memref::MemorySpaceCastOp::create(
      builder, dealloc.getLoc(), generic, dealloc.getMemref()));
}

/// MLIR cannot lower an expansion of one size into several dynamic ones.
static void restride(RewriterBase &rewriter, memref::ExpandShapeOp op) {
  if (llvm::none_of(op.getReassociationIndices(), [&](ArrayRef<int64_t> group) {
        return llvm::count_if(group, [&](int64_t dim) {
                 return op.getType().isDynamicDim(dim);
               }) > 1;
      }))
    return;
  rewriter.setInsertionPoint(op);
  auto source = memref::ExtractStridedMetadataOp::create(rewriter, op.getLoc(),
                                                         op.getSrc());
  SmallVector<OpFoldResult> sizes = op.getMixedOutputShape(),
                            strides(sizes.size());
  auto [fixed, offset] = op.getType().getStridesAndOffset();
  auto choose = [&](int64_t known, Value value) {
    return ShapedType::isStatic(known)
               ? OpFoldResult(rewriter.getIndexAttr(known))
               : OpFoldResult(value);
  };
  for (auto [group, last] :
       llvm::zip(op.getReassociationIndices(), source.getStrides())) {
    Value stride = last;
    for (int64_t dim : llvm::reverse(group)) {
      Value size =
          getValueOrCreateConstantIndexOp(rewriter, op.getLoc(), sizes[dim]);
      sizes[dim] = choose(op.getType().getDimSize(dim), size);
      strides[dim] = choose(fixed[dim], stride);
      stride = arith::MulIOp::create(rewriter, op.getLoc(), stride, size);
    }
  }
  rewriter.replaceOpWithNewOp<memref::ReinterpretCastOp>(
      op, op.getType(), op.getSrc(), choose(offset, source.getOffset()), sizes,
      strides);
}

/// Only transfers can be lowered for vectors of several dimensions.
static void splitRows(RewriterBase &rewriter, Operation *op) {
  rewriter.setInsertionPoint(op);
  auto isWide = [](auto access) {
    return access.getVectorType().getRank() > 1 &&
           access.getVectorType() != access.getMemRefType().getElementType();
  };
  if (auto load = dyn_cast<vector::LoadOp>(op); load && isWide(load))
    rewriter.replaceOpWithNewOp<vector::TransferReadOp>(
        op, load.getVectorType(), load.getBase(), load.getIndices(),
        std::nullopt, SmallVector<bool>(load.getVectorType().getRank(), true));
  else if (auto store = dyn_cast<vector::StoreOp>(op); store && isWide(store))
    rewriter.replaceOpWithNewOp<vector::TransferWriteOp>(
        op, store.getValueToStore(), store.getBase(), store.getIndices(),
        SmallVector<bool>(store.getVectorType().getRank(), true));
}

/// Applies the patterns that `populate` adds; not converging is no error.
static void rewrite(ModuleOp module,
                    function_ref<void(RewritePatternSet &)> populate) {
  RewritePatternSet patterns(module.getContext());
  populate(patterns);
  (void)applyPatternsGreedily(module, std::move(patterns));
}

static LogicalResult lowerVectors(ModuleOp module) {
  using namespace mlir::vector;
  rewrite(module, [](RewritePatternSet &patterns) {
    populateVectorMaskLoweringPatternsForSideEffectingOps(patterns);
    populateVectorMultiReductionLoweringPatterns(
        patterns, VectorMultiReductionLowering::InnerParallel);
    populateVectorTransferPermutationMapLoweringPatterns(patterns);
  });
  if (failed(runPasses(module, "convert-vector-to-scf{full-unroll}")))
    return failure();
  rewrite(module, [](RewritePatternSet &patterns) {
    populateVectorToVectorCanonicalizationPatterns(patterns);
    populateVectorBitCastLoweringPatterns(patterns);
    populateVectorBroadcastLoweringPatterns(patterns);
    populateVectorContractLoweringPatterns(
        patterns, VectorContractLowering::OuterProduct);
    populateVectorGatherLoweringPatterns(patterns);
    populateVectorInsertExtractStridedSliceTransforms(patterns);
    populateVectorInterleaveLoweringPatterns(patterns);
    populateVectorMaskMaterializationPatterns(
        patterns, /*force32BitVectorIndices=*/false);
    populateVectorMaskOpLoweringPatterns(patterns);
    populateVectorRankReducingFMAPattern(patterns);
    populateVectorScanLoweringPatterns(patterns);
    populateVectorShapeCastLoweringPatterns(patterns);
    populateVectorStepLoweringPatterns(patterns);
    populateVectorTransferLoweringPatterns(patterns, /*maxTransferRank=*/1);
    populateVectorTransposeLoweringPatterns(patterns,
                                            VectorTransposeLowering::EltWise);
    populateVectorFromElementsUnrollPatterns(patterns);
    populateVectorToElementsUnrollPatterns(patterns);
  });
  return success();
}

LogicalResult heddle::lowerToLoops(ModuleOp module, bool keepsDeviceCopies) {
  // Setting up passes costs more than running them on most programs.
  llvm::SmallDenseSet<StringRef> dialects;
  bool hasIntegerPower = false, hasReshape = false;
  IRRewriter rewriter(module.getContext());
  module.walk([&](Operation *op) {
    dialects.insert(op->getName().getDialectNamespace());
    hasIntegerPower |= isa<math::IPowIOp>(op);
    hasReshape |= isa<memref::ReshapeOp>(op);
    if (auto copy = dyn_cast<memref::CopyOp>(op);
        copy && !(keepsDeviceCopies && isDeviceCopy(copy)))
      lowerCopy(copy);
    else if (auto dealloc = dyn_cast<memref::DeallocOp>(op))
      dropMemorySpace(dealloc);
    else if (auto expand = dyn_cast<memref::ExpandShapeOp>(op))
      restride(rewriter, expand);
    else if (auto reduce = dyn_cast<ReduceOp>(op))
      reduce.expand(rewriter);
    else if (auto atomic = dyn_cast<memref::AtomicRMWOp>(op))
      expandAtomic(atomic);
    else if (isa<vector::LoadOp, vector::StoreOp>(op))
      splitRows(rewriter, op);
  });
  auto runIf = [&](bool needed, StringRef pipeline) {
    return !needed || succeeded(runPasses(module, pipeline));
  };
  bool isLowered =
      runIf(dialects.contains("linalg"), "convert-linalg-to-loops") &&
      runIf(dialects.contains("complex"), "convert-complex-to-standard") &&
      runIf(hasReshape, "memref-expand") &&
      runIf(hasIntegerPower, "convert-math-to-funcs") &&
      (!dialects.contains("vector") || succeeded(lowerVectors(module))) &&
      runIf(true, "affine-expand-index-ops,lower-affine");
  expandSmallFloats(module);
  return success(isLowered);
}
