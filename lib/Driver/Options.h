#ifndef HEDDLE_LIB_DRIVER_OPTIONS_H
#define HEDDLE_LIB_DRIVER_OPTIONS_H

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace heddle {

enum class Command : uint8_t {
  Map,
  Compile,
  Run,
  Check,
  Explain,
  Bench,
  Tune,
  Bridge
};
enum class Stage : uint8_t {
  Prepare,
  Partition,
  Configure,
  Schedule,
  Distribute,
  Map
};
enum class Emit : uint8_t { Isa, Ptx, Cubin, Llvm, Object };
enum class DeviceChoice : uint8_t { Auto, Cuda, Cpu };

/// In the folder of a trial, the configurations that it tries.
constexpr const char *kTrialTuning = "tuning.json";

/// The command line. An empty string was not given.
struct Options {
  Command command = Command::Map;
  std::string file, schedule, reference, entry, target;
  std::string inputDir, weights, tuning;
  std::string output, outputDir, symbol, html;
  /// The architecture of the GPU that the Python package found.
  std::string gpu;
  /// Whether the package passes the results' memory, after the arguments.
  bool lendsResults = false;
  std::vector<std::string> inputs;
  /// The whole line, which the tuner repeats for each trial, with the folder in
  /// which that works.
  std::vector<std::string> arguments;
  std::string trial;
  Stage lastStage = Stage::Map;
  Emit emit = Emit::Isa;
  DeviceChoice device = DeviceChoice::Auto;
  uint64_t seed = 0;
  unsigned runs = 1;
  std::optional<double> rtol, atol, timeout, budget;
  bool specialize = true, fuseMultiplyAdd = true;
  bool reassociates = true, allowsTf32 = false;
  unsigned candidate = 0;
  bool inOrder = false, json = false, counters = false, candidates = false;

  bool hasInputs() const {
    return !inputs.empty() || !inputDir.empty() || !weights.empty();
  }
};

/// Prints what is wrong, and returns nothing, if the line is not valid.
std::optional<Options> parseOptions(int argc, char **argv, const char *version);

} // namespace heddle

#endif // HEDDLE_LIB_DRIVER_OPTIONS_H
