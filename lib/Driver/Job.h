#ifndef HEDDLE_LIB_DRIVER_JOB_H
#define HEDDLE_LIB_DRIVER_JOB_H

#include "Execution/Running.h"
#include "Files.h"
#include "Options.h"
#include "heddle/Codegen/Compile.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Support/Timing.h"
#include "llvm/Support/SourceMgr.h"

namespace heddle {

enum class Status : uint8_t { Done = 0, Fault = 1, Refused = 2, Internal = 3 };

/// Prints an error that has no place in a source file.
mlir::LogicalResult report(const llvm::Twine &message);
mlir::LogicalResult report(llvm::Error error);

/// The program that a command works on, read and specialised in one way for
/// all commands.
class Job {
public:
  explicit Job(const Options &options);

  /// Reads the program, its schedule and its inputs. Without `needsInputs`, a
  /// command line with none leaves `inputs` empty.
  mlir::LogicalResult load(bool needsInputs);
  /// Reads the program that `--reference` names.
  mlir::OwningOpRef<mlir::ModuleOp> loadReference();
  /// Calls `visit`, if that is given, with each kernel function as it comes to
  /// be configured.
  using Visitor = std::function<void(mlir::func::FuncOp)>;
  mlir::LogicalResult map(const Visitor &visit = {});
  mlir::FailureOr<std::vector<Array>> getArrays() const;
  /// The same, with only what no file holds as it is made, and put in `made`.
  mlir::FailureOr<std::vector<ArrayView>>
  getViews(std::vector<Array> &made) const;
  /// Refuses to write to `path` if a file that the job reads is there.
  mlir::LogicalResult protectSources(llvm::StringRef path) const;
  CompileOptions getCompileOptions() const;
  mlir::FailureOr<CompiledProgram> compile(const CompileOptions &settings);
  /// Compiles the program, and links it into this process.
  mlir::FailureOr<Executable> link(const CompileOptions &settings);

  const Options &options;
  mlir::MLIRContext context;
  llvm::SourceMgr sources;
  const Target *target = &getDefaultTarget();
  mlir::OwningOpRef<mlir::ModuleOp> program, schedule;
  /// Empty if the command needs none and the program has no single one.
  std::string entry;
  std::vector<Input> inputs;
  /// The name of the GPU, if one is to run the program.
  std::string card;

private:
  mlir::OwningOpRef<mlir::ModuleOp> parse(llvm::StringRef path);
  mlir::LogicalResult findEntry();
  mlir::LogicalResult bindInputs(mlir::func::FuncOp function);

  llvm::Expected<Array> getArray(size_t index) const {
    return inputs[index].getArray(options.seed << 16 | index);
  }
  mlir::LogicalResult observe(mlir::PassManager &passes) const;

  mlir::DefaultTimingManager timing;
  mutable mlir::TimingScope timer;
  /// Kept, since timers know a pass by its address, which a later one may
  /// reuse.
  std::optional<mlir::PassManager> mappingPasses;
  std::optional<mlir::SourceMgrDiagnosticHandler> handler;
};

Status mapCommand(Job &job);
Status compileCommand(Job &job);
Status runCommand(Job &job);
Status checkCommand(Job &job);
Status explainCommand(Job &job);
Status benchCommand(Job &job);
Status tuneCommand(Job &job);
Status bridgeCommand(Job &job);

} // namespace heddle

#endif // HEDDLE_LIB_DRIVER_JOB_H
