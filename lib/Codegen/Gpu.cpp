// From the kernels' LLVM IR to the assembly of either vendor.

#include "Stages.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Analysis/ValueTracking.h"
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
static LogicalResult checkLoadable(const CompiledProgram &program,
                                   const heddle::Target &target,
                                   mlir::Location loc) {
  for (const Function &function : *program.device)
    if (function.isDeclaration() && !function.isIntrinsic() &&
        !function.use_empty() &&
        (target.vendor != Vendor::Nvidia ||
         !is_contained({"malloc", "free", "vprintf", "__assertfail"},
                       function.getName())))
      return mlir::emitError(loc)
             << "a kernel calls '" << function.getName()
             << "', which has no body; define it in the module";
  for (const KernelInfo &kernel : program.kernels)
    if (kernel.staticWorkgroupBytes > target.maxStaticWorkgroupBytes)
      return mlir::emitError(kernel.loc)
             << "this kernel has " << kernel.staticWorkgroupBytes
             << " bytes of static workgroup memory, and " << target.name
             << " allows " << target.maxStaticWorkgroupBytes
             << "; use gpu.dynamic_shared_memory";
  return success();
}

LogicalResult heddle::finishForGpu(std::unique_ptr<Module> kernels,
                                   const heddle::Target &target,
                                   mlir::Location loc,
                                   CompiledProgram &program) {
  bool isAmd = target.vendor == Vendor::Amd;
  std::unique_ptr<TargetMachine> machine =
      makeMachine(isAmd ? "amdgcn-amd-amdhsa" : "nvptx64-nvidia-cuda",
                  target.name, target.features);
  if (!machine)
    return mlir::emitError(loc)
           << "this LLVM was built without a back end for " << target.name;
  // LLVM's own handler would end the process on an error, and warn of each
  // loop that it did not unroll at our request.
  std::string errors;
  program.context->setDiagnosticHandlerCallBack(
      [](const DiagnosticInfo *info, void *text) {
        raw_string_ostream stream(*static_cast<std::string *>(text));
        DiagnosticPrinterRawOStream printer(stream);
        if (info->getSeverity() == DS_Error)
          info->print(printer);
      },
      &errors);
  scope_exit restore(
      [&] { program.context->setDiagnosticHandlerCallBack(nullptr); });
  kernels->setTargetTriple(machine->getTargetTriple());
  kernels->setDataLayout(machine->createDataLayout());
  if (failed(isAmd ? linkForAmd(*kernels, target, loc)
                   : linkForNvidia(*kernels, loc)))
    return failure();
  optimize(*kernels, *machine, 3);
  lowerPrivateExchanges(*kernels);
  program.device = std::move(kernels);
  if (failed(checkLoadable(program, target, loc)))
    return failure();
  // The back end rewrites the module that it is given.
  program.assembly = emitCode(*CloneModule(*program.device), *machine,
                              CodeGenFileType::AssemblyFile);
  if (errors.empty())
    return success();
  return mlir::emitError(loc) << "cannot generate code for " << target.name
                              << ": " << StringRef(errors).rtrim();
}
