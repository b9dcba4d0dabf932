#include "Expand/Expand.h"
#include "Stages.h"
#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/Transforms/Passes.h"
#include "mlir/Dialect/GPU/Utils/GPUUtils.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace heddle;

/// Expresses lanes and warps by thread ids, which every device has.
static void lowerWarpId(Operation *op, const Target &target) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(builder, value);
  };
  Value thread = constant(0), threads = constant(1);
  for (auto axis : {gpu::Dimension::x, gpu::Dimension::y, gpu::Dimension::z}) {
    Value id = gpu::ThreadIdOp::create(builder, axis);
    thread = arith::AddIOp::create(builder, thread,
                                   arith::MulIOp::create(builder, id, threads));
    threads = arith::MulIOp::create(builder, threads,
                                    gpu::BlockDimOp::create(builder, axis));
  }
  Value result = constant(target.warpSize);
  if (isa<LinearIdOp>(op))
    result = thread;
  else if (isa<gpu::LaneIdOp>(op))
    result = arith::RemUIOp::create(builder, thread, result);
  else if (isa<gpu::SubgroupIdOp>(op))
    result = arith::DivUIOp::create(builder, thread, result);
  else if (isa<gpu::NumSubgroupsOp>(op))
    result = arith::CeilDivUIOp::create(builder, threads, result);
  op->getResult(0).replaceAllUsesWith(result);
  op->erase();
}

/// Shuffles any value as 32-bit words, which is all that hardware moves.
static void shuffleWords(gpu::ShuffleOp shuffle) {
  Type type = shuffle.getValue().getType();
  auto vector = dyn_cast<VectorType>(type);
  if (!vector && type.getIntOrFloatBitWidth() == 32)
    return;
  ImplicitLocOpBuilder builder(shuffle.getLoc(), shuffle);
  unsigned bits =
      vector ? vector.getNumElements() * vector.getElementTypeBitWidth()
             : type.getIntOrFloatBitWidth();
  auto convert = [&](Type to, Value from) {
    return vector ? buildBitcast(builder, from, to)
                  : builder.createOrFold<arith::BitcastOp>(to, from);
  };
  Type exact = builder.getIntegerType(bits), word = builder.getI32Type();
  Type wide = builder.getIntegerType(llvm::alignTo(bits, 32));
  Value value = convert(exact, shuffle.getValue());
  if (wide != exact)
    value = arith::ExtUIOp::create(builder, wide, value);
  Value result = arith::ConstantIntOp::create(builder, wide, 0), valid;
  for (unsigned shift = 0; shift < bits; shift += 32) {
    Value amount = arith::ConstantIntOp::create(builder, wide, shift);
    Value part = arith::ShRUIOp::create(builder, value, amount);
    if (wide != word)
      part = arith::TruncIOp::create(builder, word, part);
    auto moved = gpu::ShuffleOp::create(builder, part, shuffle.getOffset(),
                                        shuffle.getWidth(), shuffle.getMode());
    valid = moved.getValid();
    part = moved.getShuffleResult();
    if (wide != word)
      part = arith::ExtUIOp::create(builder, wide, part);
    result = arith::OrIOp::create(builder, result,
                                  arith::ShLIOp::create(builder, part, amount));
  }
  if (wide != exact)
    result = arith::TruncIOp::create(builder, exact, result);
  result = convert(type, result);
  shuffle->replaceAllUsesWith(ValueRange{result, valid});
  shuffle.erase();
}

void heddle::lowerShuffles(gpu::GPUModuleOp module) {
  module.walk(shuffleWords);
}

