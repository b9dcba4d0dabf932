#include "Tile/Runs.h"
#include "Analysis/Aliasing.h"
#include "Analysis/Induction.h"
#include "heddle/Analysis/Access.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace heddle;

Value heddle::getAccessed(Operation *op) {
  return isa<memref::LoadOp, memref::StoreOp>(op)
             ? op->getOperand(isa<memref::StoreOp>(op))
             : nullptr;
}

bool heddle::isDefinedIn(Value value, Operation *op) {
  return op->isAncestor(value.getParentBlock()->getParentOp());
}

bool RunAnalysis::isMultiple(OpFoldResult number, int64_t factor) {
  if (std::optional<int64_t> constant = getConstantIntValue(number);
      constant || factor == 1)
    return constant.value_or(0) % factor == 0;
  std::pair key(cast<Value>(number), factor);
  if (auto found = multiples.find(key); found != multiples.end())
    return found->second;
  bool holds = isDefinedIn(key.first, kernel) ? findMultiple(key.first, factor)
                                              : isKnown(key.first, factor);
  return multiples[key] = holds;
}

bool RunAnalysis::isMultiple(AffineExpr number, AffineMap map,
                             ValueRange operands, int64_t factor) {
  if (number.getLargestKnownDivisor() % factor == 0)
    return true;
  if (auto dim = dyn_cast<AffineDimExpr>(number))
    return isMultiple(operands[dim.getPosition()], factor);
  if (auto symbol = dyn_cast<AffineSymbolExpr>(number))
    return isMultiple(operands[map.getNumDims() + symbol.getPosition()],
                      factor);
  auto binary = dyn_cast<AffineBinaryOpExpr>(number);
  auto holds = [&](AffineExpr part) {
    return isMultiple(part, map, operands, factor);
  };
  if (number.getKind() == AffineExprKind::Mul)
    return isMultiple(binary.getLHS(), map, operands,
                      factor /
                          std::gcd(factor,
                                   binary.getRHS().getLargestKnownDivisor())) ||
           holds(binary.getRHS());
  return llvm::is_contained({AffineExprKind::Add, AffineExprKind::Mod},
                            number.getKind()) &&
         holds(binary.getLHS()) && holds(binary.getRHS());
}

bool RunAnalysis::findMultiple(Value value, int64_t factor) {
  auto holds = [&](OpFoldResult part) { return isMultiple(part, factor); };
  if (scf::ForOp serial = findCountedLoop(value))
    return holds(serial.getLowerBound()) && holds(serial.getStep());
  if (scf::ForallOp blocks = scf::getForallOpThreadIndexOwner(value)) {
    unsigned dim = cast<BlockArgument>(value).getArgNumber();
    return holds(blocks.getMixedLowerBound()[dim]) &&
           holds(blocks.getMixedStep()[dim]);
  }
  Operation *op = value.getDefiningOp();
  if (isa_and_present<arith::MulIOp>(op)) {
    int64_t known =
        std::gcd(factor, getConstantIntValue(op->getOperand(1)).value_or(1));
    return isMultiple(op->getOperand(0), factor / known) ||
           holds(op->getOperand(1));
  }
  if (isa_and_present<affine::AffineApplyOp, affine::AffineMinOp,
                      affine::AffineMaxOp>(op)) {
    AffineMap map = op->getAttrOfType<AffineMapAttr>("map").getValue();
    return llvm::all_of(map.getResults(), [&](AffineExpr result) {
      return isMultiple(result, map, op->getOperands(), factor);
    });
  }
  return isa_and_present<arith::AddIOp, arith::SubIOp, arith::RemUIOp,
                         arith::MinSIOp, arith::MinUIOp, arith::MaxSIOp,
                         arith::MaxUIOp>(op) &&
         llvm::all_of(op->getOperands(), holds);
}

