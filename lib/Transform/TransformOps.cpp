#include "heddle/Transform/TransformOps.h"

#include "Preparation.h"
#include "Schedule/Kernels.h"
#include "Tile/Distribute.h"
#include "heddle/IR/Heddle.h"
#include "heddle/Transform/Kernels.h"
#include "heddle/Transform/Program.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "llvm/Support/Threading.h"

using namespace mlir;
using namespace mlir::transform;
using namespace heddle;

/// Inside an `oilist`, the generated parser would read a plain array.
static ParseResult parseSizes(OpAsmParser &parser, DenseI64ArrayAttr &sizes) {
  return parser.parseCustomAttributeWithFallback(sizes);
}

static void printSizes(OpAsmPrinter &printer, Operation *,
                       DenseI64ArrayAttr sizes) {
  printer.printStrippedAttrOrType(sizes);
}

#define GET_OP_CLASSES
#include "heddle/Transform/TransformOps.cpp.inc"

static SmallVector<int64_t> toVector(std::optional<ArrayRef<int64_t>> sizes) {
  return llvm::to_vector(sizes.value_or(ArrayRef<int64_t>()));
}

template <typename MapOp>
static MappingOptions readBlockOptions(MapOp op) {
  MappingOptions options;
  options.blockDims = toVector(op.getBlockDims());
  options.warpDims = toVector(op.getWarpDims());
  options.linearDims = toVector(op.getLinearDims());
  if (IntegerAttr size = op.getWarpSizeAttr())
    options.warpSize = size.getInt();
  options.syncAfterDistribute = op.getSyncAfterDistribute().value_or(true);
  options.keepBarriers = op.getKeepBarriers();
  options.unguarded = op.getUnguarded();
  return options;
}

/// Adds to `roots` the loops that distribution makes beside them.
static LogicalResult distribute(RewriterBase &rewriter,
                                SmallVector<Operation *> &roots,
                                DistributeOptions options,
                                ArrayRef<int64_t> block) {
  // Mapping refuses any other size, and says why.
  if (llvm::all_of(block,
                   [&](int64_t size) {
                     return size > 0 && size <= options.target->maxThreads;
                   }) &&
      block.size() <= 3)
    options.threads = block.empty() ? 0 : llvm::product_of(block);
  for (size_t index = 0, count = roots.size(); index < count; ++index) {
    std::optional<SmallVector<Operation *>> added =
        distributeTiles(rewriter, roots[index], options);
    if (!added)
      return failure();
    if (isa<scf::ForallOp>(roots[index]))
      roots.append(*added);
  }
  return success();
}

/// Plans all kernels of `op`'s operand, and applies the plans if none failed.
template <typename MapOp>
static DiagnosedSilenceableFailure
mapKernels(MapOp op, MappingOptions options, bool generateLaunch,
           TransformRewriter &rewriter, TransformResults &results,
           TransformState &state) {
  if (std::optional<StringRef> name = op.getTarget()) {
    options.target = findTarget(*name);
    if (!options.target)
      return op.emitSilenceableError() << describeUnknownTarget(*name);
  }
  auto roots = llvm::to_vector(state.getPayloadOps(op.getRoot()));

  // With blocks alone, a later step may still choose any block.
  bool forAnyBlock = options.levels == Levels::Blocks || options.warpSize ||
                     !options.warpDims.empty() || !options.linearDims.empty();
  if (failed(
          distribute(rewriter, roots,
                     {options.target, 0, /*onlyAutomatic=*/true, forAnyBlock},
                     options.blockDims)))
    return op.emitDefiniteFailure() << "the tiles could not be distributed";
  SmallVector<Diagnostic> refusals;
  FailureOr<KernelPlans> plans;
  {
    // Handlers belong to the context, which other threads may be using.
    uint64_t thread = llvm::get_threadid();
    ScopedDiagnosticHandler capture(op.getContext(), [&](Diagnostic &error) {
      if (llvm::get_threadid() != thread)
        return failure();
      error.attachNote(op.getLoc()) << "when applying this transform";
      refusals.push_back(std::move(error));
      return success();
    });
    plans = planKernels(roots, options, generateLaunch);
  }
  if (failed(plans))
    return DiagnosedSilenceableFailure::silenceableFailure(std::move(refusals));
  if (plans->empty() && !roots.empty()) {
    DiagnosedSilenceableFailure error =
        emitSilenceableFailure(roots.front()->getLoc())
        << "found no scf.forall to map here; tile to a loop with a mapping "
           "first";
    error.attachNote(op.getLoc()) << "when applying this transform";
    return error;
  }

  SmallVector<Operation *> launches;
  for (const std::unique_ptr<KernelPlan> &plan : *plans)
    launches.push_back(applyPlan(rewriter, *plan));
  results.set(op->getOpResult(0), launches);
  return DiagnosedSilenceableFailure::success();
}

