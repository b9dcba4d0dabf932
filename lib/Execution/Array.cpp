#include "heddle/Execution/Array.h"

#include "heddle/Analysis/Access.h"
#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"

#include <unistd.h>

using namespace mlir;
using namespace heddle;

llvm::Expected<Array> Array::create(Type element, ArrayRef<int64_t> shape) {
  std::optional<int64_t> bytes =
      getBufferBytes(MemRefType::get(shape, element));
  // An empty array has strides too, which must not overflow.
  SmallVector<int64_t> filled(shape);
  llvm::replace(filled, int64_t{0}, int64_t{1});
  if (bytes == 0 && !getBufferBytes(MemRefType::get(filled, element)))
    return llvm::createStringError(
        "the shape of " + formatType(element, shape) + " is too large");
  if (!bytes || *bytes / sysconf(_SC_PAGESIZE) > sysconf(_SC_PHYS_PAGES))
    return llvm::createStringError("an array of " + formatType(element, shape) +
                                   " does not fit in this machine's memory");
  return Array{element, SmallVector<int64_t>(shape), std::vector<char>(*bytes)};
}

template <typename T>
static T read(const Array &array, int64_t index) {
  T value;
  std::memcpy(&value, array.bytes.data() + index * sizeof(T), sizeof(T));
  return value;
}

Array Array::toParts() && {
  if (auto complex = dyn_cast<ComplexType>(element)) {
    element = complex.getElementType();
    shape.push_back(2);
  }
  return std::move(*this);
}

int64_t Array::getInt(int64_t index) const {
  unsigned width = element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
  uint64_t bits = width <= 8    ? read<uint8_t>(*this, index)
                  : width == 16 ? read<uint16_t>(*this, index)
                  : width == 32 ? read<uint32_t>(*this, index)
                                : read<uint64_t>(*this, index);
  if (width == 1 || element.isUnsignedInteger())
    return static_cast<int64_t>(width == 1 ? bits & 1 : bits);
  return llvm::SignExtend64(bits, width);
}

void Array::setInt(int64_t index, int64_t value) {
  int64_t width = getElementBytes(element);
  std::memcpy(bytes.data() + index * width, &value, width);
}

double Array::getDouble(int64_t index) const {
  if (element.isF32())
    return read<float>(*this, index);
  if (element.isF64())
    return read<double>(*this, index);
  if (auto type = dyn_cast<FloatType>(element))
    return APFloat(type.getFloatSemantics(),
                   APInt(type.getWidth(), getInt(index), /*isSigned=*/true))
        .convertToDouble();
  return static_cast<double>(getInt(index));
}

void Array::setDouble(int64_t index, double value) {
  if (element.isF32())
    return setInt(index, llvm::bit_cast<uint32_t>(static_cast<float>(value)));
  APFloat rounded(value);
  bool losesInfo = false;
  rounded.convert(cast<FloatType>(element).getFloatSemantics(),
                  APFloat::rmNearestTiesToEven, &losesInfo);
  setInt(index, rounded.bitcastToAPInt().getSExtValue());
}

std::string Array::format(int64_t index) const {
  if (!isFloat())
    return std::to_string(getInt(index));
  std::string text;
  llvm::raw_string_ostream(text)
      << llvm::format("%.*g", element.isF64() ? 17 : 9, getDouble(index));
  return text;
}

std::string heddle::formatType(Type element, ArrayRef<int64_t> shape) {
  std::string text;
  llvm::raw_string_ostream out(text);
  for (int64_t size : shape)
    out << (ShapedType::isDynamic(size) ? "?" : std::to_string(size)) << 'x';
  out << element;
  return text;
}

SmallVector<int64_t> heddle::getIndices(int64_t index,
                                        ArrayRef<int64_t> shape) {
  SmallVector<int64_t> indices(shape.size());
  for (size_t dim : llvm::reverse(llvm::seq(shape.size()))) {
    int64_t size = std::max<int64_t>(shape[dim], 1);
    indices[dim] = dim == 0 ? index : index % size;
    index /= size;
  }
  return indices;
}

std::string heddle::formatIndices(ArrayRef<int64_t> indices) {
  return "[" + llvm::join(llvm::map_range(indices, llvm::itostr), ", ") + "]";
}

void heddle::forEachOffset(ArrayRef<int64_t> shape, ArrayRef<int64_t> strides,
                           function_ref<void(int64_t, int64_t)> visit) {
  SmallVector<int64_t> indices(shape.size());
  int64_t count = llvm::product_of(shape);
  for (int64_t number = 0, offset = 0; number < count; ++number) {
    visit(number, offset);
    for (size_t dim : llvm::reverse(llvm::seq(shape.size()))) {
      offset += strides[dim];
      if (++indices[dim] < shape[dim])
        break;
      offset -= strides[dim] * std::exchange(indices[dim], 0);
    }
  }
}
