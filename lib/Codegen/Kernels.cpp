// Both devices start from the same LLVM IR, so that running on the CPU tests
// most of the way to the GPU.

#include "Stages.h"
#include "mlir/Dialect/GPU/Transforms/Passes.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/ReplaceConstant.h"
#include "llvm/Support/NVPTXAddrSpace.h"

using namespace mlir;
using namespace heddle;

static LogicalResult lowerAllReduce(gpu::GPUModuleOp module,
                                    const Target &target) {
  Operation *found = nullptr;
  module.walk([&](gpu::AllReduceOp reduce) {
    // The pattern wants this; threads that diverge are caught at its barriers.
    reduce.setUniform(true);
    found = reduce;
  });
  if (!found)
    return success();
  if (target.vendor != Vendor::Nvidia)
    return emitError(found->getLoc())
           << "gpu.all_reduce needs warps of 32; use gpu.subgroup_reduce";
  // The pattern reuses its buffer, and does not wait for the last readers.
  module.walk([](gpu::AllReduceOp reduce) {
    OpBuilder builder(reduce);
    gpu::BarrierOp::create(builder, reduce.getLoc());
  });
  RewritePatternSet patterns(module.getContext());
  populateGpuAllReducePatterns(patterns);
  (void)applyPatternsGreedily(module, std::move(patterns));
  return success();
}

static LogicalResult checkVendor(gpu::GPUModuleOp module,
                                 const Target &target) {
  WalkResult result = module.walk([&](Operation *op) -> WalkResult {
    if (!op->getName().getDialectNamespace().starts_with("nv"))
      return success();
    return emitError(op->getLoc())
           << "'" << op->getName() << "' does not exist on " << target.name
           << "; use ops of the gpu dialect";
  });
  return failure(result.wasInterrupted());
}

LogicalResult heddle::lowerKernels(ModuleOp module, Compilation &state) {
  const CompileOptions &options = state.options;
  auto all = module.getOps<gpu::GPUModuleOp>();
  if (all.empty())
    return success();
  for (gpu::GPUModuleOp kernels : all)
    options.forCpu ? lowerAsserts(kernels) : requestUnrolling(kernels);
  if (failed(runPasses(module,
                       "gpu.module(expand-strided-metadata,lower-affine,"
                       "arith-expand,convert-scf-to-cf)")))
    return failure();
  bool isAmd = !options.forCpu && options.target->vendor == Vendor::Amd;
  for (gpu::GPUModuleOp kernels : all) {
    if (failed(lowerAllReduce(kernels, *options.target)))
      return failure();
    lowerShuffles(kernels);
    if ((options.forCpu &&
         failed(lowerForCpu(kernels, state.program.syncSites))) ||
        (isAmd && failed(checkVendor(kernels, *options.target))))
      return failure();
  }
  // The general lowering of math would win over the calls of ROCm's library.
  std::string lowering =
      isAmd ? "convert-gpu-to-rocdl{runtime=HIP allowed-dialects=arith,cf,"
              "complex,func,index,memref,ub,vector chipset=" +
                  options.target->name.str() + "}"
            : "convert-gpu-to-nvvm";
  return runPasses(module,
                   "gpu.module(" + lowering +
                       ",convert-math-to-llvm,reconcile-unrealized-casts)");
}

/// The intrinsic that does exactly what the libdevice function `name` does.
static llvm::Intrinsic::ID findIntrinsic(StringRef name) {
  if (!name.consume_front("__nv_"))
    return llvm::Intrinsic::not_intrinsic;
  name.consume_back("f");
  return llvm::StringSwitch<llvm::Intrinsic::ID>(name)
      .Case("fma", llvm::Intrinsic::fma)
      .Case("fabs", llvm::Intrinsic::fabs)
      .Case("fmax", llvm::Intrinsic::maxnum)
      .Case("fmin", llvm::Intrinsic::minnum)
      .Case("sqrt", llvm::Intrinsic::sqrt)
      .Case("floor", llvm::Intrinsic::floor)
      .Case("ceil", llvm::Intrinsic::ceil)
      .Case("trunc", llvm::Intrinsic::trunc)
      .Case("rint", llvm::Intrinsic::roundeven)
      .Case("copysign", llvm::Intrinsic::copysign)
      .Default(llvm::Intrinsic::not_intrinsic);
}

