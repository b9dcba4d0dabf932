#ifndef HEDDLE_EXECUTION_EXECUTABLE_H
#define HEDDLE_EXECUTION_EXECUTABLE_H

#include "heddle/Codegen/Compile.h"
#include "heddle/Execution/Array.h"
#include "heddle/Runtime/Device.h"

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace heddle {

/// What one run left behind.
struct Outputs {
  /// Scalar arguments are as they were given.
  std::vector<Array> arguments, results;
  /// Each distinct launch, with the number of times that it ran.
  std::vector<std::pair<runtime::Launch, int64_t>> launches;
};

/// A compiled program, loaded into this process. It does not use MLIR's
/// context, so it can be made and run while another thread does.
class Executable {
public:
  using Symbol = std::pair<llvm::StringRef, void *>;

  /// Takes `program`'s host module. With `quickly`, it spends less on the code.
  static llvm::Expected<Executable> load(CompiledProgram &program, bool quickly,
                                         llvm::ArrayRef<Symbol> symbols = {});

  /// Copies `inputs` to `device`, runs, and copies everything back.
  llvm::Expected<Outputs> run(runtime::Device &device,
                              llvm::ArrayRef<Array> inputs) const;

  runtime::Program &getProgram() const { return *program; }
  const Signature &getSignature() const { return signature; }

private:
  std::shared_ptr<llvm::orc::LLJIT> jit;
  runtime::Program *program = nullptr;
  Signature signature;
};

} // namespace heddle

#endif // HEDDLE_EXECUTION_EXECUTABLE_H
