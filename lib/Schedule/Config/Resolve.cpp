// Completes the configuration that a user gives, or refuses it.

#include "Candidates.h"
#include "Schedule/Emit/Tiles.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace heddle;

namespace {
struct Description {
  StringLiteral name;
  /// What work it can take.
  StringLiteral needs;
  bool splits = false;
};
} // namespace

/// In the order of `Strategy`.
static constexpr std::array<Description, 11> kStrategies = {{
    {"pointwise", "linalg ops that fuse"},
    {"transpose", "no reduction, and an input that is dense along another "
                  "dimension than the output"},
    {"rows", "a reduction that stores no running total", true},
    {"columns", "reductions that go over each row once", true},
    {"contraction",
     "one reduction of two operands, each with parallel "
     "dimensions of its own",
     true},
    {"scan", "a reduction that stores its running total", true},
    {"attention", "a product, a softmax of its rows, and a product with that",
     true},
    {"flat_loop", "a parallel loop with no results"},
    {"nested_loops", "a parallel loop with no results, and another in it"},
    {"reducing_loop", "an scf.parallel with results", true},
    {"table", "a loop whose atomics update one small buffer", true},
}};

static const Description &describe(Strategy strategy) {
  return kStrategies[llvm::to_underlying(strategy)];
}

ConfigAttr heddle::toAttribute(const Config &config, MLIRContext *context) {
  Builder builder(context);
  return ConfigAttr::get(
      context, builder.getStringAttr(describe(config.strategy).name),
      config.tile.empty() ? nullptr : builder.getDenseI64ArrayAttr(config.tile),
      config.warps, config.vector,
      config.isOfTiles() ? std::optional(config.stages) : std::nullopt,
      describe(config.strategy).splits ? std::optional(config.splits)
                                       : std::nullopt);
}

static Config overlay(Config config, ConfigAttr given) {
  if (given.getTile())
    config.tile.assign(given.getTile().asArrayRef());
  config.warps = given.getWarps().value_or(config.warps);
  config.vector = given.getVector().value_or(config.vector);
  config.stages = given.getStages().value_or(config.stages);
  config.splits = given.getSplits().value_or(config.splits);
  return config;
}

/// What no strategy can do, given a `candidate` of the same one.
static std::string findCommonObstacle(const Config &config,
                                      const Config &candidate,
                                      const Target &target) {
  constexpr int64_t largest = 65536;
  if (config.tile.size() != candidate.tile.size() ||
      llvm::any_of(config.tile,
                   [](int64_t size) { return size < 0 || size > largest; }))
    return llvm::formatv("its tile has {0} sizes, of at most {1} each",
                         candidate.tile.size(), largest);
  if (!llvm::isPowerOf2_64(config.warps) ||
      static_cast<uint64_t>(config.warps) >
          uint64_t(target.maxThreads / target.warpSize))
    return llvm::formatv(
        "a block's warps must be a power of two, up to {0} on {1}",
        target.maxThreads / target.warpSize, target.name);
  if (config.vector < 1 || !llvm::isPowerOf2_64(config.vector) ||
      config.vector > candidate.vector)
    return llvm::formatv(
        "a vector must be a power of two, and the types, sizes "
        "and strides here allow at most {0}",
        candidate.vector);
  if (config.stages != 1 && !config.isOfTiles())
    return "it always has stages = 1";
  if (config.stages < 1 || config.stages > kMaxStages)
    return llvm::formatv("it takes from 1 to {0} stages", kMaxStages);
  int64_t most = describe(config.strategy).splits ? largest : 1;
  if (config.splits < 1 || config.splits > most)
    return llvm::formatv("it takes from 1 to {0} splits", most);
  return "";
}

FailureOr<Config>
heddle::resolve(ConfigAttr given, ArrayRef<Config> candidates,
                function_ref<std::string(const Config &)> findObstacle,
                const Target &target, Location loc) {
  if (!given)
    return candidates.front();
  StringRef name = given.getStrategy()
                       ? given.getStrategy().getValue()
                       : StringRef(describe(candidates.front().strategy).name);
  std::string obstacle;
  llvm::SetVector<StringRef> possible;
  // A candidate that has the given sizes also has the rest to go with them.
  for (bool mustAgree : {true, false})
    for (const Config &candidate : candidates) {
      possible.insert(describe(candidate.strategy).name);
      Config config = overlay(candidate, given);
      if (describe(candidate.strategy).name != name ||
          (mustAgree &&
           (config.tile != candidate.tile || config.warps != candidate.warps)))
        continue;
      std::string own = findCommonObstacle(config, candidate, target);
      if (own.empty() && (own = findObstacle(config)).empty())
        return config;
      if (obstacle.empty())
        obstacle = own;
    }
  InFlightDiagnostic error = emitError(loc) << "cannot obey " << given << ": ";
  if (!obstacle.empty())
    return error << "for the strategy '" << name << "', " << obstacle;
  const auto *known = llvm::find_if(
      kStrategies, [&](const Description &one) { return one.name == name; });
  if (known == kStrategies.end())
    error << "there is no strategy '" << name << "'";
  else
    error << "the strategy '" << name << "' needs " << known->needs;
  return error << "; this kernel can use " << llvm::join(possible, ", ");
}
