// One run of a program in some configurations. It has a process of its own,
// since nothing else survives a kernel that faults or hangs.

#ifndef HEDDLE_LIB_DRIVER_TRIAL_H
#define HEDDLE_LIB_DRIVER_TRIAL_H

#include "Job.h"
#include "Schedule/Config/Tuning.h"
#include "llvm/ADT/StringMap.h"

namespace heddle {

struct Trial {
  struct Figures {
    double seconds = 0;
    int64_t spillBytes = 0;
  };

  /// Runs `tuning` in `folder`, until it ends or `mustStop`. The first trial
  /// there leaves the results that later ones must give.
  static Trial run(const Options &options, llvm::StringRef folder,
                   const Tuning &tuning, llvm::function_ref<bool()> mustStop);

  /// Empty if all went well.
  std::string fault;
  /// By `identifyKernel`, of those that were launched.
  llvm::StringMap<Figures> kernels = {};
};

/// What that process does.
mlir::LogicalResult performTrial(Job &job);

} // namespace heddle

#endif // HEDDLE_LIB_DRIVER_TRIAL_H
