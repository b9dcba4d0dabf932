#include "heddle/Transform/Program.h"

#include "Mapping/Simplify.h"
#include "Partition/SerialLoops.h"
#include "Preparation.h"
#include "Tile/Distribute.h"
#include "heddle/Analysis/Effects.h"
#include "heddle/IR/Heddle.h"
#include "heddle/Transform/Kernels.h"
#include "heddle/Transform/Passes.h"
#include "heddle/Transform/TransformOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Transform/IR/TransformOps.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace heddle;
using namespace mlir::transform;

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

/// Whether `program` is like what `schedule` leaves.
static bool looksMapped(ModuleOp schedule, ModuleOp program) {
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

bool heddle::isAlreadyApplied(ModuleOp schedule, ModuleOp program) {
  return isAlreadyApplied(schedule, program, getDefaultTarget());
}

bool heddle::isAlreadyApplied(ModuleOp schedule, ModuleOp program,
                              const Target &target) {
  if (!looksMapped(schedule, program))
    return false;
  // Looks prove nothing: a schedule that still applies is applied.
  OwningOpRef<ModuleOp> steps = schedule.clone(), copy = program.clone();
  DialectRegistry registry;
  getMappingDialects(registry);
  getTileDialects(registry);
  for (StringRef name : registry.getDialectNames())
    program.getContext()->getOrLoadDialect(name);
  steps->walk([](transform::PrintOp print) { print.erase(); });
  ScopedDiagnosticHandler silence(program.getContext(),
                                  [](Diagnostic &) { return success(); });
  return failed(applySchedule(*copy, *steps, target));
}

/// The mapping ops that end `steps`, so that no other step works on their
/// tiles.
static SmallVector<Operation *> findLastMappings(Block &steps) {
  SmallVector<Operation *> mappings;
  for (Operation &op : llvm::reverse(steps.without_terminator())) {
    if (!isa<HeddleMapForallToBlocksOp, HeddleMapNestedForallToThreadsOp,
             HeddleMapForallOp>(op)) {
      if (llvm::is_contained({"transform.structured.match", "transform.print",
                              "transform.apply_cse"},
                             op.getName().getStringRef()))
        continue;
      break;
    }
    // These leave the barriers, or the numbering of threads, to the author.
    if (op.hasAttr("unguarded") || op.hasAttr("warp_size") ||
        op.hasAttr("warp_dims") || op.hasAttr("linear_dims") ||
        op.getAttr("sync_after_distribute") ==
            BoolAttr::get(op.getContext(), false))
      return {};
    mappings.insert(mappings.begin(), &op);
  }
  return mappings;
}

/// Distributes tiles before each of those that maps blocks, for the block that
/// its kernels will get, if only one is possible.
static void addDistribution(Block &steps) {
  SmallVector<Operation *> mappings = findLastMappings(steps);
  for (auto [number, op] : llvm::enumerate(mappings)) {
    llvm::SetVector<Attribute> blocks;
    if (isa<HeddleMapForallOp>(op))
      blocks.insert(op->getAttr("block_dims"));
    for (Operation *later : ArrayRef(mappings).drop_front(number + 1))
      if (Operation *source = later->getOperand(0).getDefiningOp();
          isa<HeddleMapForallToBlocksOp>(op) &&
          !isa<HeddleMapForallToBlocksOp>(later) &&
          (source == op || !llvm::is_contained(mappings, source)))
        blocks.insert(later->getAttr("block_dims"));
    if (isa<HeddleMapNestedForallToThreadsOp>(op) || blocks.size() > 1)
      continue;
    OpBuilder builder(op);
    Value root = op->getOperand(0);
    op->setOperand(0, HeddleDistributeOp::create(
                          builder, op->getLoc(), root.getType(), root,
                          blocks.empty() ? nullptr
                                         : cast_if_present<DenseI64ArrayAttr>(
                                               blocks.front()),
                          op->getAttrOfType<StringAttr>("target")));
  }
}

static LogicalResult interpret(ModuleOp program, ModuleOp schedule,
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
  addDistribution(entry->getRegion(0).front());
  markTensorArguments(program);
  guardUpstream(program);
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

/// Whether `op`, with the loops around it, may take thousands of steps.
static bool isLargeWork(Operation *op) {
  if (!isa<linalg::LinalgOp>(op))
    return false;
  double steps = countSteps(op);
  for (auto loop = op->getParentOfType<LoopLikeOpInterface>(); loop;
       loop = loop->getParentOfType<LoopLikeOpInterface>()) {
    std::optional<APInt> trips = loop.getStaticTripCount();
    steps *= trips ? trips->roundToDouble() : INFINITY;
  }
  return steps > 4096;
}

/// Maps what a schedule left inside launches, at the sizes that it chose.
static LogicalResult finishLaunches(ModuleOp program, MappingOptions options) {
  SmallVector<gpu::LaunchOp> launches;
  program.walk<WalkOrder::PreOrder>([&](Operation *op) {
    auto launch = dyn_cast<gpu::LaunchOp>(op);
    if (isMappedLoop(op))
      emitWarning(op->getLoc())
          << "the schedule does not map this loop, so it runs on the host";
    else if (isa<gpu::GPUModuleOp>(op))
      return WalkResult::skip();
    else if (isLargeWork(op))
      emitWarning(op->getLoc())
          << "the schedule does not map '" << op->getName()
          << "', so it runs on the host; tile it with scf.forall and map that";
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
    // Distribution has chosen the block of a launch that has none yet.
    if (hasOneThread(launch) && launch
                                    .walk([](scf::ForallOp loop) {
                                      return loop->hasAttr(kEachThreadAttrName)
                                                 ? WalkResult::interrupt()
                                                 : WalkResult::advance();
                                    })
                                    .wasInterrupted())
      options.blockDims.clear();
    if (failed(mapKernels(launch, options)))
      return failure();
  }
  program.walk([](linalg::LinalgOp op) {
    if (auto launch = op->getParentOfType<gpu::LaunchOp>();
        launch && hasOneThread(launch) && countSteps(op) > 4096)
      emitWarning(op.getLoc())
          << "the schedule leaves this on the one thread of its block; end the "
             "schedule with its mapping, or add transform.heddle.distribute";
  });
  return success();
}

LogicalResult heddle::applySchedule(ModuleOp program, ModuleOp schedule,
                                    const Target &target) {
  MappingOptions options;
  options.target = &target;
  inlineIntoKernels(program);
  return success(succeeded(interpret(program, schedule, target)) &&
                 succeeded(bufferize(program)) &&
                 succeeded(finishLaunches(program, options)));
}

LogicalResult heddle::scheduleProgram(ModuleOp program, const Target &target) {
  PassManager passes(program.getContext());
  passes.addPass(createHeddleSchedule({target.name.str()}));
  return passes.run(program);
}

LogicalResult heddle::mapProgram(ModuleOp program, ModuleOp schedule,
                                 const Target &target) {
  DialectRegistry registry;
  getMappingDialects(registry);
  getTileDialects(registry);
  for (StringRef name : registry.getDialectNames())
    program.getContext()->getOrLoadDialect(name);
  PassManager passes(program.getContext());
  if (!schedule) {
    passes.addPass(createHeddleSchedule({target.name.str()}));
    passes.addPass(createHeddleDistribute({target.name.str()}));
    passes.addPass(createHeddleMap({target.name.str()}));
  } else if (failed(applySchedule(program, schedule, target))) {
    return failure();
  }
  passes.addPass(createHeddleFinishMapping());
  passes.addPass(createHeddleVerifyKernels({target.name.str()}));
  return failure(failed(passes.run(program)) || failed(verify(program)));
}
