// The stages from mapped IR to code, each a pass.

#include "Analysis/Aliasing.h"
#include "Expand/Expand.h"
#include "Mapping/Simplify.h"
#include "Passes.h"
#include "Stages.h"
#include "heddle/Mapping/Inlining.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/Linker/Linker.h"

using namespace mlir;
using namespace heddle;

LogicalResult heddle::runPasses(Operation *op, StringRef pipeline) {
  PassManager passes(op->getName());
  passes.enableVerifier(false);
  if (failed(parsePassPipeline(pipeline, passes)))
    return failure();
  return passes.run(op);
}

static func::FuncOp getEntry(ModuleOp module, const Compilation &state) {
  return module.lookupSymbol<func::FuncOp>(state.entry);
}

static LogicalResult isolate(ModuleOp module, Compilation &state) {
  for (auto symbol : module.getOps<SymbolOpInterface>())
    if (isa<func::FuncOp, memref::GlobalOp>(*symbol))
      symbol.setPrivate();
  getEntry(module, state).setPublic();
  bool hasPlainCall = false;
  for (auto function : module.getOps<func::FuncOp>()) {
    // The checker tells launches apart by their kernels.
    if (state.options.instrument)
      function.setNoInline(false);
    hasPlainCall |= function.isPrivate() && !function.getNoInline();
  }
  if (hasPlainCall &&
      failed(runPasses(module, "symbol-dce,inline{default-pipeline=}")))
    return failure();
  inlineCalls(module,
              [](func::CallOp call, func::FuncOp) { return isOnDevice(call); });
  WalkResult nested = module.walk([](Operation *op) -> WalkResult {
    if (!isa<gpu::LaunchOp, gpu::LaunchFuncOp>(op) || !isOnDevice(op))
      return success();
    return emitError(op->getLoc())
           << "a kernel cannot launch another; launch both from the host";
  });
  return nested.wasInterrupted() ? failure() : runPasses(module, "symbol-dce");
}

static LogicalResult expandOps(ModuleOp module, Compilation &state) {
  if (state.options.fuseMultiplyAdd)
    fuseMultiplyAdds(module);
  expandPrints(module);
  expandMath(module);
  if (failed(expandBulkOps(module)) || failed(expandWarpOps(module)))
    return failure();
  if (state.options.forCpu) {
    emulateMatrices(module, state.options.sharesMemory);
    emulateFragments(module);
    emulateWarpgroups(module);
    emulateBulkOps(module);
  }
  return success();
}

static LogicalResult simplifyHost(ModuleOp module, Compilation &state) {
  lowerHostMemory(module);
  // Simplifying would hide from the checker the accesses that change no result,
  // and the run in order takes no risk with it.
  if (!state.options.instrument && !state.options.sharesMemory)
    canonicalize(module);
  return success();
}

static LogicalResult makeLoops(ModuleOp module, Compilation &state) {
  return lowerToLoops(module, /*keepsDeviceCopies=*/!state.options.instrument);
}

static LogicalResult outline(ModuleOp module, Compilation &state) {
  if (failed(outlineKernels(module, state.options)))
    return failure();
  // Each kernel now exists once, however many calls launch it.
  inlineCalls(module, [](func::CallOp call, func::FuncOp callee) {
    return callee.getNoInline() && !isOnDevice(call);
  });
  describeParameters(module, *state.options.target);
  return success();
}

static LogicalResult addInterface(ModuleOp module, Compilation &state) {
  func::FuncOp entry = getEntry(module, state);
  std::optional<Signature> signature = Signature::get(entry);
  if (!signature)
    return failure();
  for (auto [parameter, argument] :
       llvm::zip(signature->arguments, entry.getArguments())) {
    parameter.isRead = parameter.buffer && mayBeRead(argument);
    parameter.isWritten = parameter.buffer && mayBeWritten(argument);
    parameter.isOverwritten =
        entry.getArgAttr(
            argument.getArgNumber(),
            bufferization::BufferizationDialect::kBufferAccessAttrName) ==
        StringAttr::get(module.getContext(), "write");
  }
  state.program.signature = *signature;
  prepareGlobals(module);
  // The checker must see each buffer as an allocation of its own.
  if (!state.options.instrument)
    state.program.workspaceBytes = planWorkspace(entry);
  else if (failed(state.options.instrument(module)))
    return failure();
  addBody(entry, state.program);
  return success();
}

static LogicalResult addCalls(ModuleOp module, Compilation &state) {
  lowerDeviceCopies(module);
  return lowerLaunches(module, state.options, state.program.kernels);
}

static LogicalResult compileKernels(ModuleOp module, Compilation &state) {
  CompiledProgram &program = state.program;
  if (!state.options.forCpu) {
    if (failed(compileForGpu(module, state)))
      return failure();
  } else {
    program.host = std::make_unique<llvm::Module>("heddle", *program.context);
    llvm::Linker linker(*program.host);
    for (auto kernels : module.getOps<gpu::GPUModuleOp>())
      if (auto one = translateKernels(kernels, state, *program.context);
          !one || linker.linkInModule(std::move(one)))
        return failure();
    if (failed(finishForCpu(*program.host, getEntry(module, state).getLoc(),
                            program.kernels)))
      return failure();
  }
  for (auto kernels :
       llvm::make_early_inc_range(module.getOps<gpu::GPUModuleOp>()))
    kernels.erase();
  return success();
}

