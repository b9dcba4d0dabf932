// A `heddle.Kernel`'s call with arrays on the GPU. It runs Python only for what
// is rare: a new version, an error, or a library without DLPack's C interface.

#include "Arguments.h"
#include "Arrays.h"
#include "Program.h"
#include "heddle/Runtime/Device.h"
#include "llvm/ADT/bit.h"
#include "llvm/Support/MathExtras.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cmath>
#include <map>

namespace nb = nanobind;
using namespace heddle;
using namespace heddle::python;
using runtime::Arguments;

namespace {
/// A `heddle._types.Type`, as far as the common case needs it.
struct Type {
  using Shape = std::vector<std::optional<int64_t>>;
  explicit Type(nb::handle type);
  bool suits(const Array &array) const;

  nb::object original;
  Element element;
  bool isTensor, isDense, isScalar;
  Shape shape;
};

/// A `heddle._binary.Binary`, likewise.
struct Version {
  struct Parameter {
    size_t slot;
    bool isWritten, isOverwritten;
  };
  explicit Version(const nb::object &binary);

  nb::object original;
  Program *program;
  std::vector<Parameter> parameters;
  size_t numSlots, firstResult;
};

struct Caller {
  Caller(const nb::list &types, bool isInPlace, bool hasGpu);

  std::vector<Type> types;
  bool isInPlace, hasGpu;
  nb::module_ helpers = nb::module_::import_("heddle._cuda");
  /// By the dynamic sizes; with no key, the one that assumes nothing.
  std::map<std::optional<Sizes>, Version> versions;
};

class Call {
public:
  Call(Caller &caller, nb::handle kernel, const nb::tuple &values)
      : caller(caller), kernel(kernel), values(values),
        arrays(caller.types.size()), scalars(caller.types.size()) {}
  nb::object run(nb::handle givenStream);

private:
  template <typename... Values>
  nb::object ask(const char *helper, Values &&...arguments) const {
    return caller.helpers.attr(helper)(std::forward<Values>(arguments)...);
  }
  uintptr_t getHandle() const { return reinterpret_cast<uintptr_t>(stream); }
  bool isAnyOnGpu();
  void chooseStream(nb::handle given);
  void read(size_t index);
  const Version &getVersion(bool isGeneral);
  std::vector<Arguments::Pair> findOverlaps(const Version &version) const;
  void replace(Array &array, bool keepsElements);
  bool planCopies(const Version &version);
  nb::object invoke(const Version &version);

  Caller &caller;
  nb::handle kernel;
  const nb::tuple &values;
  std::vector<Array> arrays;
  std::vector<int64_t> scalars;
  std::vector<bool> isCopied;
  int ordinal = 0;
  void *stream = nullptr;
  bool isStreamKnown = true;
  nb::object streamOwner = nb::none();
  /// The library whose current stream that is, if any.
  const Exchange *library = nullptr;
  /// The arrays whose memory might be reused before the stream is done.
  std::optional<nb::list> loans;
};
} // namespace

Type::Type(nb::handle type)
    : original(nb::borrow(type)),
      element(nb::cast<Element>(type.attr("dlpack_dtype"))),
      isTensor(nb::cast<bool>(type.attr("is_tensor"))),
      isDense(type.attr("strides").is_none()),
      isScalar(type.attr("shape").is_none()),
      shape(isScalar ? Shape() : nb::cast<Shape>(type.attr("shape"))) {}

bool Type::suits(const Array &array) const {
  return isDense && array.element == element &&
         llvm::equal(shape, array.shape,
                     [](std::optional<int64_t> wanted, int64_t size) {
                       return wanted.value_or(size) == size;
                     });
}

Version::Version(const nb::object &binary)
    : original(binary), program(nb::cast<Program *>(binary.attr("program"))),
      numSlots(nb::cast<size_t>(binary.attr("num_slots"))),
      firstResult(nb::cast<size_t>(binary.attr("first_result"))) {
  for (nb::handle one : binary.attr("arguments"))
    parameters.push_back({nb::cast<size_t>(one.attr("slot")),
                          nb::cast<bool>(one.attr("is_written")),
                          nb::cast<bool>(one.attr("is_overwritten"))});
}

Caller::Caller(const nb::list &types, bool isInPlace, bool hasGpu)
    : isInPlace(isInPlace), hasGpu(hasGpu) {
  for (nb::handle type : types)
    this->types.emplace_back(type);
}

bool Call::isAnyOnGpu() {
  bool found = false;
  for (auto [index, type, array] : llvm::enumerate(caller.types, arrays))
    if (!type.isScalar)
      found |= array.peek(values[index])
                   ? array.isOnGpu()
                   : !found && nb::cast<bool>(ask("is_on_gpu", values[index]));
  return found;
}

