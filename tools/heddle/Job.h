#ifndef HEDDLE_TOOLS_HEDDLE_JOB_H
#define HEDDLE_TOOLS_HEDDLE_JOB_H

#include "Files.h"
#include "Options.h"
#include "heddle/Codegen/Compile.h"
#include "heddle/Execution/Executable.h"
#include "heddle/Execution/Inputs.h"
#include "llvm/Support/SourceMgr.h"

namespace heddle {

enum class Status : uint8_t { Done = 0, Fault = 1, Refused = 2 };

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
  mlir::LogicalResult map();
  mlir::FailureOr<std::vector<Array>> getArrays() const;
  CompileOptions getCompileOptions() const;
  mlir::FailureOr<CompiledProgram> compile(const CompileOptions &settings);
  /// Compiles the program, and links it into this process.
  mlir::FailureOr<Executable> link(const CompileOptions &settings);

  const Options &options;
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  llvm::SourceMgr sources;
  const Target *target = &getDefaultTarget();
  mlir::OwningOpRef<mlir::ModuleOp> program, schedule;
  /// Empty if the command needs none and the program has no single one.
  std::string entry;
  std::vector<Input> inputs;

private:
  mlir::OwningOpRef<mlir::ModuleOp> parse(llvm::StringRef path);
  mlir::LogicalResult findEntry();
  mlir::LogicalResult bindInputs(mlir::func::FuncOp function);

  std::optional<mlir::SourceMgrDiagnosticHandler> handler;
};

Status mapCommand(Job &job);
Status compileCommand(Job &job);
Status runCommand(Job &job);
Status checkCommand(Job &job);
Status explainCommand(Job &job);
Status benchCommand(Job &job);
Status bridgeCommand(Job &job);

} // namespace heddle

#endif // HEDDLE_TOOLS_HEDDLE_JOB_H
