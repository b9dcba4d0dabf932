#include "heddle/Codegen/Signature.h"
#include "mlir/Dialect/LLVMIR/LLVMTypes.h"

using namespace mlir;
using namespace heddle;

bool heddle::isPassableElement(Type type) {
  if (auto integer = dyn_cast<IntegerType>(type))
    return llvm::is_contained({1U, 8U, 16U, 32U, 64U}, integer.getWidth());
  if (auto complex = dyn_cast<ComplexType>(type))
    return complex.getElementType().isF32() || complex.getElementType().isF64();
  return type.isIndex() ||
         (isa<FloatType>(type) && type.getIntOrFloatBitWidth() == 8) ||
         type.isF16() || type.isBF16() || type.isF32() || type.isF64();
}

FailureOr<Signature> Signature::get(func::FuncOp entry) {
  Signature signature;
  auto add = [&](TypeRange types, StringRef kind,
                 SmallVectorImpl<Parameter> &parameters) -> LogicalResult {
    for (auto [index, type] : llvm::enumerate(types)) {
      auto buffer = dyn_cast<MemRefType>(type);
      Type element = buffer ? buffer.getElementType() : type;
      if (!isPassableElement(element) ||
          (buffer ? !buffer.isStrided()
                  : !LLVM::isCompatibleType(type) && !type.isIntOrIndex()))
        return emitError(entry.getLoc())
               << kind << " " << index << " has type " << type
               << ", which cannot be passed; use scalars, or ranked strided "
                  "arrays, of index, i1, i8 to i64, f16, bf16, f32 or f64, or "
                  "arrays of f8 or complex";
      parameters.push_back({element, buffer, signature.numSlots});
      signature.numSlots = 1 + (buffer ? parameters.back().getAllocationSlot()
                                       : signature.numSlots);
    }
    return success();
  };
  if (failed(add(entry.getArgumentTypes(), "argument", signature.arguments)) ||
      failed(add(entry.getResultTypes(), "result", signature.results)))
    return failure();
  return signature;
}