void Call::chooseStream(nb::handle given) {
  auto first = llvm::find_if(
      arrays, [](const Array &one) { return one.library && one.isOnGpu(); });
  if (first != arrays.end()) {
    library = first->library;
    stream = first->findStream();
    if (given.is_none())
      return;
  }
  std::optional<uintptr_t> handle;
  std::tie(handle, streamOwner) =
      nb::cast<std::pair<decltype(handle), nb::object>>(
          ask("find_stream", values, given));
  isStreamKnown = handle.has_value();
  if (stream != toPointer(handle.value_or(0)))
    library = nullptr;
  stream = toPointer(handle.value_or(0));
}

/// The slot for a plain `float` or `int` that needs no rounding by NumPy.
static std::optional<int64_t> encodeNumber(nb::handle value, Element element) {
  auto [code, bits] = element;
  double real = 0;
  int64_t whole = 0;
  if (code == static_cast<int>(nb::dlpack::dtype_code::Int) &&
      PyLong_CheckExact(value.ptr()) && nb::try_cast(value, whole) &&
      llvm::isIntN(bits, whole))
    return whole;
  if (code != static_cast<int>(nb::dlpack::dtype_code::Float) ||
      !(PyFloat_CheckExact(value.ptr()) || PyLong_CheckExact(value.ptr())) ||
      !nb::try_cast(value, real))
    return std::nullopt;
  if (bits == 64)
    return llvm::bit_cast<int64_t>(real);
  if (bits == 32 && std::abs(real) <= std::numeric_limits<float>::max())
    return llvm::bit_cast<int32_t>(static_cast<float>(real));
  return std::nullopt;
}

/// PyTorch may put off a negation, and DLPack does not tell of that.
static bool isNegated(nb::handle value) {
  static nb::handle name = PyUnicode_InternFromString("is_neg");
  nb::object test = nb::getattr(value, name, nb::none());
  return !test.is_none() && nb::cast<bool>(test());
}

void Call::read(size_t index) {
  const Type &type = caller.types[index];
  nb::handle value = values[index];
  if (type.isScalar) {
    std::optional<int64_t> slot = encodeNumber(value, type.element);
    scalars[index] =
        slot ? *slot
             : nb::cast<int64_t>(ask("encode", index, type.original, value));
    return;
  }
  Array &array = arrays[index];
  // A library allocates for its default stream, unless told otherwise.
  bool isLoan = stream != nullptr;
  if (!library || array.library != library || !array.isOnGpu() ||
      array.device.device_id != ordinal || isNegated(value)) {
    array = nb::cast<Array>(
        ask("borrow", index, type.original, value, ordinal, getHandle()));
    isLoan = !nb::cast<bool>(ask("is_freed_in_order", value));
  }
  if (isLoan)
    (loans ? *loans : loans.emplace()).append(array.owner);
  if (Sizes dense = getDenseStrides(array.shape);
      type.suits(array) && array.hasStrides(dense))
    array.strides = dense;
  else
    array.strides = Sizes(llvm::ArrayRef(nb::cast<std::vector<int64_t>>(
        ask("fit", index, type.original, Array(array)))));
}

const Version &Call::getVersion(bool isGeneral) {
  std::optional<Sizes> key;
  if (!isGeneral) {
    key.emplace();
    for (auto [type, array] : llvm::zip(caller.types, arrays))
      for (auto [fixed, size] : llvm::zip(type.shape, array.shape))
        if (!fixed)
          key->push_back(size);
  }
  if (auto found = caller.versions.find(key); found != caller.versions.end())
    return found->second;
  std::optional<std::vector<std::vector<int64_t>>> shapes;
  if (!isGeneral)
    for (const Array &array : arrays)
      (shapes ? *shapes : shapes.emplace())
          .push_back(llvm::ArrayRef(array.shape).vec());
  Version version(kernel.attr("_get_binary")(shapes));
  return caller.versions.emplace(key, std::move(version)).first->second;
}

std::vector<Arguments::Pair> Call::findOverlaps(const Version &version) const {
  std::vector<Arguments::Argument> extents;
  extents.reserve(arrays.size());
  for (auto [index, array] : llvm::enumerate(arrays))
    if (array.address)
      extents.push_back(
          {static_cast<int64_t>(index), array.address,
           array.address + array.countBytes(),
           version.parameters[index].isWritten ? runtime::Written : 0});
  return Arguments::findOverlaps(extents);
}

void Call::replace(Array &array, bool keepsElements) {
  runtime::Device &gpu = runtime::getCudaDevice();
  void *fresh = nullptr;
  require(gpu.allocateInOrder(array.countBytes(), &fresh, stream));
  auto *memory =
      new Memory(HeddleDeviceCuda, reinterpret_cast<uintptr_t>(fresh));
  memory->stream = getHandle();
  memory->streamOwner = streamOwner;
  nb::object owner = nb::cast(memory, nb::rv_policy::take_ownership);
  require(!keepsElements || gpu.copy(fresh, array.address, array.countBytes(),
                                     runtime::Direction::OnDevice, stream));
  array.address = static_cast<char *>(fresh);
  array.owner = std::move(owner);
}

