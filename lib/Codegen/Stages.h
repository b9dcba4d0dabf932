// The stages of compilation, in the order in which they run.

#ifndef HEDDLE_LIB_CODEGEN_STAGES_H
#define HEDDLE_LIB_CODEGEN_STAGES_H

#include "heddle/Analysis/Access.h"
#include "heddle/Codegen/Compile.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace llvm {
class ScalarEvolution;
} // namespace llvm

namespace heddle {

constexpr llvm::StringLiteral kBodySymbol = "heddle_body";

/// Runs the textual pass `pipeline` on `op`.
mlir::LogicalResult runPasses(mlir::Operation *op, llvm::StringRef pipeline);

/// Whether `op` runs on the device.
bool isOnDevice(mlir::Operation *op);

/// Whether anything may read, or write to, `buffer` or a view of it.
bool mayBeRead(mlir::Value buffer);
bool mayBeWritten(mlir::Value buffer);

/// Puts all buffers that kernels can see on the device, and all work on one
/// stream.
void lowerHostMemory(mlir::ModuleOp module);

/// Leaves the host's copies of whole buffers to the device.
void lowerHostCopies(mlir::ModuleOp module);

/// Turns an atomic that no hardware has into a loop.
void expandAtomic(mlir::memref::AtomicRMWOp atomic);

/// Lowers linalg, copies and vector transfers to loops and simple accesses.
mlir::LogicalResult lowerToLoops(mlir::ModuleOp module);

/// Moves each launch's body to a `gpu.func`, with warp ops as shuffles.
mlir::LogicalResult outlineKernels(mlir::ModuleOp module,
                                   const CompileOptions &options);

/// Gives kernels plain parameters, and turns launches into runtime calls.
mlir::LogicalResult lowerLaunches(mlir::ModuleOp module,
                                  const CompileOptions &options,
                                  std::vector<KernelInfo> &kernels);

/// Adds the function `kBodySymbol`, which calls `entry` as `signature` says.
void addBody(mlir::func::FuncOp entry, const Signature &signature);

/// Replaces `print` by a call of the C library.
void lowerPrint(mlir::gpu::PrintfOp print);

/// Makes a failed `cf.assert` in `root` end the run with its message.
void lowerAsserts(mlir::Operation *root);

/// Tells LLVM which loops to unroll, and how far.
void requestUnrolling(mlir::gpu::GPUModuleOp module);

/// Has each compare-and-swap of floats in the LLVM dialect work on their bits.
void exchangeBits(mlir::Operation *module);

/// Makes all shuffles of scalars 32 bits wide.
void lowerShuffles(mlir::gpu::GPUModuleOp module);

/// Turns barriers, shuffles and prints into calls to the CPU device.
mlir::LogicalResult lowerForCpu(mlir::gpu::GPUModuleOp module,
                                std::vector<mlir::Location> &syncSites);

/// Lowers all `gpu.module`s, and erases them. For the CPU device too, the
/// result is LLVM IR for NVPTX.
std::unique_ptr<llvm::Module> translateKernels(mlir::ModuleOp module,
                                               const CompileOptions &options,
                                               CompiledProgram &program);

/// The workgroup variables that `kernel` uses, each with its offset. The
/// dynamic one, a declaration, goes after all others.
struct SharedLayout {
  llvm::SmallVector<std::pair<llvm::GlobalVariable *, int64_t>> variables;
  int64_t staticBytes = 0;
};
SharedLayout layOutShared(llvm::Function &kernel);

/// Translates a module of the LLVM dialect, or names an op that is not of it.
std::unique_ptr<llvm::Module> translate(mlir::Operation *module,
                                        llvm::LLVMContext &context);

/// Supply what kernels call of each vendor's libraries.
mlir::LogicalResult linkForNvidia(llvm::Module &kernels, mlir::Location loc);
mlir::LogicalResult linkForAmd(llvm::Module &kernels, const Target &target,
                               mlir::Location loc);

/// Links what `kernels` needs of the bitcode library at `path`. Returns false
/// if there is none.
bool linkLibrary(llvm::Module &kernels, llvm::StringRef path);

/// Sets the program's `device` and `assembly`.
mlir::LogicalResult finishForGpu(std::unique_ptr<llvm::Module> kernels,
                                 const Target &target, mlir::Location loc,
                                 CompiledProgram &program);

/// Makes each kernel a `runtime::CpuEntry` of the same name.
mlir::LogicalResult finishForCpu(llvm::Module &kernels, mlir::Location loc,
                                 llvm::ArrayRef<KernelInfo> infos);

/// Replaces `kernel` by a `runtime::CpuEntry` that suspends after each wait.
void makeResumable(llvm::Function &kernel);

/// Lowers the host code, and routes its accesses through the runtime.
std::unique_ptr<llvm::Module> translateHost(mlir::ModuleOp module,
                                            const CompileOptions &options,
                                            llvm::LLVMContext &context);

/// Adds `kProgramSymbol` to the program's host module, and hides all else.
void finishHost(CompiledProgram &program, const CompileOptions &options);

/// A machine for `triple`, or null if LLVM lacks that back end.
std::unique_ptr<llvm::TargetMachine> makeMachine(llvm::StringRef triple,
                                                 llvm::StringRef chip,
                                                 llvm::StringRef features);

/// Compares in 32 bits where both sides fit.
void narrowComparisons(llvm::Function &function, llvm::ScalarEvolution &ranges);

std::string emitCode(llvm::Module &module, llvm::TargetMachine &machine,
                     llvm::CodeGenFileType type);

/// Sends the calls of `from`, if the module declares that, to `to`.
void redirect(llvm::Module &module, llvm::StringRef from, llvm::StringRef to);

} // namespace heddle

#endif // HEDDLE_LIB_CODEGEN_STAGES_H
