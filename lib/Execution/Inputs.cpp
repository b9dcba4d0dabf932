#include "heddle/Execution/Inputs.h"

#include "heddle/Analysis/Access.h"
#include "heddle/Codegen/Signature.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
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
  // The standard fixes this engine's output, but not its distributions'.
  std::mt19937_64 random(seed);
  bool isFloat = array->isFloat();
  int64_t bound = element.isInteger(1) ? 2 : 100;
  // Values on this grid are exact, so rounding cannot make one 1.
  int precision = isFloat ? cast<FloatType>(element).getFPMantissaWidth() : 0;
  for (int64_t index = 0, size = array->size(); index < size; ++index) {
    auto bits = static_cast<int64_t>(random() >> 1);
    if (isFloat)
      array->setDouble(index,
                       std::ldexp(bits >> (63 - precision), 1 - precision) - 1);
    else
      array->setInt(index, bits % bound);
  }
  return array;
}

static std::optional<Array> parseScalar(StringRef text, Type element) {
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

/// Fills in `input` from `text`, or says what `text` is instead.
static llvm::Error parseInput(StringRef text, Type type, Input &input) {
  auto shaped = dyn_cast<ShapedType>(type);
  ArrayRef<int64_t> wanted = shaped ? shaped.getShape() : ArrayRef<int64_t>();
  std::string got = "'" + text.str() + "'";
  bool hasType = false;
  if (text.ends_with_insensitive(".npy")) {
    auto contents =
        llvm::MemoryBuffer::getFile(text, /*IsText=*/false,
                                    /*RequiresNullTerminator=*/false);
    if (!contents)
      return createStringError(got + ": " + contents.getError().message());
    input.contents = std::move(*contents);
    llvm::Expected<NpyFile> file = NpyFile::parse(input.contents->getBuffer());
    if (!file)
      return createStringError(got + ": " + toString(file.takeError()));
    input.file = *file;
    input.shape = file->shape;
    hasType = file->holds(input.element);
    got += ", which holds " + file->getTypeName() + " of shape " +
           formatIndices(file->shape);
  } else if (wanted.empty() &&
             (input.scalar = parseScalar(text, input.element))) {
    hasType = true;
  } else if (shaped) {
    uint64_t size = 0;
    while (!text.consumeInteger(10, size) && size <= INT64_MAX &&
           text.consume_front("x"))
      input.shape.push_back(static_cast<int64_t>(size));
    hasType = got == "'" + formatType(input.element, input.shape) + "'";
    if (!hasType && !llvm::Regex("^([su]?i|b?f)[0-9]+$|^index$").match(text))
      got += "; give a file named *.npy, or a shape and type such as 4x8xf32";
  }
  if (hasType && succeeded(verifyCompatibleShape(wanted, input.shape)) &&
      getBufferBytes(MemRefType::get(input.shape, input.element)))
    return llvm::Error::success();
  return createStringError(got);
}

static bool needsInput(Type type) {
  auto shaped = dyn_cast<ShapedType>(type);
  return !shaped || !shaped.hasStaticShape();
}

llvm::Expected<std::vector<Input>>
heddle::resolveInputs(func::FuncOp entry, ArrayRef<std::string> texts) {
  ArrayRef<Type> types = entry.getArgumentTypes();
  for (auto [index, type] : llvm::enumerate(types))
    if (!isPassableElement(isa<MemRefType, RankedTensorType>(type)
                               ? getElementTypeOrSelf(type)
                               : type))
      return createStringError(llvm::formatv(
          "argument {0} has type {1}, which cannot be given as an input", index,
          type));
  bool givesAll = texts.size() == types.size();
  if (!givesAll &&
      static_cast<size_t>(llvm::count_if(types, needsInput)) != texts.size()) {
    std::string message = llvm::formatv(
        "@{0} takes {1} input{2}, and got {3}; give one --input for each of:",
        entry.getName(), types.size(), types.size() == 1 ? "" : "s",
        texts.size());
    for (auto [index, type] : llvm::enumerate(types))
      message += llvm::formatv("\n  argument {0}: {1}", index, type);
    return createStringError(message);
  }

  std::vector<Input> inputs;
  for (auto [index, type] : llvm::enumerate(types)) {
    Input &input = inputs.emplace_back();
    input.element = getElementTypeOrSelf(type);
    if (!givesAll && !needsInput(type)) {
      llvm::append_range(input.shape, cast<ShapedType>(type).getShape());
      continue;
    }
    if (llvm::Error error = parseInput(texts.consume_front(), type, input))
      return createStringError(
          llvm::formatv("argument {0} needs {1}, and got {2}", index, type,
                        toString(std::move(error))));
  }
  return inputs;
}

void heddle::specialize(func::FuncOp entry, ArrayRef<Input> inputs,
                        int64_t alignment) {
  // Other callers may pass other buffers.
  if (!entry.symbolKnownUseEmpty(entry->getParentOp()))
    return;
  MLIRContext *context = entry.getContext();
  context->loadDialect<memref::MemRefDialect, tensor::TensorDialect,
                       arith::ArithDialect, gpu::GPUDialect>();
  auto builder = OpBuilder::atBlockBegin(&entry.front());
  bool changed = false;
  for (auto [argument, input] : llvm::zip(entry.getArguments(), inputs)) {
    auto general = dyn_cast<ShapedType>(argument.getType());
    if (!general)
      continue;
    unsigned index = argument.getArgNumber();
    entry.setArgAttr(index, "llvm.noalias", builder.getUnitAttr());
    auto buffer = dyn_cast<MemRefType>(general);
    if (!buffer || buffer.getLayout().isIdentity())
      entry.setArgAttr(index, "llvm.align",
                       builder.getI64IntegerAttr(alignment));
    if (general.hasStaticShape())
      continue;
    argument.setType(general.clone(input.shape));
    Operation *cast = buffer
                          ? memref::CastOp::create(builder, argument.getLoc(),
                                                   general, argument)
                                .getOperation()
                          : tensor::CastOp::create(builder, argument.getLoc(),
                                                   general, argument);
    argument.replaceAllUsesExcept(cast->getResult(0), cast);
    changed = true;
  }
  entry.setFunctionType(builder.getFunctionType(
      entry.front().getArgumentTypes(), entry.getResultTypes()));
  if (!changed)
    return;
  // Folding alone leaves in place all that a schedule may look for, except
  // loops with no effects; so each has one meanwhile.
  SmallVector<Operation *> pins;
  entry.walk([&](scf::ForallOp loop) {
    builder.setInsertionPointToStart(loop.getBody());
    pins.push_back(gpu::BarrierOp::create(builder, loop.getLoc()));
  });
  (void)applyPatternsGreedily(
      entry, FrozenRewritePatternSet(),
      GreedyRewriteConfig().setRegionSimplificationLevel(
          GreedySimplifyRegionLevel::Disabled));
  for (Operation *pin : pins)
    pin->erase();
  // Not every linalg op folds its casts, and verifying it needs their sizes.
  entry.walk([](linalg::LinalgOp op) { (void)memref::foldMemRefCast(op); });
}
