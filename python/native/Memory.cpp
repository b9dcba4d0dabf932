// Device memory, and copies to and from it.

#include "Native.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>

namespace nb = nanobind;
using namespace heddle;
using Bytes = nb::ndarray<uint8_t, nb::c_contig, nb::device::cpu>;
using Unlocked = nb::call_guard<nb::gil_scoped_release>;

// A device that cannot free has failed, and the next call reports that.
python::Memory::~Memory() {
  (void)(stream
             ? heddleFreeAsync(device, toPointer(address), toPointer(*stream))
             : heddleFree(device, toPointer(address)));
}

void python::bindMemory(nb::module_ &module) {
  nb::class_<Memory>(module, "Memory")
      .def(nb::init<int, uintptr_t>())
      .def_rw("stream", &Memory::stream, nb::arg("stream").none())
      .def_rw("stream_owner", &Memory::streamOwner, nb::arg("owner").none())
      .def_ro("address", &Memory::address);
  module.def("allocate", [](int device, size_t bytes) {
    void *pointer = nullptr;
    require(heddleAllocate(HeddleDevice(device), bytes, &pointer) == 0);
    return new Memory(device, reinterpret_cast<uintptr_t>(pointer));
  });
  module.def(
      "upload",
      [](int device, uintptr_t to, const Bytes &from, uintptr_t stream) {
        require(heddleCopyToDevice(HeddleDevice(device), toPointer(to),
                                   from.data(), from.size(),
                                   toPointer(stream)) == 0);
      },
      Unlocked());
  module.def(
      "download",
      [](int device, const Bytes &to, uintptr_t from, uintptr_t stream) {
        require(heddleCopyToHost(HeddleDevice(device), to.data(),
                                 toPointer(from), to.size(),
                                 toPointer(stream)) == 0);
      },
      Unlocked());
  module.def(
      "synchronize",
      [](int device, uintptr_t stream) {
        require(heddleSynchronize(HeddleDevice(device), toPointer(stream)) ==
                0);
      },
      Unlocked());
}
