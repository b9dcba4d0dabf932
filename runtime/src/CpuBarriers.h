#ifndef HEDDLE_RUNTIME_SRC_CPUBARRIERS_H
#define HEDDLE_RUNTIME_SRC_CPUBARRIERS_H

#include "heddle/Runtime/Device.h"
#include <map>

namespace heddle::runtime {

/// The mbarriers of the running block.
class CpuBarriers {
public:
  struct State {
    int32_t number = 0;
    /// The arrivals that a phase takes, and those that the current one lacks.
    int64_t count = 0, missing = 0;
    /// Those expected, less those copied.
    int64_t bytes = 0;
    int64_t phase = 0;
    /// The last wait that was passed.
    int32_t site = -1, thread = 0;
    const char *where = "";

    /// Why the current phase does not complete.
    std::string describe() const;
  };

  explicit CpuBarriers(Observer *observer) : observer(observer) {}
  State &get(uintptr_t address);
  void init(uintptr_t address, int32_t count);
  int64_t arrive(uintptr_t address, int32_t count, int32_t bytes);
  void beginLoad(uintptr_t address);

  std::map<uintptr_t, State> states;
  /// Set whenever a phase completes.
  bool hasMoved = false;

private:
  Observer *observer;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_SRC_CPUBARRIERS_H
