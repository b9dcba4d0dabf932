#include "Driver.h"
#include "Guards.h"
#include "Job.h"
#include "llvm/Support/InitLLVM.h"

using namespace heddle;

int heddle::runDriver(int argc, char **argv, const char *version) {
  llvm::InitLLVM init(argc, argv);
  installHandlers();
  std::optional<Options> options = parseOptions(argc, argv, version);
  if (!options)
    return static_cast<int>(Status::Refused);
  constexpr std::array commands = {mapCommand,   compileCommand, runCommand,
                                   checkCommand, explainCommand, benchCommand,
                                   tuneCommand,  bridgeCommand};
  Job job(*options);
  return static_cast<int>(commands[llvm::to_underlying(options->command)](job));
}
