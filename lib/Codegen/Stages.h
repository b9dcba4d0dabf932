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

/// The word by which the runtime knows the program; see `heddleBegin`.
constexpr llvm::StringLiteral kTokenSymbol = "heddle_token";

/// What the passes of one compilation share.
struct Compilation {
  std::string entry;
  CompileOptions options;
  CompiledProgram program = {};
};

/// Runs the textual pass `pipeline` on `op`.
mlir::LogicalResult runPasses(mlir::Operation *op, llvm::StringRef pipeline);

/// Whether `op` runs on the device.
bool isOnDevice(mlir::Operation *op);

/// Puts all buffers that kernels can see on the device, and all work on one
/// stream.
void lowerHostMemory(mlir::ModuleOp module);

/// Whether `copy` is the host's, and of whole buffers, so that the device's own
/// copy can do it.
bool isDeviceCopy(mlir::memref::CopyOp copy);
void lowerDeviceCopies(mlir::ModuleOp module);

/// Turns an atomic that no hardware has into a loop.
void expandAtomic(mlir::memref::AtomicRMWOp atomic);

/// Lowers linalg, copies and vector transfers to loops and simple accesses.
mlir::LogicalResult lowerToLoops(mlir::ModuleOp module, bool keepsDeviceCopies);

/// Moves each launch's body to a `gpu.func`, with warp ops as shuffles.
mlir::LogicalResult outlineKernels(mlir::ModuleOp module,
                                   const CompileOptions &options);

/// Tells each kernel which of its buffers are distinct, and aligned, in all its
/// launches.
void describeParameters(mlir::ModuleOp module, const Target &target);

/// Places the intermediates of `entry` in one workspace, which becomes its last
/// argument, and frees after their last use those that have no place there.
/// Returns the workspace's bytes.
int64_t planWorkspace(mlir::func::FuncOp entry);

/// Gives kernels plain parameters, and turns launches into runtime calls.
mlir::LogicalResult lowerLaunches(mlir::ModuleOp module,
                                  const CompileOptions &options,
                                  std::vector<KernelInfo> &kernels);

/// Adds the function `kBodySymbol`, which calls `entry` as `signature` says.
void addBody(mlir::func::FuncOp entry, const CompiledProgram &program);

/// Replaces `print` by a call of the C library.
void lowerPrint(mlir::gpu::PrintfOp print);

/// Makes a failed `cf.assert` in `root` end the run with its message.
void lowerAsserts(mlir::Operation *root);

/// Tells LLVM which loops to unroll, and how far.
void requestUnrolling(mlir::gpu::GPUModuleOp module);

/// Has each compare-and-swap of floats in the LLVM dialect work on their bits.
void exchangeBits(mlir::Operation *module);

/// Makes all shuffles 32 bits wide.
void lowerShuffles(mlir::gpu::GPUModuleOp module);

/// Takes the tokens out of the arguments and results of `entry`.
void dropTokenParameters(mlir::func::FuncOp entry);

/// Turns barriers, shuffles and prints into calls to the CPU device.
mlir::LogicalResult lowerForCpu(mlir::gpu::GPUModuleOp module,
                                const Target &target,
                                std::vector<mlir::Location> &syncSites);

/// Takes each `gpu.module` to the LLVM dialect: for NVPTX, even if it is for
/// the CPU device, or else for AMD.
mlir::LogicalResult lowerKernels(mlir::ModuleOp module, Compilation &state);

/// Translates a module that `lowerKernels` left.
std::unique_ptr<llvm::Module> translateKernels(mlir::gpu::GPUModuleOp module,
                                               Compilation &state,
                                               llvm::LLVMContext &context);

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

/// Whether there is a `ptxas`.
bool canAssemble();

/// Links what `kernels` needs of the bitcode library at `path`. Returns false
/// if there is none.
bool linkLibrary(llvm::Module &kernels, llvm::StringRef path);

/// Compiles each `gpu.module` by itself, on all cores, and sets the program's
/// `device` and `assembly`.
mlir::LogicalResult compileForGpu(mlir::ModuleOp module, Compilation &state);

/// Makes each kernel a `runtime::CpuEntry` of the same name.
mlir::LogicalResult finishForCpu(llvm::Module &kernels, mlir::Location loc,
                                 llvm::ArrayRef<KernelInfo> infos);

/// Replaces `kernel` by a `runtime::CpuEntry` that suspends after each wait.
void makeResumable(llvm::Function &kernel);

/// Takes the host code to the LLVM dialect.
mlir::LogicalResult lowerHost(mlir::ModuleOp module);

/// Translates that, and routes its accesses through the runtime.
std::unique_ptr<llvm::Module> translateHost(mlir::ModuleOp module,
                                            const CompileOptions &options,
                                            llvm::LLVMContext &context);

/// Notes on the program's globals what `translateGlobals` needs, and takes
/// their data out of the way of MLIR's lowering, which would handle each
/// element.
void prepareGlobals(mlir::ModuleOp module);

/// Gives the globals of `host` their data, and replaces their uses by their
/// copies on the device.
void translateGlobals(mlir::ModuleOp module, llvm::Module &host);

/// Adds `kProgramSymbol` to the program's host module, and hides all else.
void finishHost(CompiledProgram &program, const CompileOptions &options);

/// A machine for `triple`, or null if LLVM lacks that back end.
std::unique_ptr<llvm::TargetMachine> makeMachine(llvm::StringRef triple,
                                                 llvm::StringRef chip,
                                                 llvm::StringRef features);

/// Makes each masked load and store one for each element.
void splitMaskedAccesses(llvm::Function &function);

/// Compares in 32 bits where both sides fit.
void narrowComparisons(llvm::Function &function, llvm::ScalarEvolution &ranges);

std::string emitCode(llvm::Module &module, llvm::TargetMachine &machine,
                     llvm::CodeGenFileType type);

/// Sends the calls of `from`, if the module declares that, to `to`.
void redirect(llvm::Module &module, llvm::StringRef from, llvm::StringRef to);

} // namespace heddle

#endif // HEDDLE_LIB_CODEGEN_STAGES_H
