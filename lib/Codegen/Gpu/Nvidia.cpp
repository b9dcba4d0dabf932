#include "Codegen/Stages.h"
#include "heddle/Codegen/Object.h"
#include "mlir/Target/LLVM/NVVM/Utils.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Signals.h"

#include <fstream>

using namespace heddle;
using llvm::StringRef;

static constexpr llvm::StringLiteral kToolkitRemedy =
    "; install the CUDA toolkit and set CUDA_HOME to it";

/// The path of `file` in the toolkit that the environment names, or else in the
/// one whose `ptxas` is on the PATH.
static std::string findInToolkit(StringRef file) {
  llvm::SmallString<128> path = mlir::NVVM::getCUDAToolkitPath();
  if (path.empty()) {
    auto ptxas = llvm::sys::findProgramByName("ptxas");
    path =
        ptxas
            ? llvm::sys::path::parent_path(llvm::sys::path::parent_path(*ptxas))
            : "/usr/local/cuda";
  }
  llvm::sys::path::append(path, file);
  return std::string(path);
}

/// libdevice's version spends three more instructions on subnormal results.
static void defineFastExp(llvm::Module &kernels) {
  llvm::Function *exp = kernels.getFunction("__nv_fast_expf");
  if (!exp)
    return;
  exp->setName("heddle_fast_exp");
  exp->setLinkage(llvm::GlobalValue::InternalLinkage);
  llvm::IRBuilder<> builder(
      llvm::BasicBlock::Create(kernels.getContext(), "", exp));
  // Only an operand that allows it too is reassociated with this.
  builder.getFastMathFlags().setAllowReassoc();
  builder.getFastMathFlags().setNoSignedZeros();
  llvm::Value *scaled = builder.CreateFMul(
      exp->getArg(0),
      llvm::ConstantFP::get(builder.getFloatTy(), llvm::numbers::log2e));
  builder.CreateRet(builder.CreateIntrinsic(
      builder.getFloatTy(), llvm::Intrinsic::nvvm_ex2_approx_ftz, scaled));
}

mlir::LogicalResult heddle::linkForNvidia(llvm::Module &kernels,
                                          mlir::Location loc) {
  defineFastExp(kernels);
  auto user = llvm::find_if(kernels, [](const llvm::Function &function) {
    return function.getName().starts_with("__nv_");
  });
  if (user == kernels.end())
    return mlir::success();
  std::string name = user->getName().str();
  std::string path = findInToolkit("nvvm/libdevice/libdevice.10.bc");
  if (linkLibrary(kernels, path))
    return mlir::success();
  return mlir::emitError(loc) << "a kernel needs " << name
                              << " from libdevice, which cannot be read from "
                              << path << kToolkitRemedy;
}

bool heddle::canAssemble() {
  return llvm::sys::fs::can_execute(findInToolkit("bin/ptxas"));
}

llvm::Expected<Cubin> heddle::assemble(StringRef ptx, const Target &target) {
  std::string ptxas = findInToolkit("bin/ptxas");
  if (!canAssemble())
    return llvm::createStringError("ptxas is not at " + ptxas + kToolkitRemedy);
  std::array<llvm::SmallString<128>, 3> paths;
  std::array<llvm::FileRemover, 3> removers;
  for (auto [path, remover] : llvm::zip(paths, removers)) {
    if (std::error_code code =
            llvm::sys::fs::createTemporaryFile("heddle", "tmp", path))
      return llvm::createFileError(path, code);
    remover.setFile(path);
    llvm::sys::RemoveFileOnSignal(path);
  }
  auto &[input, output, log] = paths;
  if (!(std::ofstream(input.c_str()) << std::string_view(ptx) << std::flush))
    return llvm::createFileError(input, llvm::errnoAsErrorCode());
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
