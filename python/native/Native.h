// The part of the Python package that loads and calls compiled programs. The
// compiler itself runs in another process, so no fault of its can reach here.

#ifndef HEDDLE_PYTHON_NATIVE_NATIVE_H
#define HEDDLE_PYTHON_NATIVE_NATIVE_H

#include "heddle/runtime.h"

#include <nanobind/nanobind.h>

#include <optional>
#include <stdexcept>

namespace heddle::python {

/// Becomes `heddle.RunError`.
struct RunError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Throws the runtime's last error unless `ok`.
void require(bool ok);

/// The number of this thread's GPU.
int findOrdinal();

inline void *toPointer(uintptr_t address) {
  return reinterpret_cast<void *>(address);
}

/// While it lives, a fault in this thread ends the program that it runs, not
/// the process. Only a thread's first one asks anything of the system.
class FaultScope {
public:
  FaultScope();
  ~FaultScope();
};

/// Frees an allocation: after the work on the one stream that has used it, or
/// else after all work.
struct Memory {
  Memory(int device, uintptr_t address)
      : device(static_cast<HeddleDevice>(device)), address(address) {}
  Memory(const Memory &) = delete;
  ~Memory();

  HeddleDevice device;
  uintptr_t address;
  std::optional<uintptr_t> stream;
  /// Keeps the stream alive.
  nanobind::object streamOwner = nanobind::none();
};

/// Keeps `objects` alive until the GPU has done the work now on `stream`.
void holdUntilDone(nanobind::object objects, void *stream);
/// Lets go of those whose work is done, unless `stream` is being captured.
void releaseFinished(void *stream);

void bindArrays(nanobind::module_ &module);
void bindCaller(nanobind::module_ &module);
void bindLauncher(nanobind::module_ &module);
void bindMemory(nanobind::module_ &module);
void bindProgram(nanobind::module_ &module);

} // namespace heddle::python

#endif // HEDDLE_PYTHON_NATIVE_NATIVE_H
