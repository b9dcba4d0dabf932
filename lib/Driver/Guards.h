// Turns each way in which the process could die into an error and exit
// status 2, or 3 if Heddle is at fault.

#ifndef HEDDLE_LIB_DRIVER_GUARDS_H
#define HEDDLE_LIB_DRIVER_GUARDS_H

#include "Options.h"
#include "Progress.h"

#include <optional>

namespace heddle {

/// Handles faults, fatal errors and running out of memory. With
/// HEDDLE_BACKTRACE set, faults keep LLVM's stack trace.
void installHandlers();

/// While it lives, `message` is what a fault prints.
class FaultGuard {
public:
  explicit FaultGuard(const char *message);
  ~FaultGuard();

private:
  const char *outer;
};

/// While it lives, the user's program is running in this process: a fault is
/// reported as that program's, the program is interrupted at the timeout, and
/// what it prints stays out of any JSON.
class RunGuard {
public:
  explicit RunGuard(const Options &options);
  ~RunGuard();

private:
  FaultGuard faults;
  int output = -1;
  Progress progress{"running"};
  std::promise<void> finished;
  std::future<void> watchdog;
};

} // namespace heddle

#endif // HEDDLE_LIB_DRIVER_GUARDS_H
