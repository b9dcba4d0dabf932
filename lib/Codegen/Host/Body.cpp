#include "Codegen/Stages.h"
#include "heddle/Analysis/Access.h"
#include "heddle/Codegen/RuntimeCalls.h"
#include "heddle/Runtime/Abi.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace heddle;

namespace {
/// Reads and writes the slots that the body is given.
struct Slots {
  ImplicitLocOpBuilder &builder;
  Value base;

  Value at(unsigned slot) {
    return LLVM::GEPOp::create(
        builder, base.getType(), builder.getI64Type(), base,
        ArrayRef<LLVM::GEPArg>{static_cast<int32_t>(slot)});
  }
  Type getStoredType(Type type) {
    return type.isIntOrIndex()
               ? builder.getIntegerType(
                     type.isIndex() ? 64 : type.getIntOrFloatBitWidth())
               : type;
  }
  Value convert(Value value, Type type) {
    if (value.getType() == type)
      return value;
    return UnrealizedConversionCastOp::create(builder, type, value)
        .getResult(0);
  }
  Value load(unsigned slot, Type type) {
    return convert(LLVM::LoadOp::create(builder, getStoredType(type), at(slot)),
                   type);
  }
  void store(unsigned slot, Value value) {
    LLVM::StoreOp::create(
        builder, convert(value, getStoredType(value.getType())), at(slot));
  }
};
} // namespace

static Value readBuffer(Slots &slots, func::FuncOp entry, unsigned index,
                        const Parameter &parameter) {
  ImplicitLocOpBuilder &builder = slots.builder;
  MemRefType type = parameter.buffer;
  Value first = slots.load(parameter.slot, slots.base.getType());
  BufferParts parts{type, first, buildInt(builder, 0), {}, {}};
  auto get = [&](int64_t fixed, unsigned slot) {
    return ShapedType::isStatic(fixed) ? buildInt(builder, fixed)
                                       : slots.load(slot, builder.getI64Type());
  };
  SmallVector<int64_t> strides = type.getStridesAndOffset().first;
  for (auto [dim, size, stride] : llvm::enumerate(type.getShape(), strides)) {
    parts.sizes.push_back(get(size, parameter.getSizeSlot(dim)));
    parts.strides.push_back(get(stride, parameter.getStrideSlot(dim)));
  }
  int64_t alignment = getElementBytes(type.getElementType());
  if (int64_t offset = type.getStridesAndOffset().second; offset > 0)
    parts.base =
        LLVM::GEPOp::create(builder, first.getType(), builder.getI8Type(),
                            first, buildInt(builder, -offset * alignment));
  else if (auto promised =
               entry.getArgAttrOfType<IntegerAttr>(index, "llvm.align"))
    alignment = std::max(alignment, promised.getInt());
  int64_t flags =
      (entry.getArgAttr(index, "llvm.noalias") ? runtime::NoAlias : 0) |
      (parameter.isWritten ? runtime::Written : 0);
  callRuntime(builder, "heddleBindArgument", nullptr,
              {buildInt(builder, index), first, parts.getSpan(builder),
               buildInt(builder, alignment), buildInt(builder, flags)});
  return parts.join(builder);
}

static void writeBuffer(Slots &slots, Value buffer,
                        const Parameter &parameter) {
  ImplicitLocOpBuilder &builder = slots.builder;
  BufferParts parts = BufferParts::split(builder, buffer);
  Value first = parts.getAddress(builder);
  slots.store(parameter.slot, first);
  for (auto [dim, size, stride] : llvm::enumerate(parts.sizes, parts.strides)) {
    slots.store(parameter.getSizeSlot(dim), size);
    slots.store(parameter.getStrideSlot(dim), stride);
  }
  slots.store(
      parameter.getAllocationSlot(),
      callRuntime(builder, "heddleReturnBuffer", first.getType(), first));
}

void heddle::addBody(func::FuncOp entry, const CompiledProgram &program) {
  const Signature &signature = program.signature;
  ImplicitLocOpBuilder builder(entry.getLoc(), entry);
  auto token = LLVM::GlobalOp::create(
      builder, builder.getI64Type(), /*isConstant=*/false,
      LLVM::Linkage::Private, kTokenSymbol, builder.getI64IntegerAttr(0));
  auto body = func::FuncOp::create(
      builder, kBodySymbol,
      builder.getFunctionType(builder.getType<LLVM::LLVMPointerType>(), {}));
  builder.setInsertionPointToStart(body.addEntryBlock());
  Slots slots{builder, body.getArgument(0)};
  Value workspace = callRuntime(builder, "heddleBegin", slots.base.getType(),
                                {LLVM::AddressOfOp::create(builder, token),
                                 buildInt(builder, program.workspaceBytes)});
  SmallVector<Value> arguments;
  for (auto [index, parameter] : llvm::enumerate(signature.arguments))
    arguments.push_back(parameter.buffer
                            ? readBuffer(slots, entry, index, parameter)
                            : slots.load(parameter.slot, parameter.element));
  if (entry.getNumArguments() > arguments.size())
    arguments.push_back(workspace);
  auto call = func::CallOp::create(builder, entry, arguments);
  for (auto [result, parameter] :
       llvm::zip(call.getResults(), signature.results))
    if (parameter.buffer)
      writeBuffer(slots, result, parameter);
    else
      slots.store(parameter.slot, result);
  func::ReturnOp::create(builder);
}
