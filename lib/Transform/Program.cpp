#include "heddle/Transform/Program.h"

#include "Preparation.h"
#include "heddle/IR/Heddle.h"
#include "heddle/Mapping/Inlining.h"
#include "heddle/Schedule/Schedule.h"
#include "heddle/Transform/Kernels.h"
#include "heddle/Transform/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Transform/IR/TransformOps.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"

#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace heddle;
using transform::TransformDialect;

OwningOpRef<ModuleOp> heddle::takeSchedule(ModuleOp program) {
  OwningOpRef<ModuleOp> schedule = ModuleOp::create(program.getLoc());
  StringRef mark = TransformDialect::kWithNamedSequenceAttrName;
  (*schedule)->setAttr(mark, UnitAttr::get(program.getContext()));
  program.walk([&](ModuleOp module) {
    for (Operation &op : llvm::make_early_inc_range(*module.getBody()))
      if (isa_and_present<TransformDialect>(op.getDialect()))
        op.moveBefore(schedule->getBody(), schedule->getBody()->end());
    module->removeAttr(mark);
    if (module != program && module.getBody()->empty())
      module.erase();
  });
  return schedule->getBody()->empty() ? nullptr : std::move(schedule);
}

bool heddle::isAlreadyApplied(ModuleOp schedule, ModuleOp program) {
  bool hasLaunch = false, readsIds = false, makesLoops = false, hasWork = false;
  DenseSet<StringRef> onHost;
  program.walk([&](Operation *op) {
    hasLaunch |= isa<gpu::LaunchOp, gpu::LaunchFuncOp>(op);
    readsIds |= isa<gpu::ThreadIdOp, gpu::BlockIdOp>(op);
    if (isa<linalg::LinalgOp>(op) && !op->getParentOfType<gpu::LaunchOp>() &&
        !op->getParentOfType<gpu::GPUModuleOp>())
      onHost.insert(op->getName().getStringRef());
  });
  schedule.walk([&](Operation *op) {
    StringRef name = op->getName().getStringRef();
    makesLoops |= name.contains("using_forall") || name.contains("map_copy");
    if (auto matched = op->getAttrOfType<ArrayAttr>("ops"))
      hasWork |= llvm::any_of(
          matched.getAsValueRange<StringAttr>(),
          [&](StringRef wanted) { return onHost.contains(wanted); });
  });
  return hasLaunch && !holdsMappedLoop(program) &&
         (!makesLoops || (readsIds && !hasWork));
}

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

/// Inlines the calls in kernels that mapping would otherwise refuse.
static void inlineIntoKernels(ModuleOp program) {
  inlineCalls(program, [](func::CallOp call, func::FuncOp callee) {
    auto launch = call->getParentOfType<gpu::LaunchOp>();
    DenseSet<Operation *> seen;
    return (call->getParentOfType<scf::ForallOp>() ||
            call->getParentOfType<scf::ParallelOp>() ||
            (launch && needsMapping(launch))) &&
           mustBeInlined(callee, seen);
  });
}

static LogicalResult applySchedule(ModuleOp program, ModuleOp schedule,
                                   const Target &target) {
  adoptSchedule(schedule, target.name);
  auto entry = dyn_cast_if_present<transform::TransformOpInterface>(
      schedule.lookupSymbol(TransformDialect::kTransformEntryPointSymbolName));
  if (auto sequences = schedule.getOps<transform::SequenceOp>();
      !entry && !sequences.empty())
    entry = *sequences.begin();
  if (!entry)
    return emitError(schedule.getBody()->front().getLoc())
           << "the schedule has no entry point; name it @"
           << TransformDialect::kTransformEntryPointSymbolName;
  markTensorArguments(program);
  return transform::applyTransforms(
      program, entry, {}, transform::TransformOptions().enableExpensiveChecks(),
      /*enforceToplevelTransformOp=*/false);
}

static LogicalResult mapKernels(Operation *root,
                                const MappingOptions &options) {
  std::optional<KernelPlans> plans =
      planKernels(root, options, /*generateLaunch=*/true);
  if (!plans)
    return failure();
  IRRewriter rewriter(root->getContext());
  for (const std::unique_ptr<KernelPlan> &plan : *plans)
    applyPlan(rewriter, *plan);
  return success();
}

/// Maps what a schedule left inside launches, at the sizes that it chose.
static LogicalResult finishLaunches(ModuleOp program, MappingOptions options) {
  SmallVector<gpu::LaunchOp> launches;
  program.walk<WalkOrder::PreOrder>([&](Operation *op) {
    auto launch = dyn_cast<gpu::LaunchOp>(op);
    if (isMappedLoop(op))
      emitWarning(op->getLoc())
          << "the schedule does not map this loop, so it runs on the host";
    else if (!launch)
      return WalkResult::advance();
    else if (needsMapping(launch))
      launches.push_back(launch);
    return WalkResult::skip();
  });
  for (gpu::LaunchOp launch : launches) {
    gpu::KernelDim3 block = launch.getBlockSizeOperandValues();
    options.blockDims =
        getConstantIntValues(getAsOpFoldResult({block.x, block.y, block.z}))
            .value_or(SmallVector<int64_t>());
    if (failed(mapKernels(launch, options)))
      return failure();
  }
  return success();
}

static void loadDialects(MLIRContext *context,
                         void (*list)(DialectRegistry &)) {
  DialectRegistry registry;
  list(registry);
  for (StringRef name : registry.getDialectNames())
    context->getOrLoadDialect(name);
}

LogicalResult heddle::scheduleProgram(ModuleOp program, const Target &target) {
  inlineIntoKernels(program);
  if (!needsSchedule(program))
    return bufferize(program);
  loadDialects(program.getContext(), getScheduleDialects);
  if (hasTensors(program)) {
    decomposeAggregates(program);
    // This makes static all sizes that can be, which fusion would hide.
    PassManager passes(program.getContext());
    passes.addPass(createConvertElementwiseToLinalgPass());
    passes.addPass(createCanonicalizerPass());
    if (failed(passes.run(program)))
      return failure();
    fuseTensorOps(program);
  }
  if (failed(bufferize(program)))
    return failure();
  scheduleBuffers(program, target);
  return success();
}

/// Stock MLIR can lower linalg in a kernel, but not `memref.copy`.
static void replaceCopies(ModuleOp program) {
  IRRewriter rewriter(program.getContext());
  program.walk([&](memref::CopyOp copy) {
    if (!copy->getParentOfType<gpu::LaunchOp>() ||
        !llvm::all_of(copy->getOperandTypes(), llvm::IsaPred<MemRefType>))
      return;
    program.getContext()->loadDialect<linalg::LinalgDialect>();
    rewriter.setInsertionPoint(copy);
    rewriter.replaceOpWithNewOp<linalg::CopyOp>(copy, copy.getSource(),
                                                copy.getTarget());
  });
}

LogicalResult heddle::mapProgram(ModuleOp program, ModuleOp schedule,
                                 const Target &target) {
  loadDialects(program.getContext(), getMappingDialects);
  MappingOptions options;
  options.target = &target;
  if (schedule)
    inlineIntoKernels(program);
  if (schedule ? failed(applySchedule(program, schedule, target)) ||
                     failed(bufferize(program)) ||
                     failed(finishLaunches(program, options))
               : failed(scheduleProgram(program, target)) ||
                     failed(mapKernels(program, options)))
    return failure();
  replaceCopies(program);
  return verify(program);
}
