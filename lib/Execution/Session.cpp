#include "Session.h"

#include "heddle/Analysis/Access.h"
#include "heddle/runtime.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace heddle;
using runtime::Direction;

llvm::Error heddle::getLastError() {
  return llvm::createStringError(Twine(heddleGetLastError()));
}

DeviceArray::DeviceArray(const Parameter &parameter, ArrayRef<int64_t> slots)
    : first(llvm::bit_cast<char *>(slots[parameter.slot])),
      shape(slots.slice(parameter.getSizeSlot(0), parameter.buffer.getRank())),
      strides(slots.slice(parameter.getStrideSlot(0), shape.size())),
      width(getElementBytes(parameter.element)) {}

bool DeviceArray::isDense() const {
  return llvm::is_contained(shape, 0) ||
         strides == ArrayRef(computeStrides(shape));
}

std::pair<int64_t, int64_t> DeviceArray::getSpan() const {
  if (llvm::is_contained(shape, 0))
    return {0, 0};
  std::pair<int64_t, int64_t> span = {0, width};
  for (auto [size, stride] : llvm::zip(shape, strides))
    (stride < 0 ? span.first : span.second) += (size - 1) * stride * width;
  return span;
}

std::optional<ArrayView> ArrayView::find(const Input &input) {
  const NpyFile &file = input.file;
  // An empty array's shape may be one that `Array` refuses.
  if (!input.contents || llvm::is_contained(file.shape, 0) ||
      file.isBigEndian || file.isFortranOrder ||
      file.itemBytes != getElementBytes(input.element))
    return std::nullopt;
  return ArrayView(input.shape,
                   ArrayRef(file.data.data(),
                            llvm::product_of(file.shape) * file.itemBytes));
}

void Session::count(const runtime::Launch &launch) {
  auto [entry, isNew] = numbers.try_emplace(
      {launch.kernel, launch.grid, launch.block}, launches.size());
  if (isNew)
    launches.emplace_back(launch, 0);
  ++launches[entry->second].second;
}

bool Session::launch(runtime::Program &program, const runtime::Launch &launch,
                     void *stream) {
  count(launch);
  auto start = [&] { return device.launch(program, launch, stream); };
  return beginWork(stream) &&
         (wrapLaunch ? wrapLaunch(launch.kernel, start) : start());
}

bool Session::launchAll(runtime::Program &program, runtime::Batch &batch,
                        std::unique_ptr<runtime::Replay> &replay,
                        void *stream) {
  std::vector<void *> pointers;
  for (size_t start : batch.starts)
    count(runtime::Batch::read(&batch.words[start], pointers));
  return beginWork(stream) && device.launchAll(program, batch, replay, stream);
}

bool Session::keep(size_t bytes, void **pointer) {
  if (!allocate(bytes, pointer))
    return false;
  kept.push_back(*pointer);
  return true;
}

bool Session::freeResults() {
  bool ok = true;
  for (void *pointer : std::exchange(results, {}))
    ok &= freeInOrder(pointer, nullptr);
  return ok;
}

bool Session::close() {
  bool ok = freeResults();
  if (runtime::Program *program = std::exchange(invoked, nullptr))
    ok &= runtime::unload(*program, *this);
  for (void *pointer : std::exchange(kept, {}))
    ok &= free(pointer);
  return ok;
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

bool Session::upload(const Parameter &parameter, const ArrayView &array) {
  layOut(parameter, array.shape, slots);
  DeviceArray target(parameter, slots);
  auto [low, end] = target.getSpan();
  if (low < 0)
    return runtime::fail("an argument with a negative stride cannot be passed");
  void *pointer = nullptr;
  if (!keep(end, &pointer))
    return false;
  slots[parameter.slot] = llvm::bit_cast<int64_t>(pointer);
  std::vector<char> spread(target.isDense() ? 0 : end);
  if (!target.isDense())
    forEachOffset(
        target.shape, target.strides, [&](int64_t number, int64_t offset) {
          std::memcpy(&spread[offset * target.width],
                      &array.bytes[number * target.width], target.width);
        });
  return copy(pointer, target.isDense() ? array.bytes.data() : spread.data(),
              end, Direction::ToDevice, nullptr);
}

bool Session::upload(ArrayRef<ArrayView> inputs) {
  if (!open())
    return false;
  for (auto [parameter, input] : llvm::zip_equal(signature.arguments, inputs)) {
    if (!parameter.buffer)
      std::memcpy(&slots[parameter.slot], input.bytes.data(),
                  input.bytes.size());
    else if (!upload(parameter, input))
      return false;
  }
  return true;
}

bool Session::invoke(runtime::Program &program) {
  invoked = &program;
  if (!runtime::invoke(program, *this, slots.data(), nullptr))
    return false;
  for (const Parameter &result : signature.results)
    if (result.buffer && slots[result.getAllocationSlot()] != 0)
      results.push_back(
          llvm::bit_cast<void *>(slots[result.getAllocationSlot()]));
  return true;
}

llvm::Expected<Array> Session::download(const Parameter &parameter) {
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
  if (!copy((source.isDense() ? array.bytes : spread).data(),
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

llvm::Expected<Outputs> Executable::run(runtime::Device &device,
                                        ArrayRef<Array> inputs) const {
  return runOnViews(*this, device, SmallVector<ArrayView>(inputs),
                    [](size_t) { return true; });
}

llvm::Expected<Outputs>
heddle::runOnViews(const Executable &executable, runtime::Device &device,
                   ArrayRef<ArrayView> inputs,
                   function_ref<bool(size_t)> isWanted) {
  const Signature &signature = executable.getSignature();
  Session session(device, signature);
  if (!session.upload(inputs) || !session.invoke(executable.getProgram()) ||
      !session.synchronize(nullptr))
    return getLastError();
  Outputs outputs;
  outputs.arguments.resize(inputs.size());
  for (auto [index, parameter] : llvm::enumerate(signature.arguments))
    if (isWanted(index))
      if (llvm::Error error =
              session.download(parameter).moveInto(outputs.arguments[index]))
        return error;
  for (const Parameter &parameter : signature.results)
    if (llvm::Error error = session.download(parameter).moveInto(
            outputs.results.emplace_back()))
      return error;
  if (!session.close())
    return getLastError();
  outputs.launches = std::move(session.launches);
  return outputs;
}