static void
getMapEffects(Operation *op,
              SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  onlyReadsHandle(op->getOpOperands(), effects);
  producesHandle(op->getOpResults(), effects);
  modifiesPayload(effects);
}

DiagnosedSilenceableFailure
HeddleMapForallToBlocksOp::apply(TransformRewriter &rewriter,
                                 TransformResults &results,
                                 TransformState &state) {
  MappingOptions options;
  options.levels = Levels::Blocks;
  options.gridDims = toVector(getGridDims());
  return mapKernels(*this, options, getGenerateGpuLaunch(), rewriter, results,
                    state);
}

DiagnosedSilenceableFailure
HeddleMapNestedForallToThreadsOp::apply(TransformRewriter &rewriter,
                                        TransformResults &results,
                                        TransformState &state) {
  MappingOptions options = readBlockOptions(*this);
  options.levels = Levels::Threads;
  return mapKernels(*this, options, /*generateLaunch=*/false, rewriter, results,
                    state);
}

DiagnosedSilenceableFailure
HeddleMapForallOp::apply(TransformRewriter &rewriter, TransformResults &results,
                         TransformState &state) {
  MappingOptions options = readBlockOptions(*this);
  options.gridDims = toVector(getGridDims());
  return mapKernels(*this, options, getGenerateGpuLaunch(), rewriter, results,
                    state);
}

void HeddleMapForallToBlocksOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  getMapEffects(*this, effects);
}

void HeddleMapNestedForallToThreadsOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  getMapEffects(*this, effects);
}

void HeddleMapForallOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  getMapEffects(*this, effects);
}

DiagnosedSilenceableFailure HeddleScheduleOp::apply(TransformRewriter &,
                                                    TransformResults &results,
                                                    TransformState &state) {
  StringRef name = getTarget().value_or(getDefaultTarget().name);
  const Target *target = findTarget(name);
  if (!target)
    return emitSilenceableError() << describeUnknownTarget(name);
  auto roots = llvm::to_vector(state.getPayloadOps(getRoot()));
  for (Operation *root : roots) {
    if (isa<ModuleOp>(root) ||
        (isa<FunctionOpInterface>(root) && !hasTensors(root)))
      continue;
    DiagnosedSilenceableFailure error =
        emitSilenceableFailure(root->getLoc())
        << "only a module, or a function without tensors, can be scheduled; "
           "match one of those";
    error.attachNote(getLoc()) << "when applying this transform";
    return error;
  }
  for (Operation *root : roots)
    if (failed(isa<ModuleOp>(root)
                   ? scheduleProgram(cast<ModuleOp>(root), *target)
                   : scheduleInPlace(root, *target)))
      return emitDefiniteFailure() << "the program could not be scheduled";
  results.set(getOperation()->getOpResult(0), roots);
  return DiagnosedSilenceableFailure::success();
}

DiagnosedSilenceableFailure
HeddleDistributeOp::apply(TransformRewriter &rewriter,
                          TransformResults &results, TransformState &state) {
  StringRef name = getTarget().value_or(getDefaultTarget().name);
  const Target *target = findTarget(name);
  if (!target)
    return emitSilenceableError() << describeUnknownTarget(name);
  auto roots = llvm::to_vector(state.getPayloadOps(getRoot()));
  if (failed(distribute(rewriter, roots, {target}, toVector(getBlockDims()))))
    return emitDefiniteFailure() << "the tiles could not be distributed";
  results.set(getOperation()->getOpResult(0), roots);
  return DiagnosedSilenceableFailure::success();
}

void HeddleDistributeOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  getMapEffects(*this, effects);
}

void HeddleScheduleOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  consumesHandle(getOperation()->getOpOperands(), effects);
  producesHandle(getOperation()->getOpResults(), effects);
  modifiesPayload(effects);
}

namespace {
struct HeddleExtension : TransformDialectExtension<HeddleExtension> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(HeddleExtension)

  HeddleExtension() {
    declareDependentDialect<HeddleDialect>();
    declareGeneratedDialect<affine::AffineDialect>();
    declareGeneratedDialect<bufferization::BufferizationDialect>();
    declareGeneratedDialect<linalg::LinalgDialect>();
    declareGeneratedDialect<LLVM::LLVMDialect>();
    declareGeneratedDialect<math::MathDialect>();
    declareGeneratedDialect<nvgpu::NVGPUDialect>();
    declareGeneratedDialect<memref::MemRefDialect>();
    declareGeneratedDialect<NVVM::NVVMDialect>();
    declareGeneratedDialect<scf::SCFDialect>();
    declareGeneratedDialect<ub::UBDialect>();
    registerTransformOps<
#define GET_OP_LIST
#include "heddle/Transform/TransformOps.cpp.inc"
        >();
  }
};
} // namespace

void heddle::registerHeddle(DialectRegistry &registry) {
  registry.insert<HeddleDialect>();
  registry.addExtensions<HeddleExtension>();
  registerBounds(registry);
}
