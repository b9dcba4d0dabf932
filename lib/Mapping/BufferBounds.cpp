#include "BufferBounds.h"

#include "heddle/Analysis/Access.h"
#include "heddle/Analysis/ConstantBounds.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"

using namespace mlir;
using namespace heddle;
using presburger::BoundType;

static constexpr int64_t kMaxInferredSize = 1 << 24;

static std::optional<int64_t> findBound(BoundType side, Value value) {
  return findConstantBound(
      side, AffineMap::getMultiDimIdentityMap(1, value.getContext()), {value});
}

/// MLIR bounds a minimum only from above.
static int64_t findLeast(Value value) {
  auto minimum = value.getDefiningOp<affine::AffineMinOp>();
  if (!minimum)
    return findBound(BoundType::LB, value).value_or(INT64_MIN);
  int64_t least = INT64_MAX;
  for (unsigned result : llvm::seq(minimum.getMap().getNumResults()))
    least = std::min(least,
                     findConstantBound(BoundType::LB,
                                       minimum.getMap().getSubMap(result),
                                       getAsOpFoldResult(minimum.getOperands()))
                         .value_or(INT64_MIN));
  return least;
}

namespace {
/// Value bounds know loops and affine ops, and integer ranges know division,
/// casts and bits, so each is asked at every step.
class Ranges {
public:
  ConstantIntRanges get(Value value);

private:
  DenseMap<Value, std::optional<ConstantIntRanges>> known;
};
} // namespace

ConstantIntRanges Ranges::get(Value value) {
  if (std::optional<ConstantIntRanges> range = known.lookup(value))
    return *range;
  unsigned width = ConstantIntRanges::getStorageBitwidth(value.getType());
  ConstantIntRanges range = ConstantIntRanges::maxRange(width);
  auto op = value.getDefiningOp<InferIntRangeInterface>();
  // Mapping changes what the ids and sizes of a launch can be.
  if (op && !isa<gpu::GPUDialect>(op->getDialect()) &&
      llvm::all_of(op->getOperandTypes(), std::mem_fn(&Type::isIntOrIndex)))
    op.inferResultRangesFromOptional(
        llvm::map_to_vector(
            op->getOperands(),
            [&](Value operand) { return IntegerValueRange(get(operand)); }),
        [&](Value result, const IntegerValueRange &found) {
          if (result == value && !found.isUninitialized())
            range = found.getValue();
        });
  if (value.getType().isIndex()) {
    int64_t least = findLeast(value);
    int64_t most = findBound(BoundType::UB, value).value_or(INT64_MAX);
    range = range.intersection(ConstantIntRanges::fromSigned(
        APInt(width, least, /*isSigned=*/true),
        APInt(width, std::max(least, most), /*isSigned=*/true)));
  }
  known[value] = range;
  return range;
}

FailureOr<MemRefType> heddle::boundType(Value buffer) {
  auto type = cast<MemRefType>(buffer.getType());
  SmallVector<int64_t> shape(type.getShape());
  Ranges ranges;
  for (auto [dim, size] : llvm::enumerate(shape)) {
    if (ShapedType::isStatic(size))
      continue;
    Value operand =
        buffer.getDefiningOp()->getOperand(type.getDynamicDimIndex(dim));
    std::optional<int64_t> bound = findBound(BoundType::UB, operand);
    // Types alone bound a size that is loaded, far beyond any kernel's memory.
    if (APInt most;
        !bound && (most = ranges.get(operand).smax()).slt(kMaxInferredSize))
      bound = most.getSExtValue();
    if (!bound)
      return emitError(buffer.getLoc())
             << "a buffer in a kernel needs a static bound on its size, and "
                "dimension "
             << dim
             << " has none; bound it with affine.min, or allocate the buffer "
                "outside the loops";
    size = std::max<int64_t>(*bound, 0);
  }
  MemRefType bounded = MemRefType::Builder(type).setShape(shape);
  if (!type.getLayout().isIdentity() &&
      (!type.hasStaticShape() || !getBufferBytes(type)))
    return emitError(buffer.getLoc())
           << "a buffer in a kernel needs a layout with static strides; "
              "allocate it with the default layout";
  // Far beyond any memory, but sums of sizes cannot overflow.
  if (getBufferBytes(bounded).value_or(INT64_MAX) > (int64_t{1} << 48))
    return emitError(buffer.getLoc())
           << "this buffer is too large for a kernel; allocate it outside the "
              "loops";
  return bounded;
}
