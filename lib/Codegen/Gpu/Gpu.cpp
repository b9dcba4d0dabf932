// From the kernels' LLVM IR to the assembly of either vendor.

#include "Codegen/Stages.h"
#include "heddle/Codegen/Object.h"
#include "mlir/IR/Threading.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Transforms/IPO/Internalize.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/LowerAtomic.h"

using namespace llvm;
using namespace heddle;

bool heddle::linkLibrary(Module &kernels, StringRef path) {
  SMDiagnostic error;
  std::unique_ptr<Module> library =
      getLazyIRFileModule(path, error, kernels.getContext());
  if (!library || library->empty())
    return false;
  library->setTargetTriple(kernels.getTargetTriple());
  library->setDataLayout(kernels.getDataLayout());
  return !Linker::linkModules(
      kernels, std::move(library), Linker::LinkOnlyNeeded,
      [](Module &linked, const StringSet<> &added) {
        internalizeModule(linked, [&](const GlobalValue &value) {
          return !added.contains(value.getName());
        });
      });
}

/// A thread's own memory has no compare-and-swap, and needs none.
static void lowerPrivateExchanges(Module &kernels) {
  for (Function &function : kernels)
    for (Instruction &instruction :
         make_early_inc_range(instructions(function)))
      if (auto *exchange = dyn_cast<AtomicCmpXchgInst>(&instruction);
          exchange && isa<AllocaInst>(getUnderlyingObject(
                          exchange->getPointerOperand(), /*MaxLookup=*/0)))
        lowerAtomicCmpXchgInst(exchange);
}

/// Refuses what the driver would refuse only when it loads the code.
static LogicalResult checkLoadable(const Module &kernels,
                                   const Compilation &state,
                                   mlir::Location loc) {
  const heddle::Target &target = *state.options.target;
  for (const Function &function : kernels)
    if (function.isDeclaration() && !function.isIntrinsic() &&
        !function.use_empty() &&
        (target.vendor != Vendor::Nvidia ||
         !is_contained({"malloc", "free", "vprintf", "__assertfail"},
                       function.getName())))
      return mlir::emitError(loc)
             << "a kernel calls '" << function.getName()
             << "', which has no body; define it in the module";
  for (const KernelInfo &kernel : state.program.kernels)
    if (kernels.getFunction(kernel.name) &&
        kernel.staticWorkgroupBytes > target.maxStaticWorkgroupBytes)
      return mlir::emitError(kernel.loc)
             << "this kernel has " << kernel.staticWorkgroupBytes
             << " bytes of static workgroup memory, and " << target.name
             << " allows " << target.maxStaticWorkgroupBytes
             << "; use gpu.dynamic_shared_memory";
  return success();
}

namespace {
/// LLVM's back end for the target, for one thread.
class Backend {
public:
  Backend(const heddle::Target &target, LLVMContext &context,
          mlir::Location loc);
  ~Backend() { context.setDiagnosticHandlerCallBack(outer); }

  void adopt(Module &module) const {
    module.setTargetTriple(machine->getTargetTriple());
    module.setDataLayout(machine->createDataLayout());
  }
  /// Rewrites `module`.
  LogicalResult emit(Module &module, std::string &assembly);

  std::unique_ptr<TargetMachine> machine;

private:
  const heddle::Target &target;
  LLVMContext &context;
  mlir::Location loc;
  std::string errors;
  DiagnosticHandler::DiagnosticHandlerTy outer =
      context.getDiagnosticHandlerCallBack();
};

/// What is left of one `gpu.module`, in no context.
struct Part {
  SmallString<0> bitcode;
  std::string assembly;
};
} // namespace

