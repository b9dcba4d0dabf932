#include "heddle/Analysis/Access.h"
#include "heddle/Execution/Executable.h"
#include "heddle/runtime.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <map>

using namespace mlir;
using namespace heddle;
using runtime::Device;
using runtime::Direction;

namespace {
/// Passes everything on to a device, notes the launches, and frees what it is
/// asked to keep.
class Session final : public Device {
public:
  explicit Session(Device &device) : device(device) {}
  ~Session() override {
    for (void *pointer : kept)
      device.free(pointer);
  }

  bool open() override { return device.open(); }
  const std::string &getName() override { return device.getName(); }
  bool allocate(size_t bytes, void **pointer) override {
    return device.allocate(bytes, pointer);
  }
  bool free(void *pointer) override { return device.free(pointer); }
  bool copy(void *to, const void *from, size_t bytes, Direction direction,
            void *stream) override {
    return device.copy(to, from, bytes, direction, stream);
  }
  bool synchronize(void *stream) override { return device.synchronize(stream); }
  bool launch(runtime::Program &program, const runtime::Launch &launch,
              void *stream) override {
    auto [entry, isNew] = numbers.try_emplace(
        {launch.kernel, launch.grid, launch.block}, launches.size());
    if (isNew)
      launches.emplace_back(launch, 0);
    ++launches[entry->second].second;
    return device.launch(program, launch, stream);
  }

  std::vector<void *> kept;
  std::vector<std::pair<runtime::Launch, int64_t>> launches;

private:
  Device &device;
  std::map<std::tuple<int64_t, Dim3, Dim3>, size_t> numbers;
};

/// A buffer on the device, as its slots describe it.
struct DeviceArray {
  char *first;
  ArrayRef<int64_t> shape, strides;
  int64_t width;

  DeviceArray(const Parameter &parameter, ArrayRef<int64_t> slots)
      : first(llvm::bit_cast<char *>(slots[parameter.slot])),
        shape(
            slots.slice(parameter.getSizeSlot(0), parameter.buffer.getRank())),
        strides(slots.slice(parameter.getStrideSlot(0), shape.size())),
        width(getElementBytes(parameter.element)) {}

  bool isDense() const {
    return llvm::is_contained(shape, 0) ||
           strides == ArrayRef(computeStrides(shape));
  }
  /// The offsets of the lowest byte, and of the end.
  std::pair<int64_t, int64_t> getSpan() const {
    if (llvm::is_contained(shape, 0))
      return {0, 0};
    std::pair<int64_t, int64_t> span = {0, width};
    for (auto [size, stride] : llvm::zip(shape, strides))
      (stride < 0 ? span.first : span.second) += (size - 1) * stride * width;
    return span;
  }
};
} // namespace

static llvm::Error getLastError() {
  return llvm::createStringError(Twine(heddleGetLastError()));
}

/// Fills in the sizes and strides of an argument; open strides leave no gaps.
static void layOut(const Parameter &parameter, ArrayRef<int64_t> shape,
                   MutableArrayRef<int64_t> slots) {
  SmallVector<int64_t> strides = parameter.buffer.getStridesAndOffset().first;
  int64_t extent = 1;
  for (auto [size, stride] : llvm::zip(shape, strides))
    if (ShapedType::isStatic(stride))
      extent = std::max(extent, size * stride);
  for (size_t dim : llvm::reverse(llvm::seq(shape.size()))) {
    if (ShapedType::isDynamic(strides[dim]))
      strides[dim] = std::exchange(extent, extent * shape[dim]);
    slots[parameter.getSizeSlot(dim)] = shape[dim];
    slots[parameter.getStrideSlot(dim)] = strides[dim];
  }
}

static bool upload(Session &session, const Parameter &parameter,
                   const Array &array, MutableArrayRef<int64_t> slots) {
  layOut(parameter, array.shape, slots);
  DeviceArray target(parameter, slots);
  auto [low, end] = target.getSpan();
  if (low < 0)
    return runtime::fail("an argument with a negative stride cannot be passed");
  void *pointer = nullptr;
  if (!session.allocate(end, &pointer))
    return false;
  session.kept.push_back(pointer);
  slots[parameter.slot] = llvm::bit_cast<int64_t>(pointer);
  std::vector<char> spread(target.isDense() ? 0 : end);
  if (!target.isDense())
    forEachOffset(
        target.shape, target.strides, [&](int64_t number, int64_t offset) {
          std::memcpy(&spread[offset * target.width],
                      &array.bytes[number * target.width], target.width);
        });
  return session.copy(pointer, (target.isDense() ? array.bytes : spread).data(),
                      end, Direction::ToDevice, nullptr);
}

static llvm::Expected<Array> download(Session &session,
                                      const Parameter &parameter,
                                      ArrayRef<int64_t> slots) {
  if (!parameter.buffer) {
    Array scalar{parameter.element,
                 {},
                 std::vector<char>(getElementBytes(parameter.element))};
    scalar.setInt(0, slots[parameter.slot]);
    return scalar;
  }
  DeviceArray source(parameter, slots);
  Array array{parameter.element, SmallVector<int64_t>(source.shape), {}};
  array.bytes.resize(array.size() * source.width);
  auto [low, end] = source.getSpan();
  std::vector<char> spread(source.isDense() ? 0 : end - low);
  if (!session.copy((source.isDense() ? array.bytes : spread).data(),
                    source.first + low, end - low, Direction::ToHost, nullptr))
    return getLastError();
  if (!source.isDense())
    forEachOffset(source.shape, source.strides,
                  [&, low = low](int64_t number, int64_t offset) {
                    std::memcpy(&array.bytes[number * source.width],
                                &spread[offset * source.width - low],
                                source.width);
                  });
  return array;
}

llvm::Expected<Outputs> Executable::run(Device &device,
                                        ArrayRef<Array> inputs) const {
  Session session(device);
  if (!session.open())
    return getLastError();
  SmallVector<int64_t> slots(signature.numSlots);
  for (auto [parameter, input] : llvm::zip_equal(signature.arguments, inputs)) {
    if (!parameter.buffer)
      std::memcpy(&slots[parameter.slot], input.bytes.data(),
                  input.bytes.size());
    else if (!upload(session, parameter, input, slots))
      return getLastError();
  }
  if (!runtime::invoke(*program, session, slots.data(), nullptr))
    return getLastError();
  for (const Parameter &result : signature.results)
    if (result.buffer && slots[result.getAllocationSlot()] != 0)
      session.kept.push_back(
          llvm::bit_cast<void *>(slots[result.getAllocationSlot()]));
  if (!session.synchronize(nullptr))
    return getLastError();

  Outputs outputs;
  for (auto [parameters, arrays] :
       {std::pair(&signature.arguments, &outputs.arguments),
        std::pair(&signature.results, &outputs.results)})
    for (const Parameter &parameter : *parameters)
      if (llvm::Error error = download(session, parameter, slots)
                                  .moveInto(arrays->emplace_back()))
        return error;
  outputs.launches = std::move(session.launches);
  return outputs;
}
