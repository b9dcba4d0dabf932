// NVIDIA's matrix instructions and asynchronous copies, lane for lane.

#include "Codegen/Expand/Expand.h"
#include "Codegen/Stages.h"
#include "IR/Warpgroup.h"
#include "heddle/Codegen/RuntimeCalls.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace heddle;

namespace {
/// Lane `4 * group + member` holds part of row `group` of each 8 x 8 tile.
struct Emulator {
  ImplicitLocOpBuilder builder;
  Type word = builder.getI32Type();

  Value constant(int64_t value) { return buildInt(builder, value, 32); }
  template <typename Op>
  Value apply(Value value, int64_t other) {
    return Op::create(builder, value, constant(other));
  }
  Value group() { return apply<arith::ShRUIOp>(buildLane(builder), 2); }
  Value member() { return apply<arith::AndIOp>(buildLane(builder), 3); }
  Value from(Value value, Value lane) {
    return gpu::ShuffleOp::create(builder, value, lane, constant(32),
                                  gpu::ShuffleMode::IDX)
        .getShuffleResult();
  }
  scf::IfOp ifBelow(Value value, Value bound) {
    return scf::IfOp::create(
        builder,
        arith::CmpIOp::create(builder, arith::CmpIPredicate::ult, value, bound),
        /*withElseRegion=*/false);
  }

  Value transpose(Value pair);
  Value pack(Type type, ValueRange registers);
  /// The CPU device's lowering has the warp meet here.
  void meet() { callRuntime(builder, kMeetName, nullptr, {}); }
  void offer(bool isRight, NVVM::MMATypes kind, int64_t halves,
             ValueRange registers);
  Value multiply(int64_t number, Value sum, Type type);
  bool emulate(NVVM::ConvertFloatToTF32Op op);
  bool emulate(NVVM::LdMatrixOp op);
  bool emulate(NVVM::StMatrixOp op);
  bool emulate(NVVM::MmaOp op);
  bool emulate(NVVM::CpAsyncOp op);
};
} // namespace

/// Transposes an 8 x 8 tile of 16-bit values.
Value Emulator::transpose(Value pair) {
  Value shift = apply<arith::MulIOp>(apply<arith::AndIOp>(group(), 1), 16),
        result = constant(0);
  Value first =
      arith::AddIOp::create(builder, apply<arith::MulIOp>(member(), 8),
                            apply<arith::ShRUIOp>(group(), 1));
  for (int64_t half : {0, 1}) {
    Value bits = arith::ShRUIOp::create(
        builder, from(pair, apply<arith::AddIOp>(first, 4 * half)), shift);
    result = arith::OrIOp::create(
        builder, result,
        apply<arith::ShLIOp>(apply<arith::AndIOp>(bits, 0xffff), 16 * half));
  }
  return result;
}

Value Emulator::pack(Type type, ValueRange registers) {
  return isa<LLVM::LLVMStructType>(type) ? buildStruct(builder, registers)
                                         : registers.front();
}

template <typename Op>
static bool hasPlainTiles(Op op) {
  return op.getShape().getM() == 8 && op.getShape().getN() == 8 &&
         op.getEltType() == NVVM::LdStMatrixEltType::B16;
}

/// Lane `8 * tile + row` gives the address of that row.
bool Emulator::emulate(NVVM::LdMatrixOp op) {
  if (!hasPlainTiles(op))
    return false;
  Value hasRow = arith::CmpIOp::create(builder, arith::CmpIPredicate::ult,
                                       buildLane(builder),
                                       constant(int64_t{8} * op.getNum()));
  Value present =
      op.getNum() == 4
          ? Value()
          : arith::SelectOp::create(builder, hasRow, constant(16), constant(0));
  Value line =
      buildBitcast(builder, loadBytes(builder, op.getPtr(), 16, present),
                   VectorType::get(2, builder.getI64Type()));
  callRuntime(builder, "heddleCpuOfferLine", nullptr,
              vector::ToElementsOp::create(builder, line).getElements());
  meet();
  SmallVector<Value> tiles;
  for (int64_t tile = 0; tile < op.getNum(); ++tile)
    tiles.push_back(callRuntime(
        builder, "heddleCpuReceiveMatrix", word,
        {constant(tile), constant(op.getLayout() == NVVM::MMALayout::col)}));
  op.replaceAllUsesWith(pack(op.getType(), tiles));
  return true;
}

bool Emulator::emulate(NVVM::StMatrixOp op) {
  if (!hasPlainTiles(op))
    return false;
  Value lane = buildLane(builder),
        first = apply<arith::MulIOp>(apply<arith::AndIOp>(lane, 7), 4);
  for (auto [tile, source] : llvm::enumerate(op.getSources())) {
    Value own =
        op.getLayout() == NVVM::MMALayout::col ? transpose(source) : source;
    SmallVector<Value> parts;
    for (int64_t part = 0; part < 4; ++part)
      parts.push_back(from(own, apply<arith::AddIOp>(first, part)));
    OpBuilder::InsertionGuard guard(builder);
    Value place = apply<arith::SubIOp>(lane, 8 * static_cast<int64_t>(tile));
    builder.setInsertionPointToStart(ifBelow(place, constant(8)).thenBlock());
    Value row = buildBitcast(builder,
                             vector::FromElementsOp::create(
                                 builder, VectorType::get(4, word), parts),
                             VectorType::get(16, builder.getI8Type()));
    storeBytes(builder, row, op.getPtr());
  }
  return true;
}

