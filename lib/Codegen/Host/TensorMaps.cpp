#include "TensorMaps.h"
#include "Codegen/Expand/Expand.h"
#include "heddle/Analysis/Access.h"
#include "heddle/Codegen/RuntimeCalls.h"
#include "heddle/Runtime/Abi.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace heddle;

using runtime::kTensorMapBytes;

static Value advance(ImplicitLocOpBuilder &builder, Value pointer,
                     size_t bytes) {
  return LLVM::GEPOp::create(
      builder, pointer.getType(), builder.getI8Type(), pointer,
      ArrayRef<LLVM::GEPArg>{static_cast<int32_t>(bytes)});
}

static void lower(ImplicitLocOpBuilder &builder, const BulkCopy &copy,
                  Value map) {
  Operation *op = nullptr;
  if (copy.barrier) {
    // An address in the block is also one in its cluster, a form of the
    // instruction that older drivers know too.
    Value target = LLVM::IntToPtrOp::create(
        builder, builder.getType<LLVM::LLVMPointerType>(7),
        LLVM::PtrToIntOp::create(builder, builder.getI32Type(), copy.shared)
            .getResult());
    op = NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
        builder, target, map, copy.coordinates, copy.barrier, ValueRange(),
        nullptr, nullptr, NVVM::TMALoadMode::TILE, /*isCTAOnly=*/false, nullptr,
        nullptr);
  } else {
    op = NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp::create(
        builder, map, copy.shared, copy.coordinates, nullptr,
        NVVM::TMAStoreMode::TILE, nullptr);
  }
  op->setAttr(kAlignmentAttrName, builder.getI64IntegerAttr(1024));
}

TensorMaps::TensorMaps(gpu::GPUFuncOp kernel) : kernel(kernel) {
  auto builder =
      ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), &kernel.front());
  for (auto map :
       llvm::to_vector(kernel.getOps<nvgpu::TmaCreateDescriptorOp>())) {
    if (!parameter)
      parameter = LLVM::PoisonOp::create(
          builder, builder.getType<LLVM::LLVMPointerType>());
    for (Operation *user : llvm::to_vector(map->getUsers())) {
      builder = {user->getLoc(), user};
      lower(builder, BulkCopy::match(user).value(),
            advance(builder, parameter, maps.size() * kTensorMapBytes));
      user->erase();
    }
    maps.emplace_back(map.getType(),
                      cast<BlockArgument>(getTensor(map)).getArgNumber());
    Operation *unranked = map.getTensor().getDefiningOp();
    map.erase();
    if (unranked->use_empty())
      unranked->erase();
  }
}

int64_t TensorMaps::countBytes() const {
  return static_cast<int64_t>(maps.size()) * kTensorMapBytes;
}

void TensorMaps::addParameter() {
  if (maps.empty())
    return;
  Builder builder(kernel);
  unsigned number = kernel.getNumArguments();
  NamedAttrList attributes;
  attributes.set("llvm.byval", TypeAttr::get(LLVM::LLVMArrayType::get(
                                   builder.getI8Type(), countBytes())));
  attributes.set("llvm.align", builder.getI64IntegerAttr(64));
  attributes.set(NVVM::NVVMDialect::getGridConstantAttrName(),
                 builder.getUnitAttr());
  (void)kernel.insertArgument(number, parameter.getType(),
                              attributes.getDictionary(kernel.getContext()),
                              kernel.getLoc());
  parameter.replaceAllUsesWith(kernel.getArgument(number));
}

void TensorMaps::build(ImplicitLocOpBuilder &builder, gpu::LaunchFuncOp launch,
                       Value memory, int64_t &made) const {
  constexpr size_t words = sizeof(runtime::TensorMapFields) / sizeof(int64_t);
  Type word = builder.getI64Type();
  for (auto [number, map] : llvm::enumerate(maps)) {
    auto [type, operand] = map;
    BufferParts parts =
        BufferParts::split(builder, launch.getKernelOperand(operand));
    int64_t bytes = getElementBytes(parts.type.getElementType());
    SmallVector<Value> fields = {
        LLVM::PtrToIntOp::create(builder, word, parts.getAddress(builder)),
        buildInt(builder, parts.type.getRank()), buildInt(builder, bytes),
        buildInt(builder, llvm::to_underlying(type.getSwizzle())),
        buildInt(builder, llvm::to_underlying(type.getL2promo()))};
    for (int64_t dim = parts.type.getRank(); dim-- > 0;)
      fields.append({parts.sizes[dim],
                     builder.createOrFold<arith::MulIOp>(
                         parts.strides[dim], buildInt(builder, bytes)),
                     buildInt(builder, type.getTensor().getDimSize(dim))});
    fields.resize(words, buildInt(builder, 0));
    Value table = reserve(builder, LLVM::LLVMArrayType::get(word, words));
    for (auto [index, field] : llvm::enumerate(fields))
      LLVM::StoreOp::create(builder, field,
                            advance(builder, table, index * sizeof(int64_t)));
    callRuntime(builder, "heddleMakeTensorMap", nullptr,
                {buildInt(builder, made++), table,
                 advance(builder, memory, number * kTensorMapBytes)});
  }
}
