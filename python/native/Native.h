// The part of the Python package that loads and calls compiled programs. The
// compiler itself runs in another process, so no fault of its can reach here.

#ifndef HEDDLE_PYTHON_NATIVE_NATIVE_H
#define HEDDLE_PYTHON_NATIVE_NATIVE_H

#include <nanobind/nanobind.h>

#include <stdexcept>

namespace heddle::python {

/// Becomes `heddle.RunError`.
struct RunError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Throws the runtime's last error unless `ok`.
void require(bool ok);

/// While it lives, a fault in this thread ends the program that it runs, not
/// the process. Make and destroy it with the interpreter's lock held.
class FaultScope {
public:
  FaultScope();
  ~FaultScope();
};

void bindArrays(nanobind::module_ &module);
void bindProgram(nanobind::module_ &module);

} // namespace heddle::python

#endif // HEDDLE_PYTHON_NATIVE_NATIVE_H
