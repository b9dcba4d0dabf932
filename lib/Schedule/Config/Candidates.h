// The configurations that a piece of work can be built from.

#ifndef HEDDLE_LIB_SCHEDULE_CONFIG_CANDIDATES_H
#define HEDDLE_LIB_SCHEDULE_CONFIG_CANDIDATES_H

#include "Schedule/Strategies/Strategies.h"

namespace heddle {

/// Best first, with at least one for each strategy that can build the work.
/// The builder may be left with ops that nothing uses.
using Candidates = llvm::SmallVector<Config>;
Candidates listCandidates(KernelBuilder &builder, const Kernel &kernel);
Candidates listCandidates(KernelBuilder &builder, const Nest &nest);

Candidates listCandidates(KernelBuilder &builder,
                          const AttentionKernel &kernel);
/// Empty unless `kernel` is a contraction.
Candidates listContractions(const Kernel &kernel, const Target &target);

/// Why `config`, of a strategy that is among the candidates, cannot be built;
/// or an empty string.
std::string findObstacle(const Config &config, const Kernel &kernel,
                         const Target &target);
std::string findObstacle(const Config &config, const Nest &nest,
                         const Target &target);

std::string findObstacle(const Config &config, const AttentionKernel &kernel,
                         const Target &target);
std::string findContractionObstacle(const Config &config, const Kernel &kernel,
                                    const Target &target);

/// The best candidate that agrees with `given`, which may be null, or else one
/// that is made to. Reports at `loc` why there is none.
mlir::FailureOr<Config>
resolve(ConfigAttr given, llvm::ArrayRef<Config> candidates,
        llvm::function_ref<std::string(const Config &)> findObstacle,
        const Target &target, mlir::Location loc);

ConfigAttr toAttribute(const Config &config, mlir::MLIRContext *context);

/// The warps of a block of at least `threads`, or of the usual size.
inline int64_t countWarps(Index threads, const Target &target) {
  int64_t wanted =
      threads.isAtMost(target.usualThreads)
          ? static_cast<int64_t>(llvm::PowerOf2Ceil(threads.constant))
          : target.usualThreads;
  return std::max<int64_t>(wanted / target.warpSize, 1);
}

} // namespace heddle

#endif // HEDDLE_LIB_SCHEDULE_CONFIG_CANDIDATES_H
