#include "Analysis/Aliasing.h"
#include "Mapping/Simplify.h"
#include "Preparation.h"
#include "Tile/Distribute.h"
#include "heddle/IR/Heddle.h"
#include "heddle/Transform/Program.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace heddle;

void heddle::markTensorArguments(ModuleOp program) {
  for (auto function : program.getOps<func::FuncOp>()) {
    // Within the module, a caller may pass one tensor twice.
    if (!function.isPublic() || function.isExternal() ||
        llvm::none_of(function.getArgumentTypes(), llvm::IsaPred<TensorType>) ||
        !function.symbolKnownUseEmpty(program))
      continue;
    for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
      if (isa<TensorType>(type))
        function.setArgAttr(index, "llvm.noalias",
                            UnitAttr::get(program.getContext()));
  }
}

void heddle::decomposeAggregates(ModuleOp program) {
  IRRewriter rewriter(program.getContext());
  program.walk([&](linalg::AggregatedOpInterface op) {
    if (op->getNumResults() == 0)
      return;
    rewriter.setInsertionPoint(op);
    if (std::optional<SmallVector<Value>> parts =
            op.decomposeOperation(rewriter)) {
      if (Attribute config = op->getAttr(kConfigAttrName))
        parts->front().getDefiningOp()->setAttr(kConfigAttrName, config);
      rewriter.replaceOp(op, *parts);
    }
  });
  // What cannot be lowered is refused by bufferization.
  program.walk([&](Operation *op) {
    rewriter.setInsertionPoint(op);
    if (auto pack = dyn_cast<linalg::PackOp>(op))
      (void)linalg::lowerPack(rewriter, pack);
    else if (auto unpack = dyn_cast<linalg::UnPackOp>(op))
      (void)linalg::lowerUnPack(rewriter, unpack);
  });
}

bool heddle::hasTensors(Operation *program) {
  auto anyTensor = [](TypeRange types) {
    return llvm::any_of(types, llvm::IsaPred<TensorType>);
  };
  return program
      ->walk([&](Block *block) {
        bool found = anyTensor(block->getArgumentTypes()) ||
                     llvm::any_of(*block, [&](Operation &op) {
                       return anyTensor(op.getResultTypes());
                     });
        return found ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

LogicalResult heddle::bufferizePlainly(ModuleOp program) {
  markTensorArguments(program);
  decomposeAggregates(program);
  guardUpstream(program);
  // Nothing is written through a tensor that is not writable, so its buffer may
  // have other views.
  program.walk([](bufferization::ToTensorOp op) {
    if (!op.getWritable() &&
        !findRoot(op.getBuffer()).getDefiningOp<bufferization::ToBufferOp>())
      op.setRestrict(true);
  });
  bufferization::OneShotBufferizePassOptions options;
  options.bufferizeFunctionBoundaries = true;
  options.allowReturnAllocsFromLoops = true;
  options.functionBoundaryTypeConversion =
      bufferization::LayoutMapOption::IdentityLayoutMap;
  PassManager passes(program.getContext());
  passes.addPass(createConvertElementwiseToLinalgPass());
  passes.addPass(bufferization::createOneShotBufferizePass(options));
  return passes.run(program);
}

LogicalResult heddle::bufferize(ModuleOp program) {
  if (!hasTensors(program))
    return success();
  pinCarriedTiles(program);
  if (failed(bufferizePlainly(program)))
    return failure();
  // Together these erase the copies of a tile onto itself.
  IRRewriter rewriter(program.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, program);
  canonicalize(program);
  return success();
}
