#ifndef HEDDLE_CODEGEN_COMPILE_H
#define HEDDLE_CODEGEN_COMPILE_H

#include "heddle/Codegen/Signature.h"
#include "heddle/Target/Target.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

namespace mlir {
class PassManager;
} // namespace mlir

namespace heddle {

struct CompileOptions {
  const Target *target = &getDefaultTarget();
  /// Compiles kernels for the CPU device instead of the target.
  bool forCpu = false;
  bool fuseMultiplyAdd = true;
  /// Makes each loop on the CPU poll `heddleInterrupted`.
  bool interruptible = false;
  /// Lets host code use the CPU device's memory directly.
  bool sharesMemory = false;
  /// Called when kernels are outlined and every access to memory is a simple
  /// load, store or atomic, while parallel loops still stand.
  std::function<mlir::LogicalResult(mlir::ModuleOp)> instrument;
  /// Called with the passes before they run, to time them or print their IR.
  std::function<mlir::LogicalResult(mlir::PassManager &)> observePasses;
};

struct KernelInfo {
  std::string name;
  mlir::Location loc;
  int64_t staticWorkgroupBytes = 0;
  /// No launch of it is larger along any axis.
  Dim3 maxGrid = {1, 1, 1}, maxBlock = {1, 1, 1};
};

/// The name of the `runtime::Program` in a compiled module.
constexpr llvm::StringLiteral kProgramSymbol = "heddle_program";

struct CompiledProgram {
  std::unique_ptr<llvm::LLVMContext> context;
  /// The host code, with the CPU device's kernels; not yet optimised.
  std::unique_ptr<llvm::Module> host;
  /// The GPU's kernels, optimised, and their PTX or AMD assembly.
  std::unique_ptr<llvm::Module> device;
  std::string assembly;
  Signature signature;
  std::vector<KernelInfo> kernels;
  /// Where the CPU device's barriers stand, by site number.
  std::vector<mlir::Location> syncSites;
  /// Of the one allocation that holds the intermediates of static size.
  int64_t workspaceBytes = 0;
};

/// Compiles the function `entry` of a mapped, bufferized module, which is left
/// in pieces.
mlir::FailureOr<CompiledProgram> compile(mlir::ModuleOp module,
                                         llvm::StringRef entry,
                                         const CompileOptions &options);

/// Adds every dialect, extension and translation that Heddle's tools accept.
void registerEverything(mlir::DialectRegistry &registry);

/// Readies LLVM's code generators; safe to call from any thread.
void initializeBackends();

/// Runs LLVM's pipeline of the given level, 0 to 3, on `module`.
void optimize(llvm::Module &module, llvm::TargetMachine &machine,
              unsigned level);

/// Only tidies, which suits code that spends its time in the checker.
void optimizeQuickly(llvm::Module &module, llvm::TargetMachine &machine);

} // namespace heddle

#endif // HEDDLE_CODEGEN_COMPILE_H
