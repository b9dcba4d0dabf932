// The `gpu` dialect does not say which lane holds what of a matrix, so here
// each holds all of it.

#include "Codegen/Expand/Expand.h"
#include "Codegen/Stages.h"
#include "heddle/Analysis/Effects.h"
#include "heddle/Codegen/RuntimeCalls.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace heddle;

static VectorType getVectorType(Type type) {
  auto matrix = cast<gpu::MMAMatrixType>(type);
  Type element = matrix.getElementType();
  if (element.isInteger())
    element =
        IntegerType::get(type.getContext(), element.getIntOrFloatBitWidth());
  return VectorType::get(matrix.getShape(), element);
}

namespace {
struct Emulator {
  ImplicitLocOpBuilder builder;
  /// Otherwise one thread stands for the warp.
  bool hasLanes;

  Value get(Value matrix) {
    return UnrealizedConversionCastOp::create(
               builder, getVectorType(matrix.getType()), matrix)
        .getResult(0);
  }
  Value transposeIf(bool condition, Value value) {
    return condition ? vector::TransposeOp::create(builder, value,
                                                   ArrayRef<int64_t>{1, 0})
                     : value;
  }
  Value widen(Value matrix, Type element);
  template <typename Op>
  Value getRow(Op op, Value buffer, Value row, VectorType type);
  Value emulate(gpu::SubgroupMmaLoadMatrixOp op);
  Value emulate(gpu::SubgroupMmaStoreMatrixOp op);
  Value emulate(gpu::SubgroupMmaComputeOp op);
  Value emulate(gpu::SubgroupMmaElementwiseOp op);
  Value emulate(gpu::SubgroupMmaConstantMatrixOp op);
};
} // namespace

/// A buffer of the one row, of `type`, that lies `row` leading dimensions on.
template <typename Op>
Value Emulator::getRow(Op op, Value buffer, Value row, VectorType type) {
  BufferParts parts = BufferParts::split(builder, buffer);
  Type word = builder.getI64Type();
  Value offset = arith::MulIOp::create(
      builder, arith::IndexCastOp::create(builder, word, row),
      buildInt(builder, op.getLeadDimension().getSExtValue()));
  offset = arith::AddIOp::create(builder, offset, parts.offset);
  for (auto [index, stride] : llvm::zip(op.getIndices(), parts.strides))
    offset = arith::AddIOp::create(
        builder, offset,
        arith::MulIOp::create(
            builder, arith::IndexCastOp::create(builder, word, index), stride));
  parts.offset = arith::MulIOp::create(
      builder, offset,
      buildInt(builder, getElementBytes(parts.type.getElementType()) /
                            getElementBytes(type.getElementType())));
  parts.type = MemRefType::get(type.getShape(), type.getElementType(),
                               builder.getAttr<StridedLayoutAttr>(
                                   ShapedType::kDynamic, ArrayRef<int64_t>{1}),
                               parts.type.getMemorySpace());
  parts.sizes = parts.strides = {Value()};
  return parts.join(builder);
}

Value Emulator::emulate(gpu::SubgroupMmaLoadMatrixOp op) {
  VectorType type = getVectorType(op.getType());
  bool isTransposed = op.getTranspose().value_or(false);
  if (isTransposed)
    type = VectorType::get({type.getDimSize(1), type.getDimSize(0)},
                           type.getElementType());
  auto row = VectorType::get(type.getDimSize(1), type.getElementType());
  Value zero = arith::ConstantIndexOp::create(builder, 0),
        matrix = arith::ConstantOp::create(builder, builder.getZeroAttr(type));
  for (int64_t index = 0; index < type.getDimSize(0); ++index) {
    auto load = vector::LoadOp::create(
        builder, row,
        getRow(op, op.getSrcMemref(),
               arith::ConstantIndexOp::create(builder, index), row),
        zero);
    load.setAlignment(index == 0 ? 32 : 16);
    matrix = vector::InsertOp::create(builder, load, matrix, index);
  }
  return transposeIf(isTransposed, matrix);
}

/// Each row has one lane to write it.
Value Emulator::emulate(gpu::SubgroupMmaStoreMatrixOp op) {
  Value matrix =
      transposeIf(op.getTranspose().value_or(false), get(op.getSrc()));
  auto type = cast<VectorType>(matrix.getType());
  Value zero = arith::ConstantIndexOp::create(builder, 0);
  for (int64_t index = 0; index < type.getDimSize(0); ++index) {
    OpBuilder::InsertionGuard guard(builder);
    if (hasLanes) {
      Value isOwn = arith::CmpIOp::create(builder, arith::CmpIPredicate::eq,
                                          buildLane(builder),
                                          buildInt(builder, index, 32));
      builder.setInsertionPointToStart(
          scf::IfOp::create(builder, isOwn, /*withElseRegion=*/false)
              .thenBlock());
    }
    Value row = vector::ExtractOp::create(builder, matrix, index);
    vector::StoreOp::create(
        builder, row,
        getRow(op, op.getDstMemref(),
               arith::ConstantIndexOp::create(builder, index),
               cast<VectorType>(row.getType())),
        zero)
        .setAlignment(index == 0 ? 32 : 16);
  }
  return nullptr;
}

