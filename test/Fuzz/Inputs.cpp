// Whatever `--input` accepts must have its argument's type.

#include "heddle/Execution/Inputs.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace heddle;

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer names it.
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  static MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<func::FuncDialect>();
  std::string text(data, size);
  // Files are the other target's.
  if (StringRef(text).ends_with_insensitive(".npy"))
    return 0;
  Builder types(&context);
  constexpr int64_t any = ShapedType::kDynamic;
  for (Type type : SmallVector<Type>{
           types.getI1Type(), types.getI8Type(), types.getIndexType(),
           types.getIntegerType(64, /*isSigned=*/false), types.getBF16Type(),
           types.getF64Type(), MemRefType::get({}, types.getF16Type()),
           MemRefType::get({any, 4}, types.getF32Type()),
           RankedTensorType::get({any, any, any}, types.getI8Type())}) {
    OwningOpRef<func::FuncOp> entry = func::FuncOp::create(
        types.getUnknownLoc(), "main", types.getFunctionType(type, {}));
    auto inputs = llvm::expectedToOptional(resolveInputs(*entry, text));
    if (!inputs)
      continue;
    const Input &input = inputs->front();
    auto shaped = dyn_cast<ShapedType>(type);
    if (input.element != getElementTypeOrSelf(type) ||
        failed(verifyCompatibleShape(
            input.shape, shaped ? shaped.getShape() : ArrayRef<int64_t>())))
      std::abort();
    if (llvm::all_of(input.shape, [](int64_t extent) { return extent < 16; }) &&
        !llvm::expectedToOptional(input.getArray(0)))
      std::abort();
  }
  return 0;
}