Backend::Backend(const heddle::Target &target, LLVMContext &context,
                 mlir::Location loc)
    : machine(makeMachine(target.vendor == Vendor::Amd ? "amdgcn-amd-amdhsa"
                                                       : "nvptx64-nvidia-cuda",
                          target.name, target.features)),
      target(target), context(context), loc(loc) {
  // LLVM's own handler would end the process on an error, and warn of each
  // loop that it did not unroll at our request.
  context.setDiagnosticHandlerCallBack(
      [](const DiagnosticInfo *info, void *text) {
        raw_string_ostream stream(*static_cast<std::string *>(text));
        DiagnosticPrinterRawOStream printer(stream);
        if (info->getSeverity() == DS_Error)
          info->print(printer);
      },
      &errors);
}

LogicalResult Backend::emit(Module &module, std::string &assembly) {
  assembly = emitCode(module, *machine, CodeGenFileType::AssemblyFile);
  if (errors.empty())
    return success();
  return mlir::emitError(loc) << "cannot generate code for " << target.name
                              << ": " << StringRef(errors).rtrim();
}

static LogicalResult compilePart(mlir::gpu::GPUModuleOp module, size_t number,
                                 Compilation &state, mlir::Location loc,
                                 Part &part) {
  const heddle::Target &target = *state.options.target;
  LLVMContext context;
  Backend backend(target, context, loc);
  std::unique_ptr<Module> kernels = translateKernels(module, state, context);
  if (!kernels)
    return failure();
  backend.adopt(*kernels);
  bool isAmd = target.vendor == Vendor::Amd;
  if (failed(isAmd ? linkForAmd(*kernels, target, loc)
                   : linkForNvidia(*kernels, loc)))
    return failure();
  optimize(*kernels, *backend.machine, 3);
  // NVPTX claims more of these than it can select, such as those of three
  // elements.
  for (Function &function : *kernels)
    if (!function.isDeclaration())
      splitMaskedAccesses(function);
  lowerPrivateExchanges(*kernels);
  if (failed(checkLoadable(*kernels, state, loc)))
    return failure();
  // All parts' PTX will have one scope.
  for (GlobalObject &object : kernels->global_objects())
    if (object.hasLocalLinkage() ||
        (isa<GlobalVariable>(object) && object.isDeclaration()))
      object.setName(object.getName() + "_part" + Twine(number));
  raw_svector_ostream stream(part.bitcode);
  WriteBitcodeToFile(*kernels, stream);
  return isAmd ? success() : backend.emit(*kernels, part.assembly);
}

LogicalResult heddle::compileForGpu(mlir::ModuleOp module, Compilation &state) {
  const heddle::Target &target = *state.options.target;
  CompiledProgram &program = state.program;
  mlir::Location loc = module.lookupSymbol(state.entry)->getLoc();
  Backend backend(target, *program.context, loc);
  if (!backend.machine)
    return mlir::emitError(loc)
           << "this LLVM was built without a back end for " << target.name;
  auto modules = to_vector(module.getOps<mlir::gpu::GPUModuleOp>());
  std::vector<Part> parts(modules.size());
  if (failed(mlir::failableParallelForEachN(
          module.getContext(), 0, parts.size(), [&](size_t number) {
            return compilePart(modules[number], number, state, loc,
                               parts[number]);
          })))
    return failure();

  program.device = std::make_unique<Module>("heddle", *program.context);
  backend.adopt(*program.device);
  Linker linker(*program.device);
  for (const Part &part : parts) {
    if (linker.linkInModule(
            cantFail(parseBitcodeFile({part.bitcode, ""}, *program.context))))
      return failure();
    // One header serves all.
    program.assembly +=
        program.assembly.empty()
            ? StringRef(part.assembly)
            : StringRef(part.assembly).split(".address_size 64\n").second;
  }
  // LLVM has not read inline assembly, and the driver would refuse it only at a
  // launch.
  if (StringRef(program.assembly).contains("begin inline asm") && canAssemble())
    if (Error error = assemble(program.assembly, target).takeError())
      return mlir::emitError(loc)
             << "the kernels are not valid for " << target.name << ": "
             << toString(std::move(error));
  // AMD's assembly ends in one table of all its kernels.
  return program.assembly.empty()
             ? backend.emit(*CloneModule(*program.device), program.assembly)
             : success();
}
