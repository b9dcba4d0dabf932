// Running and timing on data that stays where it is, as in a mapped file.

#ifndef HEDDLE_LIB_EXECUTION_RUNNING_H
#define HEDDLE_LIB_EXECUTION_RUNNING_H

#include "heddle/Execution/Inputs.h"
#include "heddle/Execution/Timing.h"
#include <map>

namespace heddle {

/// Dense data in row-major order, which something else owns.
struct ArrayView {
  ArrayView(llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<char> bytes)
      : shape(shape), bytes(bytes) {}
  ArrayView(const Array &array) : ArrayView(array.shape, array.bytes) {}

  /// The file's own bytes, unless they must be converted.
  static std::optional<ArrayView> find(const Input &input);

  llvm::ArrayRef<int64_t> shape;
  llvm::ArrayRef<char> bytes;
};

/// `Executable::run`, which copies back only the arguments that `isWanted`.
llvm::Expected<Outputs> runOnViews(const Executable &executable,
                                   runtime::Device &device,
                                   llvm::ArrayRef<ArrayView> inputs,
                                   llvm::function_ref<bool(size_t)> isWanted);

llvm::Expected<Timing> measureOnViews(const Executable &executable,
                                      runtime::Device &device,
                                      llvm::ArrayRef<ArrayView> inputs,
                                      unsigned runs);

/// The seconds of each kernel that runs, over all its launches, with the caches
/// flushed before each. Takes the medians of `runs` runs, or of a second's
/// worth.
llvm::Expected<std::map<int64_t, double>>
measureKernels(const Executable &executable, runtime::Device &device,
               llvm::ArrayRef<ArrayView> inputs, unsigned runs);

} // namespace heddle

#endif // HEDDLE_LIB_EXECUTION_RUNNING_H
