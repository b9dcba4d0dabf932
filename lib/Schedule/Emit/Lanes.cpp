#include "Lanes.h"

#include "Analysis/Aliasing.h"
#include "heddle/Analysis/Access.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace heddle;

Lanes Lanes::ramp(KernelBuilder &builder, Index first, Index step,
                  int64_t count) {
  Values values;
  for (int64_t lane = 0; lane < count; ++lane)
    values.push_back(builder.toValue(first + step * lane));
  return apart(values);
}

Value Lanes::get(KernelBuilder &builder, int64_t lane) const {
  if (isPacked())
    return builder.createOrFold<vector::ExtractOp>(values.front(), lane);
  return values[isUniform() ? 0 : lane];
}

Value Lanes::pack(KernelBuilder &builder, int64_t count) const {
  if (isPacked() || count == 1)
    return values.front();
  auto type = VectorType::get(count, values.front().getType());
  if (isUniform())
    return builder.createOrFold<vector::BroadcastOp>(type, values.front());
  return vector::FromElementsOp::create(builder, type, values);
}

/// Whether `op` computes the same on vectors as on each of their elements.
static bool takesVectors(Operation *op) {
  auto isNumber = [](Type type) {
    return type.isSignlessInteger() || isa<FloatType>(type);
  };
  return op->hasTrait<OpTrait::Vectorizable>() && op->getNumRegions() == 0 &&
         llvm::all_of(op->getOperandTypes(), isNumber) &&
         llvm::all_of(op->getResultTypes(), isNumber);
}

SmallVector<Lanes> heddle::spread(KernelBuilder &builder, Operation *op,
                                  ArrayRef<Lanes> inputs, int64_t count) {
  auto copy = [&](function_ref<Value(const Lanes &)> select) {
    IRMapping mapping;
    for (auto [input, lanes] : llvm::zip_equal(getInputs(op), inputs))
      mapping.map(input, select(lanes));
    return builder.clone(*op, mapping);
  };
  auto isPacked = std::mem_fn(&Lanes::isPacked);
  auto isUniform = std::mem_fn(&Lanes::isUniform);
  if (takesVectors(op) && llvm::any_of(inputs, isPacked)) {
    Operation *wide =
        copy([&](const Lanes &x) { return x.pack(builder, count); });
    return llvm::map_to_vector(wide->getResults(), [&](Value result) {
      result.setType(VectorType::get(count, result.getType()));
      return Lanes::packed(result, count);
    });
  }
  if (llvm::all_of(inputs, isUniform) && onlyReads(op))
    count = 1;
  SmallVector<Values> results(op->getNumResults());
  for (int64_t lane = 0; lane < count; ++lane) {
    Operation *one = copy([&](const Lanes &x) { return x.get(builder, lane); });
    for (auto [all, result] : llvm::zip(results, one->getResults()))
      all.push_back(result);
  }
  return llvm::map_to_vector(results, Lanes::apart);
}

int64_t heddle::getVectorLength(Type type, const Target &target) {
  // Vectors of other widths are packed more tightly than buffers are.
  if (!type.isIndex() &&
      (!type.isSignlessIntOrFloat() ||
       !llvm::is_contained({8U, 16U, 32U, 64U}, type.getIntOrFloatBitWidth())))
    return 1;
  return target.vectorBytes / getElementBytes(type);
}

/// The alignment of a vector of `count` elements of `buffer`, if one access can
/// move it.
static llvm::MaybeAlign getAlignment(KernelBuilder &builder, Value buffer,
                                     int64_t count) {
  Type element = getElementTypeOrSelf(buffer);
  int64_t most = getVectorLength(element, builder.target);
  if (count == 1 || most == 1)
    return std::nullopt;
  return llvm::Align(std::min(count, most) * getElementBytes(element));
}

static SmallVector<Index> advance(ArrayRef<Index> indices, int64_t lane) {
  SmallVector<Index> moved(indices);
  if (lane != 0)
    moved.back() = moved.back() + lane;
  return moved;
}

Lanes heddle::loadLanes(KernelBuilder &builder, Value buffer,
                        ArrayRef<Index> indices, int64_t count) {
  if (llvm::MaybeAlign alignment = getAlignment(builder, buffer, count))
    return Lanes::packed(
        vector::LoadOp::create(
            builder, VectorType::get(count, getElementTypeOrSelf(buffer)),
            buffer, builder.toValues(indices), /*nontemporal=*/false,
            alignment),
        count);
  Values values;
  for (int64_t lane = 0; lane < count; ++lane)
    values.push_back(builder.load(buffer, advance(indices, lane)));
  return Lanes::apart(values);
}

void heddle::storeLanes(KernelBuilder &builder, const Lanes &lanes,
                        Value buffer, ArrayRef<Index> indices, int64_t count) {
  if (llvm::MaybeAlign alignment = getAlignment(builder, buffer, count)) {
    Value whole = lanes.pack(builder, count);
    vector::StoreOp::create(builder, whole, buffer, builder.toValues(indices),
                            /*nontemporal=*/false, alignment);
    return;
  }
  for (int64_t lane = 0; lane < count; ++lane) {
    Value one = lanes.get(builder, lane);
    builder.store(one, buffer, advance(indices, lane));
  }
}

void Assumptions::addAligned(Value buffer, int64_t count) {
  llvm::MaybeAlign alignment = getAlignment(builder, buffer, count);
  if (!alignment)
    return;
  auto bytes = static_cast<int64_t>(alignment->value());
  auto type = cast<MemRefType>(buffer.getType());
  count = bytes / getElementBytes(type.getElementType());
  if (getBaseAlignment(buffer) % bytes != 0)
    addMultiple(builder.wrap(memref::ExtractAlignedPointerAsIndexOp::create(
                                 builder, buffer)
                                 .getResult()),
                bytes);
  auto parts = memref::ExtractStridedMetadataOp::create(builder, buffer);
  addMultiple(builder.wrap(parts.getConstifiedMixedOffset()), count);
  for (auto [size, stride] : llvm::zip(type.getShape().drop_back(),
                                       parts.getConstifiedMixedStrides()))
    if (size != 1)
      addMultiple(builder.wrap(stride), count);
}

Value Assumptions::buildTest() {
  Value test = builder.isBelow(misfit, 1);
  return test ? test : arith::ConstantIntOp::create(builder, 1, 1);
}

void Assumptions::choose(function_ref<void()> fast,
                         function_ref<void()> general) {
  if (isRefuted())
    return general();
  builder.when(builder.isBelow(misfit, 1), fast, general);
}