/// In the order of `runtime::MatrixElement`.
static constexpr std::array kElements = {
    NVVM::MMATypes::f16, NVVM::MMATypes::bf16, NVVM::MMATypes::tf32,
    NVVM::MMATypes::f64, NVVM::MMATypes::s8,   NVVM::MMATypes::u8,
    NVVM::MMATypes::s4,  NVVM::MMATypes::u4};

void Emulator::offer(bool isRight, NVVM::MMATypes kind, int64_t halves,
                     ValueRange registers) {
  SmallVector<Value> arguments = {
      constant(isRight),
      constant(llvm::find(kElements, kind) - kElements.begin()),
      constant(halves), constant(static_cast<int64_t>(registers.size()))};
  Type wide = builder.getI64Type();
  for (Value one : registers)
    arguments.push_back(
        one.getType().isF64()
            ? buildBitcast(builder, one, wide)
            : arith::ExtUIOp::create(builder, wide,
                                     buildBitcast(builder, one, word)));
  arguments.resize(8, buildInt(builder, 0));
  callRuntime(builder, "heddleCpuOfferOperand", nullptr, arguments);
}

/// An `f64` holds any sum of integers exactly.
Value Emulator::multiply(int64_t number, Value sum, Type type) {
  Type wide = builder.getF64Type();
  Value start = convertScalarToDtype(builder, builder.getLoc(), sum, wide,
                                     /*isUnsignedCast=*/false);
  Value total = callRuntime(builder, "heddleCpuMultiply", wide,
                            {constant(number), start});
  if (type.isInteger())
    total = arith::FPToSIOp::create(builder, builder.getI64Type(), total);
  return convertScalarToDtype(builder, builder.getLoc(), total, type,
                              /*isUnsignedCast=*/false);
}

bool Emulator::emulate(NVVM::ConvertFloatToTF32Op op) {
  if (op.getRnd() != NVVM::FPRoundingMode::RNA ||
      op.getSat() != NVVM::SaturationMode::NONE || op.getRelu())
    return false;
  Value isNan = arith::CmpFOp::create(builder, arith::CmpFPredicate::UNO,
                                      op.getSrc(), op.getSrc());
  Value rounded = apply<arith::AndIOp>(
      apply<arith::AddIOp>(buildBitcast(builder, op.getSrc(), word), 0x1000),
      -0x2000);
  op.replaceAllUsesWith(
      arith::SelectOp::create(builder, isNan, constant(INT32_MAX), rounded)
          .getResult());
  return true;
}

bool Emulator::emulate(NVVM::MmaOp op) {
  using NVVM::MMATypes;
  MMATypes fallback = op.getOperandA().front().getType().isF64()
                          ? MMATypes::f64
                          : MMATypes::f16;
  MMATypes kindA = op.getMultiplicandAPtxType().value_or(fallback),
           kindB = op.getMultiplicandBPtxType().value_or(fallback);
  int64_t halves = op.getShape().getM() / 8;
  if (!llvm::is_contained(kElements, kindA) ||
      (kindA == MMATypes::f16 && halves == 1) || op.getOperandA().size() > 4 ||
      op.getIntOverflowBehavior() == NVVM::MMAIntOverflow::satfinite)
    return false;
  offer(/*isRight=*/false, kindA, halves, op.getOperandA());
  offer(/*isRight=*/true, kindB, 1, op.getOperandB());
  meet();

  SmallVector<Value> sums, registers;
  for (Value value : op.getOperandC())
    llvm::append_range(
        sums,
        isa<VectorType>(value.getType())
            ? ValueRange(
                  vector::ToElementsOp::create(builder, value).getElements())
            : ValueRange(value));
  int64_t number = 0;
  for (Type type : cast<LLVM::LLVMStructType>(op.getType()).getBody()) {
    SmallVector<Value> parts(isa<VectorType>(type) ? 2 : 1);
    for (Value &part : parts) {
      part = multiply(number, sums[number], getElementTypeOrSelf(type));
      ++number;
    }
    registers.push_back(parts.size() == 1 ? parts.front()
                                          : vector::FromElementsOp::create(
                                                builder, type, parts));
  }
  op.replaceAllUsesWith(pack(op.getType(), registers));
  return true;
}

/// Copies at once, which is one of the things that hardware may do. The checker
/// knows the store by its location, and holds it open until the wait.
bool Emulator::emulate(NVVM::CpAsyncOp op) {
  storeBytes(builder,
             loadBytes(builder, op.getSrc(), op.getSize(), op.getCpSize()),
             op.getDst());
  return true;
}

void heddle::emulateFragments(ModuleOp module) {
  module.walk([](Operation *op) {
    bool isDone =
        llvm::TypeSwitch<Operation *, bool>(op)
            .Case<NVVM::LdMatrixOp, NVVM::StMatrixOp, NVVM::MmaOp,
                  NVVM::CpAsyncOp, NVVM::ConvertFloatToTF32Op>([](auto one) {
              return Emulator{{one.getLoc(), one}}.emulate(one);
            })
            // In order, nothing is left to wait for.
            .Case<NVVM::CpAsyncCommitGroupOp, NVVM::CpAsyncWaitGroupOp>(
                [](auto one) { return !isOnDevice(one); })
            .Default(false);
    if (isDone)
      op->erase();
  });
}
