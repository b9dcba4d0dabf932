#include "Weights.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/Regex.h"

using namespace mlir;
using namespace heddle;
using llvm::createStringError;
namespace json = llvm::json;

/// The format's own limit.
static constexpr uint64_t kMaxHeaderBytes = 100'000'000;

llvm::Expected<Weights>
Weights::parse(std::shared_ptr<llvm::MemoryBuffer> contents) {
  StringRef bytes = contents->getBuffer();
  constexpr size_t prefix = sizeof(uint64_t);
  if (!bytes.substr(prefix).starts_with("{"))
    return createStringError("it is not a .safetensors file");
  uint64_t length = llvm::support::endian::read64le(bytes.data());
  if (length > std::min<uint64_t>(bytes.size() - prefix, kMaxHeaderBytes))
    return createStringError("it ends within its header");
  llvm::Expected<json::Value> header =
      json::parse(bytes.substr(prefix, length));
  if (!header)
    return createStringError("its header is damaged: " +
                             toString(header.takeError()));
  Weights weights;
  weights.header = std::move(*header->getAsObject());
  weights.data = bytes.drop_front(prefix + length);
  weights.contents = std::move(contents);
  return weights;
}

llvm::Expected<NpyFile> Weights::find(StringRef name) const {
  const json::Value *entry = header.get(name);
  if (!entry)
    return createStringError("the file has no such tensor");
  std::string type;
  std::vector<int64_t> shape, offsets;
  json::Path::Root root;
  json::ObjectMapper fields(*entry, root);
  if (!fields || !fields.map("dtype", type) || !fields.map("shape", shape) ||
      !fields.map("data_offsets", offsets) || offsets.size() != 2 ||
      offsets[0] < 0 || offsets[1] < offsets[0])
    return createStringError("its entry is damaged");
  NpyFile file;
  file.shape.assign(shape.begin(), shape.end());
  file.isBfloat = type == "BF16";
  if (!llvm::Regex("^(BOOL|B?F16|F32|F64|[IU](8|16|32|64))$").match(type))
    return createStringError("its dtype is " + type +
                             ", which cannot be passed");
  file.kind = file.isBfloat ? 'f' : llvm::toLower(type.front());
  int64_t bits = 8;
  (void)StringRef(type).drop_while(llvm::isAlpha).getAsInteger(10, bits);
  std::optional<int64_t> bytes = file.itemBytes = bits / 8;
  for (int64_t size : shape)
    bytes = bytes && size >= 0 ? llvm::checkedMul(*bytes, size) : std::nullopt;
  if (bytes != offsets[1] - offsets[0])
    return createStringError("its bytes are not as many as its shape needs");
  if (static_cast<uint64_t>(offsets[1]) > data.size())
    return createStringError("the file ends before its data does");
  file.data = data.slice(offsets[0], offsets[1]);
  return file;
}