static void refine(llvm::Module &module, const CompileOptions &options,
                   ArrayRef<KernelInfo> kernels) {
  for (llvm::Function &function : llvm::make_early_inc_range(module)) {
    // Plain arithmetic should not need a CUDA toolkit.
    if (llvm::Intrinsic::ID id = findIntrinsic(function.getName())) {
      function.replaceAllUsesWith(llvm::Intrinsic::getOrInsertDeclaration(
          &module, id, function.getReturnType()));
      function.eraseFromParent();
      continue;
    }
    bool isLaunched = llvm::any_of(kernels, [&](const KernelInfo &kernel) {
      return kernel.name == function.getName();
    });
    if (!function.isDeclaration() && !isLaunched) {
      function.setLinkage(llvm::GlobalValue::InternalLinkage);
      function.setComdat(nullptr);
    }
    for (llvm::Instruction &instruction : llvm::instructions(function))
      if (options.fuseMultiplyAdd && isa<llvm::BinaryOperator>(instruction) &&
          isa<llvm::FPMathOperator>(instruction))
        instruction.setHasAllowContract(true);
  }
  for (llvm::GlobalVariable &global : module.globals()) {
    bool isShared =
        global.getAddressSpace() == llvm::NVPTXAS::ADDRESS_SPACE_SHARED;
    // An array of no bytes is the dynamic shared memory, which has no home
    // here.
    if (isShared && global.getValueType()->isEmptyTy() &&
        global.getName().starts_with("__dynamic_shmem__")) {
      global.setInitializer(nullptr);
      global.setLinkage(llvm::GlobalValue::ExternalLinkage);
    } else if (!global.isDeclaration()) {
      global.setLinkage(llvm::GlobalValue::InternalLinkage);
    }
    if (isShared)
      global.setAlignment(std::max(global.getAlign().valueOrOne(),
                                   llvm::Align(options.target->vectorBytes)));
  }
}

SharedLayout heddle::layOutShared(llvm::Function &kernel) {
  SharedLayout layout;
  for (llvm::GlobalVariable &global : kernel.getParent()->globals()) {
    if (global.getAddressSpace() != llvm::NVPTXAS::ADDRESS_SPACE_SHARED)
      continue;
    llvm::convertUsersOfConstantsToInstructions(&global, &kernel);
    if (llvm::none_of(global.users(), [&](llvm::User *user) {
          auto *instruction = dyn_cast<llvm::Instruction>(user);
          return instruction && instruction->getFunction() == &kernel;
        }))
      continue;
    llvm::Align alignment = global.getAlign().valueOrOne();
    int64_t offset = llvm::alignTo(layout.staticBytes, alignment);
    layout.variables.emplace_back(&global, offset);
    layout.staticBytes = llvm::alignTo(
        offset + kernel.getDataLayout().getTypeAllocSize(global.getValueType()),
        alignment);
  }
  return layout;
}

std::unique_ptr<llvm::Module>
heddle::translateKernels(gpu::GPUModuleOp module, Compilation &state,
                         llvm::LLVMContext &context) {
  std::unique_ptr<llvm::Module> kernels = translate(module, context);
  if (!kernels)
    return nullptr;
  refine(*kernels, state.options, state.program.kernels);
  for (KernelInfo &kernel : state.program.kernels)
    if (llvm::Function *function = kernels->getFunction(kernel.name))
      kernel.staticWorkgroupBytes = layOutShared(*function).staticBytes;
  return kernels;
}
