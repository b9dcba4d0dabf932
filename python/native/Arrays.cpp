// Device memory, and its exchange through DLPack.

#include "Native.h"
#include "heddle/Runtime/Device.h"
#include "heddle/runtime.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using namespace heddle;
using python::require;
using Array = nb::ndarray<>;
using Bytes = nb::ndarray<uint8_t, nb::c_contig, nb::device::cpu>;
using Unlocked = nb::call_guard<nb::gil_scoped_release>;

static void *toPointer(uintptr_t address) {
  return reinterpret_cast<void *>(address);
}

namespace {
/// Frees an allocation: after the work on the one stream that has used it, or
/// else after all work.
struct Memory {
  Memory(int device, uintptr_t address, std::optional<uintptr_t> stream = {})
      : device(static_cast<HeddleDevice>(device)), address(address),
        stream(stream) {}
  Memory(const Memory &) = delete;
  // A device that cannot free has failed, and the next call reports that.
  ~Memory() {
    (void)(stream
               ? heddleFreeAsync(device, toPointer(address), toPointer(*stream))
               : heddleFree(device, toPointer(address)));
  }

  HeddleDevice device;
  uintptr_t address;
  std::optional<uintptr_t> stream;
  /// Keeps the stream alive.
  nb::object streamOwner = nb::none();
};

/// Keeps another library's array alive.
struct Imported {
  Array array;
};
} // namespace

static void bindMemory(nb::module_ &module) {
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
  module.def("allocate_on_gpu", [](size_t bytes, uintptr_t stream) {
    runtime::Device &gpu = runtime::getCudaDevice();
    void *pointer = nullptr;
    require(gpu.open() &&
            gpu.allocateInOrder(bytes, &pointer, toPointer(stream)));
    return new Memory(HeddleDeviceCuda, reinterpret_cast<uintptr_t>(pointer),
                      stream);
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
  module.def("copy_on_gpu", [](uintptr_t to, uintptr_t from, size_t bytes,
                               uintptr_t stream) {
    runtime::Device &gpu = runtime::getCudaDevice();
    require(gpu.open() &&
            gpu.copy(toPointer(to), toPointer(from), bytes,
                     runtime::Direction::OnDevice, toPointer(stream)));
  });
  module.def(
      "synchronize",
      [](int device, uintptr_t stream) {
        require(heddleSynchronize(HeddleDevice(device), toPointer(stream)) ==
                0);
      },
      Unlocked());
}

void python::bindArrays(nb::module_ &module) {
  bindMemory(module);
  nb::class_<Imported>(module, "Imported")
      .def(nb::init<Array>())
      .def_prop_ro("address",
                   [](const Imported &self) {
                     return reinterpret_cast<uintptr_t>(self.array.data());
                   })
      .def_prop_ro("shape",
                   [](const Imported &self) {
                     return std::vector(self.array.shape_ptr(),
                                        self.array.shape_ptr() +
                                            self.array.ndim());
                   })
      .def_prop_ro("strides",
                   [](const Imported &self) {
                     return std::vector(self.array.stride_ptr(),
                                        self.array.stride_ptr() +
                                            self.array.ndim());
                   })
      .def_prop_ro("dtype", [](const Imported &self) {
        nb::dlpack::dtype type = self.array.dtype();
        // Elements that are vectors suit no argument.
        return std::pair<int, int>(type.lanes == 1 ? type.code : -1,
                                   type.bits * type.lanes);
      });
  module.def("export", [](uintptr_t address, const std::vector<size_t> &shape,
                          const std::vector<int64_t> &strides,
                          std::pair<uint8_t, uint8_t> type, int ordinal,
                          nb::handle owner) {
    return nb::cast(Array(toPointer(address), shape.size(), shape.data(), owner,
                          strides.data(), {type.first, type.second, 1},
                          nb::device::cuda::value, ordinal),
                    nb::rv_policy::reference);
  });
}
