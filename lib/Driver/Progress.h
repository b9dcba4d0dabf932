#ifndef HEDDLE_LIB_DRIVER_PROGRESS_H
#define HEDDLE_LIB_DRIVER_PROGRESS_H

#include <future>

namespace heddle {

/// Once it has lived for a second, shows on a terminal what is taking the time.
class Progress {
public:
  explicit Progress(const char *activity);
  ~Progress() { finished.set_value(); }

private:
  std::promise<void> finished;
  std::future<void> display;
};

} // namespace heddle

#endif // HEDDLE_LIB_DRIVER_PROGRESS_H
