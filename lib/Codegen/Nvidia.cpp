#include "Stages.h"
#include "heddle/Codegen/Object.h"
#include "mlir/Target/LLVM/NVVM/Utils.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/FileUtilities.h"

#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Transforms/IPO/Internalize.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace heddle;
using llvm::StringRef;

static constexpr llvm::StringLiteral kToolkitRemedy =
    "; install the CUDA toolkit and set CUDA_HOME to it";

/// The path of `file` in the toolkit that the environment names, or else in the
/// one whose `ptxas` is on the PATH.
static std::string findInToolkit(StringRef file) {
  llvm::SmallString<128> path = mlir::NVVM::getCUDAToolkitPath();
  if (path.empty())
    if (auto ptxas = llvm::sys::findProgramByName("ptxas"))
      path = llvm::sys::path::parent_path(llvm::sys::path::parent_path(*ptxas));
  llvm::sys::path::append(path, file);
  return std::string(path);
}

static mlir::LogicalResult linkLibdevice(llvm::Module &module,
                                         mlir::Location loc) {
  auto user = llvm::find_if(module, [](const llvm::Function &function) {
    return function.getName().starts_with("__nv_");
  });
  if (user == module.end())
    return mlir::success();
  std::string path = findInToolkit("nvvm/libdevice/libdevice.10.bc");
  llvm::SMDiagnostic error;
  std::unique_ptr<llvm::Module> library =
      llvm::getLazyIRFileModule(path, error, module.getContext());
  if (!library)
    return mlir::emitError(loc)
           << "a kernel needs " << user->getName()
           << " from libdevice, which is not at " << path << kToolkitRemedy;
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  return mlir::failure(llvm::Linker::linkModules(
      module, std::move(library), llvm::Linker::LinkOnlyNeeded,
      [](llvm::Module &linked, const llvm::StringSet<> &added) {
        llvm::internalizeModule(linked, [&](const llvm::GlobalValue &value) {
          return !added.contains(value.getName());
        });
      }));
}

/// Refuses what the driver would refuse only when it loads the code.
static mlir::LogicalResult checkLoadable(const CompiledProgram &program,
                                         const Target &target,
                                         mlir::Location loc) {
  for (const llvm::Function &function : *program.device)
    if (function.isDeclaration() && !function.isIntrinsic() &&
        !function.use_empty() &&
        !llvm::is_contained({"malloc", "free", "vprintf", "__assertfail"},
                            function.getName()))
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
  return mlir::success();
}

mlir::LogicalResult heddle::finishForGpu(std::unique_ptr<llvm::Module> kernels,
                                         const Target &target,
                                         mlir::Location loc,
                                         CompiledProgram &program) {
  std::unique_ptr<llvm::TargetMachine> machine =
      makeMachine("nvptx64-nvidia-cuda", target.name, target.features);
  if (!machine)
    return mlir::emitError(loc) << "this LLVM was built without NVPTX";
  kernels->setTargetTriple(machine->getTargetTriple());
  kernels->setDataLayout(machine->createDataLayout());
  if (failed(linkLibdevice(*kernels, loc)))
    return mlir::failure();
  optimize(*kernels, *machine, 3);
  program.device = std::move(kernels);
  if (failed(checkLoadable(program, target, loc)))
    return mlir::failure();
  // The back end rewrites the module that it is given.
  program.ptx = emitCode(*llvm::CloneModule(*program.device), *machine,
                         llvm::CodeGenFileType::AssemblyFile);
  return mlir::success();
}

llvm::Expected<Cubin> heddle::assemble(StringRef ptx, const Target &target) {
  std::string ptxas = findInToolkit("bin/ptxas");
  if (!llvm::sys::fs::can_execute(ptxas))
    return llvm::createStringError("ptxas is not at " + ptxas + kToolkitRemedy);
  std::array<llvm::SmallString<128>, 3> paths;
  std::array<llvm::FileRemover, 3> removers;
  for (auto [path, remover] : llvm::zip(paths, removers)) {
    if (std::error_code code =
            llvm::sys::fs::createTemporaryFile("heddle", "tmp", path))
      return llvm::createFileError(path, code);
    remover.setFile(path);
  }
  auto &[input, output, log] = paths;
  if (llvm::Error error =
          llvm::writeToOutput(input, [&](llvm::raw_ostream &file) {
            file << ptx;
            return llvm::Error::success();
          }))
    return error;
  int status = llvm::sys::ExecuteAndWait(
      ptxas, {ptxas, "-v", "-arch", target.name, input, "-o", output},
      std::nullopt, {std::nullopt, log, log});
  auto read = [](StringRef path) {
    auto buffer = llvm::MemoryBuffer::getFile(path);
    return buffer ? (*buffer)->getBuffer().str() : "";
  };
  if (status != 0)
    return llvm::createStringError("ptxas failed:\n" + read(log));
  return Cubin{read(output), read(log)};
}
