// The CUDA driver API, opened at run time so that building needs no toolkit.

#ifndef HEDDLE_RUNTIME_SRC_CUDADRIVER_H
#define HEDDLE_RUNTIME_SRC_CUDADRIVER_H

#include "heddle/Runtime/Device.h"
#include <map>
#include <mutex>

namespace heddle::runtime {

class CudaDriver {
public:
  bool load();
  bool has(const char *function) { return find(function); }

  /// Calls the driver's `function`, whose parameters have the arguments' types.
  template <typename... Arguments>
  bool call(const char *function, Arguments... arguments) {
    void *address = find(function);
    if (!address)
      return fail(std::string("the CUDA driver is too old: it has no ") +
                  function);
    int status = reinterpret_cast<int (*)(Arguments...)>(address)(arguments...);
    return status == 0 || report(function, status);
  }

  /// Of the thread's current GPU. Those of one machine may differ.
  bool describeGpu(std::string *name, std::string *architecture);

private:
  void *find(const char *function);
  bool report(const char *function, int status);

  std::mutex mutex;
  void *library = nullptr;
  std::map<const char *, void *> symbols;
};

/// That of the CUDA device.
CudaDriver &getCudaDriver();

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_SRC_CUDADRIVER_H
