#include "heddle/Execution/Npy.h"

#include "heddle/Analysis/Access.h"
#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Regex.h"

using namespace mlir;
using namespace heddle;
using llvm::createStringError;

static constexpr StringLiteral kMagic = "\x93NUMPY";

/// The groups of `pattern` where it follows `key` in the header's dictionary.
static SmallVector<StringRef> findEntry(StringRef header, StringRef key,
                                        StringRef pattern) {
  SmallVector<StringRef> groups;
  llvm::Regex(("['\"]" + key + "['\"] *: *" + pattern).str())
      .match(header, &groups);
  return groups;
}

static llvm::Error parseHeader(StringRef header, NpyFile &file) {
  SmallVector<StringRef> type =
      findEntry(header, "descr", "['\"]([<>|=])([biufc])([1248]|16)['\"]");
  SmallVector<StringRef> order =
      findEntry(header, "fortran_order", "(True|False)");
  SmallVector<StringRef> shape =
      findEntry(header, "shape", "\\(([0-9L, ]*)\\)");
  if (order.empty() || shape.empty())
    return createStringError("its header is damaged");
  if (type.empty())
    return createStringError("its dtype is not a bool, an integer, or a real "
                             "or complex float of up to 64 bits");
  file.isBigEndian = type[1] == ">";
  file.kind = type[2].front();
  (void)type[3].getAsInteger(10, file.itemBytes);
  file.isFortranOrder = order[1] == "True";
  SmallVector<StringRef> sizes;
  llvm::SplitString(shape[1], sizes, "L, ");
  for (StringRef size : sizes)
    if (size.getAsInteger(10, file.shape.emplace_back()))
      return createStringError("its shape is too large");
  return llvm::Error::success();
}

llvm::Expected<NpyFile> NpyFile::parse(StringRef contents) {
  if (!contents.consume_front(kMagic) || contents.size() < 6)
    return createStringError("it is not a .npy file");
  int version = static_cast<unsigned char>(contents[0]);
  if (version < 1 || version > 3)
    return createStringError("its format version is %d, not 1, 2 or 3",
                             version);
  const char *field = contents.data() + 2;
  size_t length = version == 1 ? llvm::support::endian::read16le(field)
                               : llvm::support::endian::read32le(field);
  contents = contents.drop_front(version == 1 ? 4 : 6);
  if (length > contents.size())
    return createStringError("it ends within its header");
  NpyFile file;
  if (llvm::Error error = parseHeader(contents.take_front(length), file))
    return error;
  file.data = contents.drop_front(length);
  std::optional<int64_t> bytes = file.itemBytes;
  for (int64_t size : file.shape)
    bytes = bytes ? llvm::checkedMul(*bytes, size) : bytes;
  if (!bytes || static_cast<size_t>(*bytes) > file.data.size())
    return createStringError("it ends before its data does");
  return file;
}

std::string NpyFile::getTypeName() const {
  if (kind == 'b' || isBfloat)
    return isBfloat ? "bfloat16" : "bool";
  return llvm::formatv("{0}{1}",
                       kind == 'f'   ? "float"
                       : kind == 'c' ? "complex"
                       : kind == 'i' ? "int"
                                     : "uint",
                       8 * itemBytes);
}

static char getKind(Type element) {
  return isa<FloatType>(element)       ? 'f'
         : isa<ComplexType>(element)   ? 'c'
         : element.isInteger(1)        ? 'b'
         : element.isUnsignedInteger() ? 'u'
                                       : 'i';
}

static Type getStoredType(Type element) {
  // NumPy has neither bf16 nor floats of 8 bits.
  return element.isBF16() || element.isFloat(8)
             ? Float32Type::get(element.getContext())
             : element;
}

bool NpyFile::holds(Type element) const {
  if (isBfloat)
    return element.isBF16();
  bool takesUnsigned = getKind(element) == 'i' && !element.isSignedInteger();
  return (kind == getKind(element) || (kind == 'u' && takesUnsigned)) &&
         itemBytes == getElementBytes(getStoredType(element));
}

static llvm::Expected<Array> convert(const Array &from, Type element) {
  llvm::Expected<Array> to = Array::create(element, from.shape);
  for (int64_t index = 0; to && index < from.size(); ++index)
    to->setDouble(index, from.getDouble(index));
  return to;
}

llvm::Expected<Array> NpyFile::read(Type element) const {
  llvm::Expected<Array> array =
      Array::create(isBfloat ? element : getStoredType(element), shape);
  if (!array)
    return array;
  SmallVector<int64_t> strides(shape.size());
  int64_t stride = itemBytes;
  for (size_t step : llvm::seq(shape.size())) {
    size_t dim = isFortranOrder ? step : shape.size() - 1 - step;
    strides[dim] = std::exchange(stride, stride * shape[dim]);
  }
  forEachOffset(shape, strides, [&](int64_t number, int64_t offset) {
    char *item = array->bytes.data() + number * itemBytes;
    std::memcpy(item, data.data() + offset, itemBytes);
    int64_t part = kind == 'c' ? itemBytes / 2 : itemBytes;
    for (char *start = item; isBigEndian && start < item + itemBytes;
         start += part)
      std::reverse(start, start + part);
  });
  return array->element != element ? convert(*array, element)
                                   : std::move(array);
}

void heddle::writeNpy(const Array &array, raw_ostream &out) {
  Type stored = getStoredType(array.element);
  std::string header = llvm::formatv(
      "{{'descr': '{0}{1}{2}', 'fortran_order': False, 'shape': (",
      getElementBytes(stored) == 1 ? '|' : '<', getKind(stored),
      getElementBytes(stored));
  for (int64_t size : array.shape)
    header += std::to_string(size) + ", ";
  header += ")}";
  // The data starts at a multiple of 64 bytes.
  size_t prefix = kMagic.size() + 4;
  header.resize(llvm::alignTo(prefix + header.size() + 1, 64) - prefix - 1,
                ' ');
  out << kMagic << '\1' << '\0';
  llvm::support::endian::write<uint16_t>(out, header.size() + 1,
                                         llvm::endianness::little);
  out << header << '\n';
  if (stored == array.element) {
    out.write(array.bytes.data(), array.bytes.size());
    return;
  }
  for (int64_t index = 0; index < array.size(); ++index)
    llvm::support::endian::write(out,
                                 static_cast<float>(array.getDouble(index)),
                                 llvm::endianness::little);
}
