#include "heddle/Analysis/Access.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/CheckedArithmetic.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "llvm/Support/NVPTXAddrSpace.h"

using namespace mlir;
using namespace heddle;

bool heddle::mayOverlap(const Buffer &a, const Buffer &b, int sharedDepth) {
  if (a.promise && b.promise && a.promise != b.promise &&
      a.promiseDepth <= sharedDepth &&
      a.promise.getOwner() == b.promise.getOwner())
    return false;
  auto either = [&](Buffer::Kind kind) {
    return a.kind == kind || b.kind == kind;
  };
  if (a.identity == b.identity || either(Buffer::Kind::Unknown))
    return true;
  return !either(Buffer::Kind::Distinct) && either(Buffer::Kind::Argument);
}

int64_t heddle::getElementBytes(Type type) {
  constexpr int64_t word = IndexType::kInternalStorageBitWidth / 8;
  if (auto complex = dyn_cast<ComplexType>(type))
    return 2 * getElementBytes(complex.getElementType());
  // A descriptor: two pointers, an offset, and the sizes and strides.
  if (auto buffer = dyn_cast<MemRefType>(type))
    return word * (3 + 2 * buffer.getRank());
  if (isa<UnrankedMemRefType>(type))
    return 2 * word;
  if (auto vector = dyn_cast<VectorType>(type)) {
    // LLVM packs the bits, and pads the innermost dimension to a power of two.
    int64_t row = vector.getRank() == 0 ? 1 : vector.getShape().back();
    int64_t bits = vector.getElementType().isIntOrFloat()
                       ? vector.getElementTypeBitWidth()
                       : 8 * word;
    auto rowBytes = static_cast<int64_t>(
        llvm::PowerOf2Ceil(llvm::divideCeil(row * bits, 8)));
    return vector.getNumElements() / row * rowBytes;
  }
  if (!type.isIntOrFloat())
    return word;
  return static_cast<int64_t>(
      llvm::PowerOf2Ceil(llvm::divideCeil(type.getIntOrFloatBitWidth(), 8U)));
}

std::optional<int64_t> heddle::getBufferBytes(MemRefType type) {
  if (!type.hasStaticShape())
    return std::nullopt;
  if (llvm::is_contained(type.getShape(), 0))
    return 0;
  SmallVector<int64_t> strides;
  int64_t offset = 0;
  if (failed(type.getStridesAndOffset(strides, offset)) || offset < 0)
    return std::nullopt;
  std::optional<int64_t> end = offset + 1;
  for (auto [size, stride] : llvm::zip(type.getShape(), strides))
    end = end && stride >= 0 ? llvm::checkedMulAdd(size - 1, stride, *end)
                             : std::nullopt;
  return end ? llvm::checkedMul(*end, getElementBytes(type.getElementType()))
             : std::nullopt;
}

LogicalResult Access::convertToBytes(MemRefType type, int64_t base) {
  MLIRContext *context = type.getContext();
  AffineExpr start = getAffineConstantExpr(base, context);
  std::optional<int64_t> width = 1;
  if (form == Form::Bytes) {
    start = start + getLocation().front();
  } else if (form == Form::Whole) {
    width = getBufferBytes(type);
  } else {
    SmallVector<int64_t> strides;
    int64_t offset = 0;
    if (failed(type.getStridesAndOffset(strides, offset)) ||
        ShapedType::isDynamic(offset) || ShapedType::isDynamicShape(strides))
      return failure();
    width = getElementBytes(type.getElementType());
    start = start + offset * *width;
    for (auto [index, stride] : llvm::zip(getLocation(), strides))
      start = start + index * (stride * *width);
  }
  if (!width)
    return failure();

  AffineExpr byte = getAffineSymbolExpr(variables.size(), context);
  variables.emplace_back();
  SmallVector<AffineExpr> results = {start + byte};
  llvm::append_range(results, relation.getResults().drop_front(rank));
  results.append({byte, *width - 1 - byte});
  relation =
      AffineMap::get(relation.getNumDims(), variables.size(), results, context);
  rank = 1;
  form = Form::Bytes;
  return success();
}

static bool isInSpace(Type type, gpu::AddressSpace name, int64_t number) {
  auto buffer = dyn_cast<BaseMemRefType>(type);
  Attribute space = buffer ? buffer.getMemorySpace() : nullptr;
  if (auto numbered = dyn_cast_if_present<IntegerAttr>(space))
    return numbered.getInt() == number;
  auto named = dyn_cast_if_present<gpu::AddressSpaceAttr>(space);
  return named && named.getValue() == name;
}

bool heddle::isWorkgroupMemory(Type type) {
  return isInSpace(type, gpu::AddressSpace::Workgroup,
                   llvm::NVPTXAS::ADDRESS_SPACE_SHARED);
}

bool heddle::isKernelMemory(Type type) {
  return isWorkgroupMemory(type) ||
         isInSpace(type, gpu::AddressSpace::Private,
                   llvm::NVPTXAS::ADDRESS_SPACE_LOCAL);
}