static void lowerWarpOps(gpu::GPUModuleOp module, const Target &target) {
  bool hasPatterns = false;
  module.walk([&](Operation *op) {
    hasPatterns |= isa<gpu::SubgroupReduceOp, gpu::GlobalIdOp>(op);
    if (isa<gpu::LaneIdOp, gpu::SubgroupIdOp, gpu::NumSubgroupsOp,
            gpu::SubgroupSizeOp, LinearIdOp>(op))
      lowerWarpId(op, target);
  });
  if (!hasPatterns)
    return;
  module.getContext()->loadDialect<vector::VectorDialect>();
  RewritePatternSet patterns(module.getContext());
  populateGpuGlobalIdPatterns(patterns);
  populateGpuBreakDownSubgroupReducePatterns(patterns, 32, /*benefit=*/2);
  // Any scalar can be shuffled, so 64-bit ones need only be let through.
  for (auto [bits, benefit] : {std::pair(32U, 1), std::pair(64U, 0)}) {
    populateGpuLowerSubgroupReduceToShufflePatterns(patterns, target.warpSize,
                                                    bits, benefit);
    populateGpuLowerClusteredSubgroupReduceToShufflePatterns(
        patterns, target.warpSize, bits, benefit);
  }
  (void)applyPatternsGreedily(module, std::move(patterns));
}

/// Refuses what would compile to a kernel that computes something else.
static LogicalResult checkKernels(gpu::GPUModuleOp kernels,
                                  const Target &target) {
  auto host = kernels->getParentOfType<ModuleOp>();
  WalkResult result = kernels.walk([&](Operation *op) -> WalkResult {
    if (auto use = dyn_cast<memref::GetGlobalOp>(op)) {
      auto global = host.lookupSymbol<memref::GlobalOp>(use.getName());
      if (global && !global.getConstant() && !isKernelMemory(use.getType()))
        return emitError(op->getLoc())
               << "a function that cannot be inlined into its kernel would see "
                  "a copy of this global; pass the buffer as an argument";
    }
    if (isa<vector::PrintOp>(op))
      return emitError(op->getLoc())
             << "a kernel cannot run vector.print; use gpu.printf";
    if (isa<memref::AtomicRMWOp, memref::GenericAtomicRMWOp>(op) &&
        op->getResult(0).getType().isIntOrFloat() &&
        op->getResult(0).getType().getIntOrFloatBitWidth() < 8)
      return emitError(op->getLoc())
             << "an atomic needs whole bytes; use a buffer of i8 or wider";
    auto kernel = dyn_cast<gpu::GPUFuncOp>(op->getParentOp());
    std::optional<ArrayRef<int32_t>> block =
        kernel ? kernel.getKnownBlockSize() : std::nullopt;
    if (isa<gpu::SubgroupReduceOp>(op) && block &&
        llvm::product_of(*block) % target.warpSize != 0)
      return emitError(op->getLoc())
             << "this op needs all " << target.warpSize
             << " lanes of each warp, and the block has "
             << llvm::product_of(*block)
             << " threads; make the block whole warps, or keep the last warp "
                "out";
    return success();
  });
  return failure(result.wasInterrupted());
}

/// Runs MLIR's pass, which drops the launches' attributes.
static LogicalResult outline(ModuleOp module) {
  StringRef name = NVVM::NVVMDialect::getMinctasmAttrName();
  SmallVector<Attribute> bounds;
  module.walk([&](Operation *op) {
    if (isa<gpu::LaunchOp, gpu::LaunchFuncOp>(op))
      bounds.push_back(op->getAttr(name));
  });
  if (failed(runPasses(module, "gpu-kernel-outlining")))
    return failure();
  const Attribute *next = bounds.begin();
  module.walk([&](gpu::LaunchFuncOp launch) {
    if (Attribute bound = *next++)
      module.lookupSymbol(launch.getKernel())->setAttr(name, bound);
  });
  return runPasses(module, "symbol-dce");
}

LogicalResult heddle::outlineKernels(ModuleOp module,
                                     const CompileOptions &options) {
  WalkResult result = module.walk([](gpu::LaunchOp launch) -> WalkResult {
    // A constant left outside would become a parameter.
    return sinkOperationsIntoLaunchOp(launch, [](Operation *op) {
      return op->hasTrait<OpTrait::ConstantLike>();
    });
  });
  if (result.wasInterrupted() || failed(outline(module)))
    return failure();
  for (auto kernels : module.getOps<gpu::GPUModuleOp>()) {
    if (failed(checkKernels(kernels, *options.target)))
      return failure();
    lowerWarpOps(kernels, *options.target);
  }
  return success();
}
