#ifndef HEDDLE_EXECUTION_TIMING_H
#define HEDDLE_EXECUTION_TIMING_H

#include "heddle/Execution/Executable.h"

namespace heddle {

struct Timing {
  /// From the start of the first kernel or copy to the end of the last.
  double seconds = 0;
  /// The least that must move: each argument once if the program reads it and
  /// once if it writes it, and each new result once.
  int64_t bytes = 0;
  /// Of a copy within the device, counting its reads and its writes.
  double copyBytesPerSecond = 0;
};

/// Takes the medians of `runs` runs, after a warm-up. Before each, a copy
/// larger than any cache evicts the inputs.
llvm::Expected<Timing> measure(const Executable &executable,
                               runtime::Device &device,
                               llvm::ArrayRef<Array> inputs, unsigned runs);

} // namespace heddle

#endif // HEDDLE_EXECUTION_TIMING_H
