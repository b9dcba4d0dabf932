#ifndef HEDDLE_TOOLS_HEDDLE_GUARDS_H
#define HEDDLE_TOOLS_HEDDLE_GUARDS_H

#include <future>
#include <optional>

namespace heddle {

/// While it lives, the user's program is running in this process: a fault is
/// reported as that program's, and the program is interrupted after `seconds`.
class RunGuard {
public:
  explicit RunGuard(std::optional<double> seconds);
  ~RunGuard();

private:
  std::promise<void> finished;
  std::future<void> watchdog;
};

/// Turns running out of memory into an error and exit status 2.
void installMemoryHandler();

} // namespace heddle

#endif // HEDDLE_TOOLS_HEDDLE_GUARDS_H