/// Picks the tensors whose value `version` would change, and says whether the
/// arrays are aligned and distinct once those are copied.
bool Call::planCopies(const Version &version) {
  isCopied.assign(arrays.size(), false);
  for (auto [index, type, array] : llvm::enumerate(caller.types, arrays)) {
    if (!version.parameters[index].isWritten)
      continue;
    isCopied[index] =
        type.isTensor && (!caller.isInPlace || array.isReadOnly());
    if (!type.isTensor && (!type.isDense || array.isReadOnly()))
      ask("check_writable", index, Array(array));
  }
  std::vector<Arguments::Pair> overlaps = findOverlaps(version);
  std::vector<std::pair<int64_t, int64_t>> shared;
  for (const auto &[first, second] : overlaps) {
    if (isCopied[first.index] || isCopied[second.index])
      continue;
    if (caller.types[first.index].isTensor)
      isCopied[first.index] = true;
    else if (caller.types[second.index].isTensor)
      isCopied[second.index] = true;
    else
      shared.emplace_back(first.index, second.index);
  }
  if (!shared.empty())
    kernel.attr("_permit_overlaps")(shared);
  for (auto [index, array] : llvm::enumerate(arrays))
    if (!isCopied[index] &&
        reinterpret_cast<uintptr_t>(array.address) % kVectorBytes != 0)
      return false;
  return shared.empty();
}

nb::object Call::invoke(const Version &version) {
  std::vector<int64_t> slots(version.numSlots);
  for (auto [index, array] : llvm::enumerate(arrays)) {
    if (isCopied[index])
      replace(array, !version.parameters[index].isOverwritten);
    int64_t *slot = &slots[version.parameters[index].slot];
    *slot = caller.types[index].isScalar
                ? scalars[index]
                : reinterpret_cast<int64_t>(array.address);
    llvm::copy(array.strides, llvm::copy(array.shape, slot + 1));
  }
  version.program->invoke(slots.data(), stream);
  if (loans && isStreamKnown)
    holdUntilDone(*loans, stream);
  nb::object results = nb::tuple();
  if (version.firstResult != version.numSlots) {
    nb::list owners;
    for (const Array &array : arrays)
      if (array.owner)
        owners.append(array.owner);
    slots.erase(slots.begin(),
                slots.begin() + static_cast<ptrdiff_t>(version.firstResult));
    results = ask("take_results", version.original, slots, owners, ordinal,
                  getHandle(), streamOwner);
  }
  // The caller may go on in a stream that does not wait for the default one.
  if (!isStreamKnown) {
    nb::gil_scoped_release unlocked;
    require(heddleSynchronize(HeddleDeviceCuda, stream) == 0);
  }
  return results;
}

nb::object Call::run(nb::handle givenStream) {
  if (values.size() != arrays.size() || !isAnyOnGpu())
    return nb::none();
  if (!caller.hasGpu)
    ask("refuse_gpu_arrays");
  ordinal = findOrdinal();
  chooseStream(givenStream);
  releaseFinished(stream);
  for (size_t index = 0; index < arrays.size(); ++index)
    read(index);
  const Version *version = &getVersion(/*isGeneral=*/false);
  // Each version reuses the memory of tensors in its own way.
  if (!planCopies(*version))
    planCopies(*(version = &getVersion(/*isGeneral=*/true)));
  return invoke(*version);
}

void python::bindCaller(nb::module_ &module) {
  nb::class_<Caller>(module, "Caller")
      .def(nb::init<const nb::list &, bool, bool>())
      .def(
          "call",
          [](Caller &self, nb::handle kernel, const nb::tuple &values,
             nb::handle stream) {
            return Call(self, kernel, values).run(stream);
          },
          nb::arg(), nb::arg(), nb::arg().none());
  module.def(
      "find_overlaps",
      [](const std::vector<std::tuple<int64_t, uintptr_t, uintptr_t, bool>>
             &given) {
        std::vector<Arguments::Argument> extents;
        extents.reserve(given.size());
        for (auto [index, begin, end, isWritten] : given)
          extents.push_back({index, static_cast<char *>(toPointer(begin)),
                             static_cast<char *>(toPointer(end)),
                             isWritten ? runtime::Written : 0});
        std::vector<std::pair<int64_t, int64_t>> pairs;
        for (const auto &[first, second] : Arguments::findOverlaps(extents))
          pairs.emplace_back(first.index, second.index);
        return pairs;
      });
}
