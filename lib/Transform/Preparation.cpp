#include "Preparation.h"
#include "Mapping/Simplify.h"
#include "Partition/Combiner.h"
#include "Partition/Partition.h"
#include "heddle/Analysis/LoopTree.h"
#include "heddle/IR/Heddle.h"
#include "heddle/Mapping/Inlining.h"
#include "heddle/Schedule/Schedule.h"
#include "heddle/Transform/Kernels.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace heddle;

/// Whether mapping must see the body of `function`, or of one that it calls.
static bool mustBeInlined(func::FuncOp function, DenseSet<Operation *> &seen) {
  return function && seen.insert(function).second &&
         function
             .walk([&](Operation *op) {
               auto call = dyn_cast<func::CallOp>(op);
               bool found =
                   isMappedLoop(op) || isa<memref::AllocOp, LinearIdOp>(op) ||
                   isa_and_present<gpu::GPUDialect>(op->getDialect()) ||
                   (call &&
                    mustBeInlined(
                        SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(
                            call, call.getCalleeAttr()),
                        seen));
               return found ? WalkResult::interrupt() : WalkResult::advance();
             })
             .wasInterrupted();
}

void heddle::inlineIntoKernels(ModuleOp program) {
  inlineCalls(program, [](func::CallOp call, func::FuncOp callee) {
    auto launch = call->getParentOfType<gpu::LaunchOp>();
    DenseSet<Operation *> seen;
    return (call->getParentOfType<scf::ForallOp>() ||
            call->getParentOfType<scf::ParallelOp>() ||
            (launch && needsMapping(launch))) &&
           mustBeInlined(callee, seen);
  });
}

void heddle::markNumerics(ModuleOp program, Numerics numerics) {
  if (numerics.reassociates && !numerics.allowsTf32)
    return;
  auto mark = UnitAttr::get(program.getContext());
  program.walk([&](Operation *op) {
    if (!numerics.reassociates &&
        isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, math::FmaOp>(op))
      op->setAttr(kOrderedAttrName, mark);
    if (numerics.allowsTf32 && isa<arith::MulFOp>(op) &&
        op->getResult(0).getType().isF32())
      op->setAttr(kTf32AttrName, mark);
  });
}

LogicalResult heddle::prepare(ModuleOp program, Numerics numerics) {
  inlineIntoKernels(program);
  if (failed(lowerHostAffine(program)))
    return failure();
  if (!hasTensors(program) || !needsSchedule(program)) {
    markNumerics(program, numerics);
    return success();
  }
  // Ops fuse only within one function.
  DenseSet<Block *> host(llvm::from_range, findHostBlocks(program));
  inlineCalls(program, [&](func::CallOp call, func::FuncOp callee) {
    return host.contains(call->getBlock()) && callee.isPrivate() &&
           !callee.getNoInline() && hasTensors(callee);
  });
  decomposeAggregates(program);
  // This makes static all sizes that can be, which fusion would hide.
  PassManager passes(program.getContext());
  passes.addPass(createConvertElementwiseToLinalgPass());
  if (failed(passes.run(program)))
    return failure();
  canonicalize(program);
  markNumerics(program, numerics);
  normalizeTensorOps(program);
  foldTensorOps(program);
  return success();
}
