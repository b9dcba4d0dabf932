// A library that does not know of our stream would reuse an array's memory as
// soon as its last reference is gone, while kernels may still need it.

#include "CudaDriver.h"
#include "Native.h"

#include <deque>

namespace nb = nanobind;
using namespace heddle;

/// From cuda.h.
static constexpr unsigned kDisableTiming = 2;

namespace {
struct Loan {
  void *event;
  nb::object objects;
};
} // namespace

/// By stream, oldest first. Never destroyed, as the interpreter goes before it.
static auto &getLoans() {
  static auto *loans = new std::map<void *, std::deque<Loan>>;
  return *loans;
}

/// Events cannot be asked during a capture, and a graph's arrays are for its
/// owner to keep.
static bool findCapture(void *stream, int *status) {
  return runtime::getCudaDriver().call("cuStreamIsCapturing", stream, status);
}

void python::holdUntilDone(nb::object objects, void *stream) {
  int capture = 0;
  require(findCapture(stream, &capture));
  if (capture != 0)
    return;
  runtime::CudaDriver &driver = runtime::getCudaDriver();
  void *event = nullptr;
  require(driver.call("cuEventCreate", &event, kDisableTiming));
  getLoans()[stream].push_back({event, std::move(objects)});
  require(driver.call("cuEventRecord", event, stream));
}

void python::releaseFinished(void *stream) {
  auto &all = getLoans();
  int capture = 0;
  // A destructor calls this too, so a failure just leaves the loans for later.
  if (all.empty() || !findCapture(stream, &capture) || capture != 0)
    return;
  runtime::CudaDriver &driver = runtime::getCudaDriver();
  // Letting go may run Python, and so other calls; it comes last.
  std::vector<nb::object> finished;
  for (auto entry = all.begin(); entry != all.end();) {
    std::deque<Loan> &loans = entry->second;
    while (!loans.empty() && driver.call("cuEventQuery", loans.front().event)) {
      driver.call("cuEventDestroy_v2", loans.front().event);
      finished.push_back(std::move(loans.front().objects));
      loans.pop_front();
    }
    entry = loans.empty() ? all.erase(entry) : std::next(entry);
  }
}
