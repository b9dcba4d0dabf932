#include "CudaDriver.h"
#include "Native.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

namespace nb = nanobind;
using namespace heddle;

void python::require(bool ok) {
  if (!ok)
    throw RunError(heddleGetLastError());
}

int python::findOrdinal() {
  runtime::Device &gpu = runtime::getCudaDevice();
  int ordinal = 0;
  require(gpu.open() && gpu.getOrdinal(&ordinal));
  return ordinal;
}

NB_MODULE(_native, module) {
  // PyTorch keeps compiled graphs past the interpreter's end.
  nb::set_leak_warnings(false);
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
    python::findOrdinal();
    std::string name, architecture;
    python::require(runtime::getCudaDriver().describeGpu(&name, &architecture));
    return std::pair(architecture, name);
  });
  python::bindMemory(module);
  python::bindArrays(module);
  python::bindProgram(module);
  python::bindCaller(module);
  python::bindLauncher(module);
}
