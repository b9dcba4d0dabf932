#include "Stages.h"
#include "heddle/Mapping/Inlining.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/ROCDL/ROCDLToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/Linker/Linker.h"

using namespace mlir;
using namespace heddle;

void heddle::registerEverything(DialectRegistry &registry) {
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerAllPasses();
  registerBuiltinDialectTranslation(registry);
  registerGPUDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
  registerROCDLDialectTranslation(registry);
}

LogicalResult heddle::runPasses(Operation *op, StringRef pipeline) {
  PassManager passes(op->getName());
  passes.enableVerifier(false);
  if (failed(parsePassPipeline(pipeline, passes)))
    return failure();
  return passes.run(op);
}

std::unique_ptr<llvm::Module> heddle::translate(Operation *module,
                                                llvm::LLVMContext &context) {
  exchangeBits(module);
  Operation *unknown = nullptr;
  module->walk([&](Operation *op) {
    // A cast is left only because of some other op, which is the one to name.
    if (op != module &&
        !isa<LLVM::LLVMDialect, NVVM::NVVMDialect, ROCDL::ROCDLDialect>(
            op->getDialect()) &&
        (!unknown || isa<UnrealizedConversionCastOp>(unknown)))
      unknown = op;
  });
  if (!unknown)
    return translateModuleToLLVMIR(module, context, "heddle");
  emitError(unknown->getLoc())
      << "cannot generate code for '" << unknown->getName()
      << "' here; lower it to arith, memref, scf or vector ops first";
  return nullptr;
}

/// Leaves only what `entry` needs, with calls inlined.
static LogicalResult isolate(ModuleOp module, func::FuncOp entry) {
  for (auto symbol : module.getOps<SymbolOpInterface>())
    if (isa<func::FuncOp, memref::GlobalOp>(*symbol))
      symbol.setPrivate();
  entry.setPublic();
  if (failed(runPasses(module, "symbol-dce,inline{default-pipeline=}")))
    return failure();
  inlineCalls(module,
              [](func::CallOp call, func::FuncOp) { return isOnDevice(call); });
  return runPasses(module, "symbol-dce");
}

FailureOr<CompiledProgram> heddle::compile(ModuleOp module, StringRef name,
                                           const CompileOptions &options) {
  module.getContext()
      ->loadDialect<arith::ArithDialect, gpu::GPUDialect, LLVM::LLVMDialect,
                    memref::MemRefDialect, scf::SCFDialect>();
  auto entry = module.lookupSymbol<func::FuncOp>(name);
  Location loc = entry.getLoc();
  CompiledProgram program;
  program.context = std::make_unique<llvm::LLVMContext>();
  std::optional<Signature> signature = Signature::get(entry);
  if (!signature)
    return failure();
  program.signature = *signature;

  if (failed(isolate(module, entry)))
    return failure();
  lowerHostMemory(module);
  for (auto [parameter, argument] :
       llvm::zip(program.signature.arguments, entry.getArguments())) {
    parameter.isRead = parameter.buffer && mayBeRead(argument);
    parameter.isWritten = parameter.buffer && mayBeWritten(argument);
  }
  // Simplifying would hide from the checker the accesses that change no result.
  if (!options.instrument && failed(runPasses(module, "canonicalize")))
    return failure();
  if (!options.instrument)
    lowerHostCopies(module);
  if (failed(lowerToLoops(module)) || failed(outlineKernels(module, options)) ||
      (options.instrument && failed(options.instrument(module))))
    return failure();
  addBody(entry, program.signature);
  if (failed(lowerLaunches(module, options, program.kernels)))
    return failure();

  std::unique_ptr<llvm::Module> kernels =
      translateKernels(module, options, program);
  if (!kernels)
    return failure();
  program.host = translateHost(module, options, *program.context);
  if (!program.host)
    return failure();
  if (!options.forCpu) {
    if (failed(finishForGpu(std::move(kernels), *options.target, loc, program)))
      return failure();
  } else if (failed(finishForCpu(*kernels, loc, program.kernels)) ||
             llvm::Linker::linkModules(*program.host, std::move(kernels))) {
    return failure();
  }
  finishHost(program, options);
  return program;
}
