#include "Evaluation.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

using namespace mlir;
using namespace heddle;

std::optional<int64_t> heddle::evaluate(OpResult result,
                                        ArrayRef<int64_t> operands) {
  Operation *op = result.getOwner();
  auto isInteger = [](Type type) {
    return type.isIndex() ||
           (type.isSignlessInteger() && type.getIntOrFloatBitWidth() <= 64);
  };
  if (!isInteger(result.getType()) || op->getNumRegions() != 0 ||
      !isMemoryEffectFree(op) ||
      !llvm::all_of(op->getOperandTypes(), isInteger))
    return std::nullopt;
  SmallVector<Attribute> constants;
  for (auto [type, operand] : llvm::zip(op->getOperandTypes(), operands))
    constants.push_back(IntegerAttr::get(
        type, APInt(type.isIndex() ? 64 : type.getIntOrFloatBitWidth(), operand,
                    /*isSigned=*/true, /*implicitTrunc=*/true)));
  // Folding may change the op that it is given.
  Operation *copy = op->clone();
  SmallVector<OpFoldResult> folded;
  Attribute value;
  if (succeeded(copy->fold(constants, folded)) && !folded.empty()) {
    OpFoldResult one = folded[result.getResultNumber()];
    value = dyn_cast<Attribute>(one);
    for (auto [operand, constant] : llvm::zip(op->getOperands(), constants))
      if (one == OpFoldResult(operand))
        value = constant;
  }
  copy->destroy();
  auto integer = dyn_cast_if_present<IntegerAttr>(value);
  return integer ? std::optional(integer.getValue().getSExtValue())
                 : std::nullopt;
}
