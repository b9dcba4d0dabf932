// Both devices start from the same LLVM IR, so that running on the CPU tests
// most of the way to the GPU.

#include "Expand/Expand.h"
#include "IR/Contract.h"
#include "Stages.h"
#include "heddle/Codegen/RuntimeCalls.h"
#include "mlir/Dialect/GPU/Transforms/Passes.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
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

/// MLIR gives this mode a clamp of `32 - width`, where 0 is right.
static void lowerShuffleUp(gpu::ShuffleOp op) {
  if (op.getMode() != gpu::ShuffleMode::UP)
    return;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Value unused =
      arith::SubIOp::create(builder, buildInt(builder, 32, 32), op.getWidth());
  Value mask =
      arith::ShRUIOp::create(builder, buildInt(builder, -1, 32), unused);
  Value pair = NVVM::ShflOp::create(
      builder,
      LLVM::LLVMStructType::getLiteral(op.getContext(),
                                       llvm::to_vector(op->getResultTypes())),
      mask, op.getValue(), op.getOffset(), buildInt(builder, 0, 32),
      NVVM::ShflKind::up, builder.getUnitAttr());
  for (int64_t index : {0, 1})
    op->getResult(index).replaceAllUsesWith(
        LLVM::ExtractValueOp::create(builder, pair, index));
  op.erase();
}

/// Gives each attribution the alignment that is assumed of it, and notes on
/// `module` the most that its other workgroup memory may need.
static void alignWorkgroup(gpu::GPUModuleOp module) {
  Builder builder(module);
  int64_t most = 1;
  module.walk([&](Operation *op) {
    most = std::max(most, getContract(op).alignment);
    if (auto needed = dyn_cast_if_present<IntegerAttr>(
            op->removeAttr(kAlignmentAttrName)))
      most = std::max(most, needed.getInt());
    auto assumed = dyn_cast<memref::AssumeAlignmentOp>(op);
    if (!assumed || !isWorkgroupMemory(assumed.getType()))
      return;
    auto kernel = op->getParentOfType<gpu::GPUFuncOp>();
    ArrayRef<BlockArgument> own =
        kernel ? kernel.getWorkgroupAttributions() : ArrayRef<BlockArgument>();
    if (const auto *found = llvm::find(own, assumed.getMemref());
        found != own.end()) {
      auto old =
          dyn_cast_if_present<IntegerAttr>(kernel.getWorkgroupAttributionAttr(
              found - own.begin(), "llvm.align"));
      kernel.setWorkgroupAttributionAttr(
          found - own.begin(), "llvm.align",
          builder.getI64IntegerAttr(std::max<int64_t>(old ? old.getInt() : 1,
                                                      assumed.getAlignment())));
    } else {
      most = std::max<int64_t>(most, assumed.getAlignment());
    }
  });
  // The CPU device's stand-ins for matrix ops state their needs themselves.
  module.walk([&](vector::LoadOp op) {
    most = std::max<int64_t>(most, op.getAlignment().value_or(1));
  });
  module.walk([&](vector::StoreOp op) {
    most = std::max<int64_t>(most, op.getAlignment().value_or(1));
  });
  module->setAttr(kAlignmentAttrName, builder.getI64IntegerAttr(most));
}

LogicalResult heddle::lowerKernels(ModuleOp module, Compilation &state) {
  const CompileOptions &options = state.options;
  auto all = module.getOps<gpu::GPUModuleOp>();
  if (all.empty())
    return success();
  for (gpu::GPUModuleOp kernels : all) {
    alignWorkgroup(kernels);
    keepExtremes(kernels);
    options.forCpu ? lowerAsserts(kernels) : requestUnrolling(kernels);
  }
  if (failed(runPasses(module,
                       "gpu.module(expand-strided-metadata,lower-affine,"
                       "arith-expand,convert-scf-to-cf)")))
    return failure();
  bool isAmd = !options.forCpu && options.target->vendor == Vendor::Amd;
  for (gpu::GPUModuleOp kernels : all) {
    if (failed(lowerAllReduce(kernels, *options.target)))
      return failure();
    lowerShuffles(kernels);
    if (!options.forCpu && !isAmd)
      kernels.walk(lowerShuffleUp);
    if ((options.forCpu && failed(lowerForCpu(kernels, *options.target,
                                              state.program.syncSites))) ||
        (isAmd && failed(checkVendor(kernels, *options.target))))
      return failure();
  }
  // The general lowering of math would win over the calls of ROCm's library.
  std::string lowering =
      isAmd ? "convert-gpu-to-rocdl{runtime=HIP allowed-dialects=arith,cf,"
              "complex,func,index,memref,ub,vector chipset=" +
                  options.target->name.str() + "}"
            : "convert-gpu-to-nvvm";
  // Some ops of that dialect become inline assembly.
  if (!isAmd && !options.forCpu)
    lowering += ",convert-nvvm-to-llvm";
  // The lowering drops the attributes that pass the tensor maps by value.
  llvm::StringMap<DictionaryAttr> byValue;
  module.walk([&](gpu::GPUFuncOp kernel) {
    if (unsigned count = kernel.getNumArguments();
        count != 0 && kernel.getArgAttr(count - 1, "llvm.byval"))
      byValue[kernel.getName()] = kernel.getArgAttrDict(count - 1);
  });
  if (failed(runPasses(
          module, "gpu.module(" + lowering +
                      ",convert-math-to-llvm,reconcile-unrealized-casts)")))
    return failure();
  for (gpu::GPUModuleOp kernels : all)
    for (auto kernel : kernels.getOps<LLVM::LLVMFuncOp>())
      if (DictionaryAttr attributes = byValue.lookup(kernel.getName()))
        kernel.setArgAttrs(kernel.getNumArguments() - 1, attributes);
  return success();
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

static void refine(llvm::Module &module, int64_t sharedAlignment,
                   ArrayRef<KernelInfo> kernels) {
  for (llvm::Function &function : llvm::make_early_inc_range(module)) {
    // Plain arithmetic should not need a CUDA toolkit.
    if (llvm::Intrinsic::ID id =
            function.getIntrinsicID() == llvm::Intrinsic::fmuladd
                ? llvm::Intrinsic::fma
                : findIntrinsic(function.getName())) {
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
    // No back end may choose for itself what to fuse.
    for (llvm::Instruction &instruction : llvm::instructions(function))
      if (isa<llvm::FPMathOperator>(instruction))
        instruction.setHasAllowContract(false);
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
                                   llvm::Align(sharedAlignment)));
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
  auto needed =
      dyn_cast_if_present<IntegerAttr>(module->removeAttr(kAlignmentAttrName));
  std::unique_ptr<llvm::Module> kernels = translate(module, context);
  if (!kernels)
    return nullptr;
  refine(
      *kernels,
      std::max(state.options.target->vectorBytes, needed ? needed.getInt() : 1),
      state.program.kernels);
  for (KernelInfo &kernel : state.program.kernels)
    if (llvm::Function *function = kernels->getFunction(kernel.name))
      kernel.staticWorkgroupBytes = layOutShared(*function).staticBytes;
  return kernels;
}
