#include "heddle/Execution/Inputs.h"

#include "Weights.h"
#include "heddle/Analysis/Access.h"
#include "heddle/Codegen/Signature.h"
#include "heddle/IR/Heddle.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Regex.h"

#include <random>

using namespace mlir;
using namespace heddle;
using llvm::createStringError;

llvm::Expected<Array> Input::getArray(uint64_t seed) const {
  if (contents)
    return file.read(element);
  if (scalar)
    return *scalar;
  llvm::Expected<Array> array = Array::create(element, shape);
  if (!array)
    return array;
  *array = std::move(*array).toParts();
  // The standard fixes this engine's output, but not its distributions'.
  std::mt19937_64 random(seed);
  bool isFloat = array->isFloat();
  int64_t bound = element.isInteger(1) ? 2 : 100;
  // Values on this grid are exact, so rounding cannot make one 1.
  int precision =
      isFloat ? cast<FloatType>(array->element).getFPMantissaWidth() : 0;
  for (int64_t index = 0, size = array->size(); index < size; ++index) {
    auto bits = static_cast<int64_t>(random() >> 1);
    if (isFloat)
      array->setDouble(index,
                       std::ldexp(bits >> (63 - precision), 1 - precision) - 1);
    else
      array->setInt(index, bits % bound);
  }
  return Array{element, shape, std::move(array->bytes)};
}

static std::optional<Array> parseScalar(StringRef text, Type element) {
  if (isa<ComplexType>(element))
    return std::nullopt;
  Array array = llvm::cantFail(Array::create(element, {}));
  if (array.isFloat()) {
    double value = 0;
    if (text.empty() || !llvm::to_float(text, value))
      return std::nullopt;
    array.setDouble(0, value);
    return array;
  }
  if (element.isInteger(1) && (text == "true" || text == "false"))
    text = text == "true" ? "1" : "0";
  unsigned width = element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
  text.consume_front("+");
  int64_t negative = 0;
  uint64_t positive = 0;
  if (!text.getAsInteger(10, positive) &&
      llvm::isUIntN(width - element.isSignedInteger(), positive))
    array.setInt(0, static_cast<int64_t>(positive));
  else if (!text.getAsInteger(10, negative) && llvm::isIntN(width, negative) &&
           width > 1 && !element.isUnsignedInteger())
    array.setInt(0, negative);
  else
    return std::nullopt;
  return array;
}

static auto mapFile(StringRef path) {
  return llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                     /*RequiresNullTerminator=*/false);
}

static bool hasShape(const Input &input, Type type) {
  auto shaped = dyn_cast<ShapedType>(type);
  return succeeded(verifyCompatibleShape(
             shaped ? shaped.getShape() : ArrayRef<int64_t>(), input.shape)) &&
         getBufferBytes(MemRefType::get(input.shape, input.element));
}

/// Takes `file`, which is called `name`, or says what it is instead.
static llvm::Error useFile(llvm::Expected<NpyFile> file, const Twine &name,
                           Type type, Input &input) {
  if (!file)
    return createStringError(name + ": " + toString(file.takeError()));
  input.file = *file;
  input.shape = file->shape;
  if (file->holds(input.element) && hasShape(input, type))
    return llvm::Error::success();
  return createStringError(name + ", which holds " + file->getTypeName() +
                           " of shape " + formatIndices(file->shape));
}

/// Fills in `input` from `text`, or says what `text` is instead.
static llvm::Error parseInput(StringRef text, Type type, Input &input) {
  auto shaped = dyn_cast<ShapedType>(type);
  std::string got = "'" + text.str() + "'";
  bool hasType = false;
  if (text.ends_with_insensitive(".npy")) {
    auto contents = mapFile(text);
    if (!contents)
      return createStringError(got + ": " + contents.getError().message());
    input.contents = std::move(*contents);
    return useFile(NpyFile::parse(input.contents->getBuffer()), got, type,
                   input);
  }
  if ((!shaped || shaped.getRank() == 0) &&
      (input.scalar = parseScalar(text, input.element))) {
    hasType = true;
  } else if (shaped) {
    uint64_t size = 0;
    while (!text.consumeInteger(10, size) && size <= INT64_MAX &&
           text.consume_front("x"))
      input.shape.push_back(static_cast<int64_t>(size));
    hasType = got == "'" + formatType(input.element, input.shape) + "'";
    if (!hasType &&
        !llvm::Regex("^([su]?i|b?f)[0-9]+$|^index$|^f8E|^complex").match(text))
      got += "; give a file named *.npy, or a shape and type such as 4x8xf32";
  }
  if (hasType && hasShape(input, type))
    return llvm::Error::success();
  return createStringError(got);
}

