#include "heddle/Codegen/RuntimeCalls.h"

#include "heddle/Analysis/Access.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace heddle;

static Operation *getSymbolTable(OpBuilder &builder) {
  return SymbolTable::getNearestSymbolTable(
      builder.getInsertionBlock()->getParentOp());
}

static Value toWord(ImplicitLocOpBuilder &builder, Value value) {
  if (!value.getType().isIndex())
    return value;
  return builder.createOrFold<arith::IndexCastOp>(builder.getI64Type(), value);
}

Value heddle::callRuntime(ImplicitLocOpBuilder &builder, StringRef name,
                          Type result, ValueRange arguments) {
  SmallVector<Value> operands = llvm::map_to_vector(
      arguments, [&](Value value) { return toWord(builder, value); });
  Operation *table = getSymbolTable(builder);
  auto function = dyn_cast_if_present<LLVM::LLVMFuncOp>(
      SymbolTable::lookupSymbolIn(table, name));
  if (!function) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(&table->getRegion(0).front());
    function = LLVM::LLVMFuncOp::create(
        builder, name,
        LLVM::LLVMFunctionType::get(
            result ? result : builder.getType<LLVM::LLVMVoidType>(),
            llvm::to_vector(ValueRange(operands).getTypes())));
  }
  return LLVM::CallOp::create(builder, function, operands).getResult();
}

Value heddle::buildInt(ImplicitLocOpBuilder &builder, int64_t value,
                       unsigned width) {
  return arith::ConstantIntOp::create(builder, value, width);
}

Value heddle::buildString(ImplicitLocOpBuilder &builder, StringRef text) {
  OpBuilder detached(builder.getContext());
  auto global = LLVM::GlobalOp::create(
      detached, builder.getLoc(),
      LLVM::LLVMArrayType::get(builder.getI8Type(), text.size() + 1),
      /*isConstant=*/true, LLVM::Linkage::Private, "heddle_text",
      builder.getStringAttr(text.str() + '\0'));
  SymbolTable(getSymbolTable(builder)).insert(global);
  return LLVM::AddressOfOp::create(builder, global);
}

static LLVM::LLVMStructType getDescriptorType(MemRefType type) {
  LLVMTypeConverter converter(type.getContext());
  configureGpuToNVVMTypeConverter(converter);
  return cast<LLVM::LLVMStructType>(converter.convertType(type));
}

BufferParts BufferParts::split(ImplicitLocOpBuilder &builder, Value buffer) {
  Location loc = builder.getLoc();
  BufferParts parts;
  parts.type = cast<MemRefType>(buffer.getType());
  MemRefDescriptor descriptor(
      UnrealizedConversionCastOp::create(builder, getDescriptorType(parts.type),
                                         buffer)
          .getResult(0));
  parts.base = descriptor.alignedPtr(builder, loc);
  auto [strides, offset] = parts.type.getStridesAndOffset();
  parts.offset = ShapedType::isStatic(offset) ? buildInt(builder, offset)
                                              : descriptor.offset(builder, loc);
  for (auto [dim, size, stride] :
       llvm::enumerate(parts.type.getShape(), strides)) {
    parts.sizes.push_back(ShapedType::isStatic(size)
                              ? buildInt(builder, size)
                              : descriptor.size(builder, loc, dim));
    parts.strides.push_back(ShapedType::isStatic(stride)
                                ? buildInt(builder, stride)
                                : descriptor.stride(builder, loc, dim));
  }
  return parts;
}

Value BufferParts::join(ImplicitLocOpBuilder &builder) const {
  Location loc = builder.getLoc();
  LLVM::LLVMStructType layout = getDescriptorType(type);
  auto descriptor = MemRefDescriptor::poison(builder, loc, layout);
  Value pointer = base;
  if (pointer.getType() != layout.getBody().front())
    pointer =
        LLVM::AddrSpaceCastOp::create(builder, layout.getBody().front(), base);
  descriptor.setAllocatedPtr(builder, loc, pointer);
  descriptor.setAlignedPtr(builder, loc, pointer);
  auto choose = [&](int64_t fixed, Value dynamic) {
    return ShapedType::isStatic(fixed) ? buildInt(builder, fixed) : dynamic;
  };
  auto [fixedStrides, fixedOffset] = type.getStridesAndOffset();
  descriptor.setOffset(builder, loc, choose(fixedOffset, offset));
  for (auto [dim, size, stride] :
       llvm::enumerate(type.getShape(), fixedStrides)) {
    descriptor.setSize(builder, loc, dim, choose(size, sizes[dim]));
    descriptor.setStride(builder, loc, dim, choose(stride, strides[dim]));
  }
  return UnrealizedConversionCastOp::create(builder, type, Value(descriptor))
      .getResult(0);
}

Value BufferParts::getAddress(ImplicitLocOpBuilder &builder,
                              ValueRange indices) const {
  Value element = offset;
  for (auto [index, stride] : llvm::zip(indices, strides))
    element = builder.createOrFold<arith::AddIOp>(
        builder.createOrFold<arith::MulIOp>(toWord(builder, index), stride),
        element);
  Value bytes = builder.createOrFold<arith::MulIOp>(
      element, buildInt(builder, getElementBytes(type.getElementType())));
  Type generic = builder.getType<LLVM::LLVMPointerType>();
  Value pointer = builder.createOrFold<LLVM::AddrSpaceCastOp>(generic, base);
  return LLVM::GEPOp::create(builder, generic, builder.getI8Type(), pointer,
                             bytes);
}

Value BufferParts::getSpan(ImplicitLocOpBuilder &builder) const {
  Value zero = buildInt(builder, 0), one = buildInt(builder, 1);
  Value elements = one, smallest = one;
  for (auto [size, stride] : llvm::zip(sizes, strides)) {
    Value last = builder.createOrFold<arith::SubIOp>(size, one);
    elements = builder.createOrFold<arith::AddIOp>(
        elements, builder.createOrFold<arith::MulIOp>(last, stride));
    Value isBackward = builder.createOrFold<arith::CmpIOp>(
        arith::CmpIPredicate::slt, stride, zero);
    smallest = builder.createOrFold<arith::MinSIOp>(
        smallest,
        builder.createOrFold<arith::SelectOp>(isBackward, stride, size));
  }
  Value bytes = builder.createOrFold<arith::MulIOp>(
      elements, buildInt(builder, getElementBytes(type.getElementType())));
  Value isSolid = builder.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::sgt,
                                                      smallest, zero);
  return builder.createOrFold<arith::SelectOp>(isSolid, bytes, smallest);
}