RunAnalysis::Motion RunAnalysis::findMotion(Operation *op) {
  if (onlyReads(op) &&
      llvm::all_of(getInputs(op), [&](Value input) { return isStill(input); }))
    return Motion::Still;
  if (op->getNumOperands() != 2 || !op->getOperand(0).getType().isIndex())
    return Motion::Other;
  Value ramp = op->getOperand(0), other = op->getOperand(1);
  if (isa<arith::AddIOp>(op) && isStill(ramp))
    std::swap(ramp, other);
  if (getMotion(ramp) != Motion::Ramp || !isStill(other))
    return Motion::Other;

  using Test = arith::CmpIPredicate;
  auto test = dyn_cast<arith::CmpIOp>(op);
  if (test && llvm::is_contained({Test::ule, Test::ugt, Test::sle, Test::sgt},
                                 test.getPredicate())) {
    std::optional<int64_t> last = getConstantIntValue(other);
    return last && llvm::mod(*last, run.length) == run.length - 1
               ? Motion::Still
               : Motion::Other;
  }
  bool ramps = isa<arith::AddIOp, arith::SubIOp, arith::RemUIOp>(op);
  bool stills =
      isa<arith::DivUIOp, arith::FloorDivSIOp>(op) ||
      (test && !llvm::is_contained({Test::eq, Test::ne}, test.getPredicate()));
  // Division by a negative number would part a run's first point from the rest.
  if (isa<arith::FloorDivSIOp>(op) &&
      getConstantIntValue(other).value_or(0) <= 0)
    return Motion::Other;
  return !(ramps || stills) || !isMultiple(other, run.length) ? Motion::Other
         : ramps                                              ? Motion::Ramp
                                                              : Motion::Still;
}

RunAnalysis::Motion RunAnalysis::getMotion(Value value) {
  if (!isDefinedIn(value, loop) || run.length == 1)
    return Motion::Still;
  if (auto argument = dyn_cast<BlockArgument>(value))
    return argument.getOwner() != loop.getBody() ? Motion::Other
           : argument.getArgNumber() == run.dim  ? Motion::Ramp
                                                 : Motion::Still;
  if (auto found = motions.find(value); found != motions.end())
    return found->second;
  Motion motion = findMotion(value.getDefiningOp());
  return motions[value] = motion;
}

bool RunAnalysis::isAligned(Value buffer) {
  if (!hasDenseRows(buffer))
    return false;
  if (auto cast = buffer.getDefiningOp<memref::CastOp>();
      cast && isa<MemRefType>(cast.getSource().getType()))
    return isAligned(cast.getSource());
  if (!isDefinedIn(buffer, kernel)) {
    auto type = cast<MemRefType>(buffer.getType());
    int64_t count =
        std::min(run.length, getVectorLength(type.getElementType(), target));
    auto [strides, offset] = type.getStridesAndOffset();
    SmallVector<int64_t> steps = {offset};
    for (auto [size, stride] : llvm::zip(type.getShape().drop_back(), strides))
      if (size != 1)
        steps.push_back(stride);
    if (llvm::any_of(steps, [&](int64_t step) {
          return ShapedType::isStatic(step) && step % count != 0;
        }))
      return false;
    return (ShapedType::isStaticShape(steps) &&
            getBaseAlignment(buffer) %
                    (count * getElementBytes(type.getElementType())) ==
                0) ||
           isKnown(buffer, count);
  }

  auto view = buffer.getDefiningOp<memref::SubViewOp>();
  return view &&
         !view.getDroppedDims().test(view.getSourceType().getRank() - 1) &&
         isMultiple(view.getMixedOffsets().back(), run.length) &&
         isAligned(view.getSource());
}

bool RunAnalysis::isVector(Operation *op) {
  Value buffer = getAccessed(op);
  if (!buffer || !hasDenseRows(buffer) ||
      (run.length > 1 &&
       getVectorLength(getElementTypeOrSelf(buffer), target) == 1))
    return false;
  if (run.length == 1)
    return true;
  for (Operation *outer = op->getParentOp(); outer != loop;
       outer = outer->getParentOp())
    if (!isa<scf::IfOp>(outer) || !isStill(outer->getOperand(0)))
      return false;
  OperandRange indices =
      op->getOperands().take_back(cast<MemRefType>(buffer.getType()).getRank());
  return getMotion(indices.back()) == Motion::Ramp && isStill(buffer) &&
         llvm::all_of(indices.drop_back(),
                      [&](Value index) { return isStill(index); }) &&
         isWhole() && isAligned(buffer);
}
