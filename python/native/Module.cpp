#include "Native.h"
#include "heddle/Runtime/Device.h"
#include "heddle/runtime.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

namespace nb = nanobind;
using namespace heddle;

void python::require(bool ok) {
  if (!ok)
    throw RunError(heddleGetLastError());
}

NB_MODULE(_native, module) {
  nb::object base = nb::module_::import_("heddle._errors").attr("RunError");
  nb::register_exception_translator(
      [](const std::exception_ptr &error, void *type) {
        try {
          std::rethrow_exception(error);
        } catch (const python::RunError &caught) {
          PyErr_SetString(static_cast<PyObject *>(type), caught.what());
        }
      },
      base.release().ptr());
  module.attr("CUDA") = static_cast<int>(HeddleDeviceCuda);
  module.attr("CPU") = static_cast<int>(HeddleDeviceCpu);
  module.def("find_gpu", [] {
    runtime::Device &gpu = runtime::getCudaDevice();
    int ordinal = 0;
    python::require(gpu.open() && gpu.getOrdinal(&ordinal));
    return std::pair(ordinal, gpu.getArchitecture());
  });
  python::bindArrays(module);
  python::bindProgram(module);
}
