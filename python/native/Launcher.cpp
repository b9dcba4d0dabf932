// Calls a program of static shapes whose caller provides all memory: the
// arguments, the results and the workspace.

#include "Arrays.h"
#include "Program.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstring>

namespace nb = nanobind;
using namespace heddle::python;

namespace {
/// The slot, or -1 for the workspace; the element, shape and strides; and
/// whether it is one element on the host, to be passed by value.
using Form = std::tuple<int64_t, Element, std::vector<int64_t>,
                        std::vector<int64_t>, bool>;

struct Launcher {
  /// Returns the number of an array that is not as its form says, or else runs
  /// on the current stream of the arrays' library and returns -1.
  int64_t call(const nb::list &arrays) const;

  Program *program;
  size_t numSlots;
  /// Of the GPU, or -1 for the CPU device.
  int ordinal;
  std::vector<Form> forms;
};
} // namespace

int64_t Launcher::call(const nb::list &arrays) const {
  if (arrays.size() != forms.size())
    throw nb::value_error("the number of arrays is wrong");
  if (ordinal >= 0 && findOrdinal() != ordinal)
    throw RunError("the arrays' GPU is not the current one");
  std::vector<int64_t> slots(numSlots);
  void *workspace = nullptr;
  Array array;
  int64_t number = 0;
  for (nb::handle value : arrays) {
    const auto &[slot, element, shape, strides, isByValue] = forms[number];
    if (!array.peek(value) || array.element != element ||
        !llvm::equal(array.shape, shape) || !array.hasStrides(strides) ||
        (ordinal < 0 || isByValue
             ? array.isOnGpu()
             : !array.isOnGpu() || array.device.device_id != ordinal))
      return number;
    if (isByValue)
      std::memcpy(&slots[slot], array.address, array.countBytes());
    else if (reinterpret_cast<uintptr_t>(array.address) % kVectorBytes != 0)
      return number;
    else if (slot < 0)
      workspace = array.address;
    else
      slots[slot] = reinterpret_cast<int64_t>(array.address);
    ++number;
  }
  program->invoke(slots.data(), array.findStream(), workspace);
  return -1;
}

void heddle::python::bindLauncher(nb::module_ &module) {
  nb::class_<Launcher>(module, "Launcher")
      .def(nb::init<Program *, size_t, int, std::vector<Form>>(),
           nb::keep_alive<1, 2>())
      .def("__call__", &Launcher::call);
}