Value Emulator::widen(Value matrix, Type element) {
  Value value = get(matrix);
  Type type = cloneWithElement(value.getType(), element);
  if (type == value.getType())
    return value;
  if (isa<FloatType>(element))
    return arith::ExtFOp::create(builder, type, value);
  if (cast<gpu::MMAMatrixType>(matrix.getType())
          .getElementType()
          .isUnsignedInteger())
    return arith::ExtUIOp::create(builder, type, value);
  return arith::ExtSIOp::create(builder, type, value);
}

Value Emulator::emulate(gpu::SubgroupMmaComputeOp op) {
  VectorType type = getVectorType(op.getType());
  Type wide = type.getElementType().isF16() ? builder.getF32Type()
                                            : type.getElementType();
  Value a = transposeIf(true, widen(op.getOpA(), wide)),
        b = widen(op.getOpB(), wide), sum = widen(op.getOpC(), wide);
  for (int64_t k = 0; k < cast<VectorType>(b.getType()).getDimSize(0); ++k) {
    Value column = vector::ExtractOp::create(builder, a, k),
          row = vector::ExtractOp::create(builder, b, k);
    sum = vector::OuterProductOp::create(builder, column, row, sum);
  }
  return sum.getType() == type ? sum
                               : arith::TruncFOp::create(builder, type, sum);
}

Value Emulator::emulate(gpu::SubgroupMmaElementwiseOp op) {
  auto operands = llvm::map_to_vector(
      op.getArgs(), [&](Value matrix) { return get(matrix); });
  VectorType type = getVectorType(op.getType());
  if (op.getOpType() == gpu::MMAElementwiseOp::NEGATES)
    operands.insert(operands.begin(), arith::ConstantOp::create(
                                          builder, builder.getZeroAttr(type)));
  // In the order of the enumeration.
  static constexpr std::array kNames = {
      "addf", "mulf", "subf",  "maximumf", "minimumf", "divf", "addi",
      "muli", "subi", "divsi", "divui",    "negf",     "subi", "extf"};
  return builder
      .OpBuilder::create(
          builder.getLoc(),
          builder.getStringAttr(Twine("arith.") +
                                kNames[llvm::to_underlying(op.getOpType())]),
          operands, type)
      ->getResult(0);
}

Value Emulator::emulate(gpu::SubgroupMmaConstantMatrixOp op) {
  VectorType type = getVectorType(op.getType());
  Value value = op.getValue();
  if (value.getType() != type.getElementType())
    value = UnrealizedConversionCastOp::create(builder, type.getElementType(),
                                               value)
                .getResult(0);
  return vector::BroadcastOp::create(builder, type, value);
}

void heddle::emulateMatrices(ModuleOp module, bool inOrder) {
  bool isUsed = false, hasLayout = false;
  module.walk([&](Operation *op) {
    hasLayout |= isa<gpu::SubgroupMmaExtractThreadLocalOp,
                     gpu::SubgroupMmaInsertThreadLocalOp>(op);
  });
  // Those are refused later, by name.
  if (hasLayout)
    return;
  module.walk([&](Operation *op) {
    llvm::TypeSwitch<Operation *>(op)
        .Case<gpu::SubgroupMmaLoadMatrixOp, gpu::SubgroupMmaStoreMatrixOp,
              gpu::SubgroupMmaComputeOp, gpu::SubgroupMmaElementwiseOp,
              gpu::SubgroupMmaConstantMatrixOp>([&](auto one) {
          isUsed = true;
          auto launch = op->getParentOfType<gpu::LaunchOp>();
          bool isSerial = inOrder && (op->getParentOfType<scf::ForallOp>() ||
                                      (launch && hasOneThread(launch)));
          Emulator emulator{{op->getLoc(), op}, isOnDevice(op) && !isSerial};
          ImplicitLocOpBuilder &builder = emulator.builder;
          // A shuffle shows whether the whole warp is here.
          if (emulator.hasLanes && !isa<gpu::SubgroupMmaElementwiseOp,
                                        gpu::SubgroupMmaConstantMatrixOp>(op))
            gpu::ShuffleOp::create(builder, buildInt(builder, 0, 32), 0, 32,
                                   gpu::ShuffleMode::IDX);
          if (Value result = emulator.emulate(one))
            op->replaceAllUsesWith(UnrealizedConversionCastOp::create(
                builder, op->getResultTypes(), result));
          op->erase();
        });
  });
  if (isUsed)
    retype(module, [](Type type) {
      return isa<gpu::MMAMatrixType>(type) ? getVectorType(type) : Type();
    });
}