static LogicalResult compileHost(ModuleOp module, Compilation &state) {
  CompiledProgram &program = state.program;
  std::unique_ptr<llvm::Module> kernels = std::move(program.host);
  if (failed(lowerHost(module)) ||
      !(program.host =
            translateHost(module, state.options, *program.context)) ||
      (kernels && llvm::Linker::linkModules(*program.host, std::move(kernels))))
    return failure();
  finishHost(program, state.options);
  return success();
}

namespace {
struct Stage {
  StringLiteral name, summary;
  LogicalResult (*run)(ModuleOp, Compilation &);
};
} // namespace

static constexpr std::array<Stage, 10> kStages = {{
    {"heddle-isolate", "Keep what the entry needs, with calls inlined",
     isolate},
    {"heddle-expand-ops",
     "Fuse multiply-adds, and expand the ops that a device lacks", expandOps},
    {"heddle-simplify-host",
     "Put all buffers on the device, and all work on one stream", simplifyHost},
    {"heddle-lower-to-loops", "Leave only loops and simple accesses",
     makeLoops},
    {"heddle-outline", "Move each launch's body to a gpu.func", outline},
    {"heddle-add-interface",
     "Plan the workspace, and add the function that the runtime calls",
     addInterface},
    {"heddle-call-runtime",
     "Turn launches and copies into calls of the runtime", addCalls},
    {"heddle-lower-kernels", "Take kernels to the LLVM dialect", lowerKernels},
    {"heddle-compile-kernels", "Compile kernels, and leave the host code",
     compileKernels},
    {"heddle-compile-host",
     "Take the host code to the LLVM dialect, and translate it", compileHost},
}};

namespace {
/// Run by itself, a stage has a compilation of its own, set up by its options.
class StagePass : public PassWrapper<StagePass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(StagePass)

  StagePass(const Stage &stage, Compilation *shared)
      : stage(stage), shared(shared) {}
  StagePass(const StagePass &other)
      : PassWrapper(other), stage(other.stage), shared(other.shared) {}

  StringRef getName() const override { return stage.name; }
  StringRef getArgument() const override { return stage.name; }
  StringRef getDescription() const override { return stage.summary; }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<arith::ArithDialect, cf::ControlFlowDialect,
                    gpu::GPUDialect, linalg::LinalgDialect, LLVM::LLVMDialect,
                    math::MathDialect, memref::MemRefDialect, NVVM::NVVMDialect,
                    scf::SCFDialect, vector::VectorDialect>();
  }
  void runOnOperation() override {
    if (failed(shared ? stage.run(getOperation(), *shared) : runAlone()))
      signalPassFailure();
  }

private:
  LogicalResult runAlone() {
    ModuleOp module = getOperation();
    Compilation state{entry, {}};
    state.program.context = std::make_unique<llvm::LLVMContext>();
    state.options.forCpu = forCpu;
    if (!(state.options.target = findTarget(target)))
      return emitError(module.getLoc(), describeUnknownTarget(target));
    if (func::FuncOp function = getEntry(module, state);
        !function || function.isExternal())
      return emitError(module.getLoc())
             << "there is no function '" << state.entry
             << "'; name one with entry=";
    return stage.run(module, state);
  }

  const Stage &stage;
  Compilation *shared;
  Option<std::string> entry{*this, "entry",
                            llvm::cl::desc("The function to compile"),
                            llvm::cl::init("main")};
  Option<std::string> target{*this, "target", llvm::cl::desc("The GPU"),
                             llvm::cl::init(getDefaultTarget().name.str())};
  Option<bool> forCpu{*this, "cpu",
                      llvm::cl::desc("Compile for the CPU device")};
};
} // namespace

void heddle::registerCodegenPasses() {
  for (const Stage &stage : kStages)
    registerPass(
        [&stage] { return std::make_unique<StagePass>(stage, nullptr); });
}

FailureOr<CompiledProgram> heddle::compile(ModuleOp module, StringRef entry,
                                           const CompileOptions &options) {
  Compilation state{entry.str(), options};
  state.program.context = std::make_unique<llvm::LLVMContext>();
  // LLVM's own handler would exit with the status of a finding.
  state.program.context->setDiagnosticHandlerCallBack(
      [](const llvm::DiagnosticInfo *info, void *) {
        std::string text;
        llvm::raw_string_ostream stream(text);
        llvm::DiagnosticPrinterRawOStream printer(stream);
        info->print(printer);
        if (info->getSeverity() == llvm::DS_Error)
          llvm::reportFatalInternalError(StringRef(text));
      });
  dropTokenParameters(getEntry(module, state));
  if (failed(Signature::get(getEntry(module, state))))
    return failure();
  PassManager passes(module.getContext());
  passes.enableVerifier(false);
  for (const Stage &stage : kStages)
    passes.addPass(std::make_unique<StagePass>(stage, &state));
  if ((options.observePasses && failed(options.observePasses(passes))) ||
      failed(passes.run(module)))
    return failure();
  return std::move(state.program);
}
