#include "Guards.h"
#include "Job.h"
#include "llvm/Support/InitLLVM.h"

using namespace heddle;

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  installHandlers();
  std::optional<Options> options = parseOptions(argc, argv);
  if (!options)
    return static_cast<int>(Status::Refused);
  constexpr std::array commands = {mapCommand,   compileCommand, runCommand,
                                   checkCommand, explainCommand, benchCommand,
                                   bridgeCommand};
  Job job(*options);
  return static_cast<int>(commands[llvm::to_underlying(options->command)](job));
}