static bool needsInput(Type type) {
  auto shaped = dyn_cast<ShapedType>(type);
  return !shaped || !shaped.hasStaticShape();
}

static llvm::Expected<Weights> openWeights(func::FuncOp entry, StringRef path) {
  auto refuse = [&](const Twine &reason) {
    return createStringError("cannot take weights from '" + path +
                             "': " + reason);
  };
  if (llvm::none_of(llvm::seq(entry.getNumArguments()), [&](unsigned index) {
        return entry.getArgAttr(index, kNameAttrName);
      }))
    return refuse("no argument has a name; give each weight {" + kNameAttrName +
                  " = \"its name\"}");
  auto contents = mapFile(path);
  if (!contents)
    return refuse(contents.getError().message());
  llvm::Expected<Weights> weights = Weights::parse(std::move(*contents));
  return weights ? std::move(weights) : refuse(toString(weights.takeError()));
}

llvm::Expected<std::vector<Input>>
heddle::resolveInputs(func::FuncOp entry, ArrayRef<std::string> texts) {
  return resolveInputs(entry, texts, {});
}

llvm::Expected<std::vector<Input>>
heddle::resolveInputs(func::FuncOp entry, ArrayRef<std::string> texts,
                      const InputFiles &files) {
  ArrayRef<Type> types = entry.getArgumentTypes();
  for (auto [index, type] : llvm::enumerate(types))
    if (!isPassableElement(isa<MemRefType, RankedTensorType>(type)
                               ? getElementTypeOrSelf(type)
                               : type))
      return createStringError(llvm::formatv(
          "argument {0} has type {1}, which cannot be given as an input", index,
          type));
  std::optional<Weights> weights;
  if (!files.weights.empty())
    if (llvm::Error error = openWeights(entry, files.weights).moveInto(weights))
      return error;
  auto getName = [&](size_t index) {
    return weights ? entry.getArgAttrOfType<StringAttr>(index, kNameAttrName)
                   : nullptr;
  };
  std::vector<std::string> paths;
  size_t open = 0, needed = 0;
  std::string list;
  for (auto [index, type] : llvm::enumerate(types)) {
    if (getName(index))
      continue;
    ++open;
    needed += needsInput(type);
    list += llvm::formatv("\n  argument {0}: {1}", index, type);
    paths.push_back(llvm::formatv("{0}/arg{1}.npy", files.folder, index));
  }
  if (!files.folder.empty() && !texts.empty())
    return createStringError("give --input or --input-dir, not both");
  if (!files.folder.empty())
    texts = paths;
  bool givesAll = texts.size() == open;
  if (!givesAll && texts.size() != needed)
    return createStringError(llvm::formatv(
        "@{0} takes {1} input{2}{3}, and got {4}; give one --input for each "
        "of:{5}",
        entry.getName(), open, open == 1 ? "" : "s",
        weights ? " besides its weights" : "", texts.size(), list));

  std::vector<Input> inputs;
  for (auto [index, type] : llvm::enumerate(types)) {
    Input &input = inputs.emplace_back();
    input.element = getElementTypeOrSelf(type);
    StringAttr name = getName(index);
    if (!name && !givesAll && !needsInput(type)) {
      llvm::append_range(input.shape, cast<ShapedType>(type).getShape());
      continue;
    }
    if (name)
      input.contents = weights->contents;
    if (llvm::Error error =
            name ? useFile(weights->find(name),
                           "tensor '" + name.getValue() + "' of '" +
                               files.weights + "'",
                           type, input)
                 : parseInput(texts.consume_front(), type, input))
      return createStringError(
          llvm::formatv("argument {0} needs {1}, and got {2}", index, type,
                        toString(std::move(error))));
  }
  return inputs;
}
