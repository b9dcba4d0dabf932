// Calls a program of static shapes whose caller provides all memory: the
// arguments, the results and the workspace.

#include "Arguments.h"
#include "Arrays.h"
#include "Program.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstring>
#include <set>

namespace nb = nanobind;
using namespace heddle::python;

namespace {
/// The slot, or -1 for the workspace; the element, shape and strides; and
/// whether it is one element on the host, to be passed by value.
using Form = std::tuple<int64_t, Element, std::vector<int64_t>,
                        std::vector<int64_t>, bool>;

using Numbers = std::vector<int64_t>;
using heddle::runtime::Arguments;

struct Launcher {
  /// Returns the numbers of the arrays that must be copied first, or else runs
  /// on the current stream of the arrays' library.
  Numbers call(const nb::list &arrays) const;
  bool suits(const Array &array, const Form &form) const;
  Numbers findShared(std::vector<Arguments::Argument> extents) const;

  Program *program;
  size_t numSlots;
  /// Of the GPU, or -1 for the CPU device.
  int ordinal;
  std::vector<Form> forms;
  /// The inputs that the program changes.
  Numbers written;
};
} // namespace

bool Launcher::suits(const Array &array, const Form &form) const {
  const auto &[slot, element, shape, strides, isByValue] = form;
  if (array.element != element || !llvm::equal(array.shape, shape) ||
      !array.hasStrides(strides))
    return false;
  if (isByValue)
    return !array.isOnGpu();
  return reinterpret_cast<uintptr_t>(array.address) % kVectorBytes == 0 &&
         ordinal == (array.isOnGpu() ? array.device.device_id : -1);
}

/// The written inputs that overlap others, which no guard of Dynamo's prevents.
Numbers Launcher::findShared(std::vector<Arguments::Argument> extents) const {
  for (int64_t number : written)
    extents[number].flags = heddle::runtime::Written;
  std::set<int64_t> shared;
  for (const auto &[first, second] : Arguments::findOverlaps(extents))
    shared.insert(first.flags ? first.index : second.index);
  return {shared.begin(), shared.end()};
}

Numbers Launcher::call(const nb::list &arrays) const {
  if (arrays.size() != forms.size())
    throw nb::value_error("the number of arrays is wrong");
  if (ordinal >= 0 && findOrdinal() != ordinal)
    throw RunError("the arrays' GPU is not the current one");
  Numbers slots(numSlots), unsuited;
  std::vector<Arguments::Argument> extents;
  void *workspace = nullptr;
  Array array;
  int64_t number = 0;
  for (nb::handle value : arrays) {
    const auto &[slot, element, shape, strides, isByValue] = forms[number];
    if (!array.peek(value) || !suits(array, forms[number]))
      unsuited.push_back(number);
    else if (isByValue)
      std::memcpy(&slots[slot], array.address, array.countBytes());
    else if (slot < 0)
      workspace = array.address;
    else
      slots[slot] = reinterpret_cast<int64_t>(array.address);
    if (!written.empty())
      extents.push_back(
          {number, array.address, array.address + array.countBytes(), 0});
    ++number;
  }
  if (unsuited.empty())
    unsuited = findShared(std::move(extents));
  if (!unsuited.empty())
    return unsuited;
  // The last array may be a scalar on the host.
  void *stream = nullptr;
  if (ordinal >= 0 && array.library) {
    array.device = {nb::device::cuda::value, ordinal};
    stream = array.findStream();
  }
  program->invoke(slots.data(), stream, workspace);
  return {};
}

void heddle::python::bindLauncher(nb::module_ &module) {
  nb::class_<Launcher>(module, "Launcher")
      .def(nb::init<Program *, size_t, int, std::vector<Form>, Numbers>(),
           nb::keep_alive<1, 2>())
      .def("__call__", &Launcher::call);
}
