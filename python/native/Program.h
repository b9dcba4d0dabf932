#ifndef HEDDLE_PYTHON_NATIVE_PROGRAM_H
#define HEDDLE_PYTHON_NATIVE_PROGRAM_H

#include "Native.h"
#include "heddle/Runtime/Abi.h"

#include <memory>

namespace heddle::python {

/// An object from the compiler, linked into this process.
class Program {
public:
  explicit Program(const nanobind::bytes &object);
  Program(const Program &) = delete;
  ~Program();

  /// Lets other threads run meanwhile. `workspace` may be null.
  void invoke(int64_t *slots, void *stream, void *workspace = nullptr);
  [[nodiscard]] bool unload();

private:
  struct Linker;
  std::unique_ptr<Linker> linker;
  runtime::Program *program = nullptr;
  bool isLoaded = false;
};

} // namespace heddle::python

#endif // HEDDLE_PYTHON_NATIVE_PROGRAM_H
