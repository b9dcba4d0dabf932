#include "Arrays.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <unordered_map>

namespace nb = nanobind;
using namespace heddle;
using nb::dlpack::dltensor;
using python::Array;

// These follow version 1 of DLPack's ABI.
static constexpr uint32_t kVersion = 1;
static constexpr uint64_t kReadOnly = 1;

namespace {
struct Versioned {
  uint32_t major, minor;
  void *context;
  void (*release)(Versioned *);
  uint64_t flags;
  dltensor tensor;
};
} // namespace

struct python::Exchange {
  uint32_t major, minor;
  const Exchange *older;
  void *allocate;
  int (*lend)(void *object, Versioned **tensor);
  void *wrap;
  int (*describe)(void *object, dltensor *tensor);
  int (*findStream)(int32_t device, int32_t ordinal, void **stream);
};

static const python::Exchange *findExchange(nb::handle type) {
  static std::unordered_map<PyObject *, const python::Exchange *> known;
  auto [entry, isNew] = known.try_emplace(type.ptr());
  if (!isNew)
    return entry->second;
  // No other type may come to have this address.
  type.inc_ref();
  const python::Exchange *&found = entry->second;
  constexpr const char *name = "dlpack_exchange_api";
  nb::object table = getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(table.ptr(), name))
    found = static_cast<const python::Exchange *>(
        PyCapsule_GetPointer(table.ptr(), name));
  while (found && (found->major != kVersion || !found->describe))
    found = found->older;
  return found;
}

python::Sizes python::getDenseStrides(llvm::ArrayRef<int64_t> shape) {
  Sizes strides(shape.size(), 1);
  for (size_t dim = shape.size(); dim > 1; --dim)
    strides[dim - 2] = strides[dim - 1] * shape[dim - 1];
  return strides;
}

void Array::read(const dltensor &tensor) {
  address = static_cast<char *>(tensor.data) + tensor.byte_offset;
  device = tensor.device;
  // Elements that are vectors suit no argument.
  element = {tensor.dtype.lanes == 1 ? tensor.dtype.code : -1,
             tensor.dtype.bits * tensor.dtype.lanes};
  shape.assign(tensor.shape, tensor.shape + tensor.ndim);
  if (tensor.strides)
    strides.assign(tensor.strides, tensor.strides + tensor.ndim);
  else
    strides = getDenseStrides(shape);
}

bool Array::peek(nb::handle value) {
  dltensor tensor;
  if (!(library = findExchange(value.type())))
    return false;
  if (library->describe(value.ptr(), &tensor) != 0) {
    // `__dlpack__` will say why.
    PyErr_Clear();
    library = nullptr;
    return false;
  }
  read(tensor);
  owner = nb::borrow(value);
  return true;
}

void Array::open(nb::object capsule) {
  // A capsule that keeps its name frees the tensor itself.
  bool isOld = PyCapsule_IsValid(capsule.ptr(), "dltensor");
  void *contents = PyCapsule_GetPointer(
      capsule.ptr(), isOld ? "dltensor" : "dltensor_versioned");
  if (!contents)
    throw nb::python_error();
  auto *versioned = static_cast<Versioned *>(contents);
  if (!isOld && versioned->major != kVersion)
    throw nb::buffer_error("it needs another version of DLPack");
  read(isOld ? *static_cast<dltensor *>(contents) : versioned->tensor);
  flags = isOld ? 0 : versioned->flags;
  owner = std::move(capsule);
  library = nullptr;
}

bool Array::isOnGpu() const {
  return device.device_type == nb::device::cuda::value ||
         device.device_type == nb::device::cuda_managed::value;
}

bool Array::isReadOnly() const {
  if (!library)
    return flags & kReadOnly;
  Versioned *tensor = nullptr;
  if (library->lend(owner.ptr(), &tensor) != 0)
    throw nb::python_error();
  bool result = tensor->flags & kReadOnly;
  if (tensor->release)
    tensor->release(tensor);
  return result;
}

bool Array::hasStrides(llvm::ArrayRef<int64_t> others) const {
  for (size_t dim = 0; dim < shape.size(); ++dim)
    if (shape[dim] > 1 && strides[dim] != others[dim])
      return isEmpty();
  return true;
}

int64_t Array::countBytes() const {
  int64_t count = 1;
  for (size_t dim = 0; dim < shape.size(); ++dim)
    count += (shape[dim] - 1) * strides[dim];
  return isEmpty() ? 0 : count * element.second / 8;
}

void *Array::findStream() const {
  void *stream = nullptr;
  if (isOnGpu() &&
      library->findStream(device.device_type, device.device_id, &stream) != 0)
    throw nb::python_error();
  return stream;
}

void python::bindArrays(nb::module_ &module) {
  auto list = [](Sizes Array::*sizes) {
    return [=](const Array &self) { return llvm::ArrayRef(self.*sizes).vec(); };
  };
  nb::class_<Array>(module, "Array")
      .def("__init__",
           [](Array *self, nb::object capsule) {
             Array array;
             array.open(std::move(capsule));
             new (self) Array(std::move(array));
           })
      .def_prop_ro("address",
                   [](const Array &self) {
                     return reinterpret_cast<uintptr_t>(self.address);
                   })
      .def_prop_ro("shape", list(&Array::shape))
      .def_prop_ro("strides", list(&Array::strides))
      .def_ro("dtype", &Array::element)
      .def_prop_ro("is_read_only", &Array::isReadOnly);
  module.def("export", [](uintptr_t address, const std::vector<size_t> &shape,
                          const std::vector<int64_t> &strides,
                          std::pair<uint8_t, uint8_t> type, int ordinal,
                          nb::handle owner) {
    return nb::cast(nb::ndarray<>(toPointer(address), shape.size(),
                                  shape.data(), owner, strides.data(),
                                  {type.first, type.second, 1},
                                  nb::device::cuda::value, ordinal),
                    nb::rv_policy::reference);
  });
}
