// NVIDIA's matrix instructions and asynchronous copies, lane for lane.

#include "Codegen/Expand/Expand.h"
#include "Codegen/Stages.h"
#include "heddle/Codegen/RuntimeCalls.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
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
  Value zero() { return arith::ConstantIndexOp::create(builder, 0); }
  scf::IfOp ifBelow(Value value, Value bound, TypeRange results = {}) {
    return scf::IfOp::create(
        builder, results,
        arith::CmpIOp::create(builder, arith::CmpIPredicate::ult, value, bound),
        !results.empty());
  }

  Value view(Value pointer, int64_t bytes);
  Value transpose(Value pair);
  Value pack(Type type, ValueRange registers);
  SmallVector<Value> unpack(Value bits, NVVM::MMATypes kind, Type sum);
  bool emulate(NVVM::LdMatrixOp op);
  bool emulate(NVVM::StMatrixOp op);
  bool emulate(NVVM::MmaOp op);
  bool emulate(NVVM::CpAsyncOp op);
};
} // namespace

/// The bytes at `pointer`, with the base that it came from, by which the
/// checker knows the buffer.
Value Emulator::view(Value pointer, int64_t bytes) {
  Value base = pointer;
  while (
      isa_and_present<LLVM::GEPOp, LLVM::AddrSpaceCastOp>(base.getDefiningOp()))
    base = base.getDefiningOp()->getOperand(0);
  Value end = LLVM::PtrToIntOp::create(builder, builder.getI64Type(), pointer),
        start = LLVM::PtrToIntOp::create(builder, builder.getI64Type(), base);
  auto type = MemRefType::get(bytes, builder.getI8Type(),
                              builder.getAttr<StridedLayoutAttr>(
                                  ShapedType::kDynamic, ArrayRef<int64_t>{1}));
  return BufferParts{type,
                     base,
                     arith::SubIOp::create(builder, end, start),
                     {Value()},
                     {Value()}}
      .join(builder);
}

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
  if (!isa<LLVM::LLVMStructType>(type))
    return registers.front();
  Value result = LLVM::PoisonOp::create(builder, type);
  for (auto [index, value] : llvm::enumerate(registers))
    result = LLVM::InsertValueOp::create(builder, result, value,
                                         ArrayRef{static_cast<int64_t>(index)});
  return result;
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
  auto bytes = VectorType::get(16, builder.getI8Type());
  scf::IfOp branch =
      ifBelow(buildLane(builder), constant(int64_t{8} * op.getNum()), bytes);
  builder.setInsertionPointToStart(branch.thenBlock());
  auto load =
      vector::LoadOp::create(builder, bytes, view(op.getPtr(), 16), zero());
  load.setAlignment(16);
  scf::YieldOp::create(builder, load.getResult());
  builder.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(
      builder, arith::ConstantOp::create(builder, builder.getZeroAttr(bytes))
                   .getResult());
  builder.setInsertionPoint(op);
  Value row =
      buildBitcast(builder, branch.getResult(0), VectorType::get(4, word));
  SmallVector<Value> tiles;
  for (int64_t tile = 0; tile < op.getNum(); ++tile) {
    Value own = constant(0);
    for (int64_t part = 0; part < 4; ++part) {
      Value sent = from(vector::ExtractOp::create(builder, row, part),
                        apply<arith::AddIOp>(group(), 8 * tile));
      Value isOwn = arith::CmpIOp::create(builder, arith::CmpIPredicate::eq,
                                          member(), constant(part));
      own = arith::SelectOp::create(builder, isOwn, sent, own);
    }
    tiles.push_back(op.getLayout() == NVVM::MMALayout::col ? transpose(own)
                                                           : own);
  }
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
    vector::StoreOp::create(builder, row, view(op.getPtr(), 16), zero())
        .setAlignment(16);
  }
  return true;
}

/// The values in one register, each as a `sum`.
SmallVector<Value> Emulator::unpack(Value bits, NVVM::MMATypes kind, Type sum) {
  using NVVM::MMATypes;
  if (kind == MMATypes::f64)
    return {bits};
  if (kind == MMATypes::tf32)
    return {buildBitcast(builder, apply<arith::AndIOp>(bits, -0x2000), sum)};
  SmallVector<Value> values;
  int64_t width = isa<FloatType>(sum)                            ? 16
                  : kind == MMATypes::s8 || kind == MMATypes::u8 ? 8
                                                                 : 4;
  for (int64_t shift = 0; shift < 32; shift += width) {
    Value part = arith::TruncIOp::create(builder, builder.getIntegerType(width),
                                         apply<arith::ShRUIOp>(bits, shift));
    if (width == 16)
      part = arith::ExtFOp::create(builder, sum,
                                   buildBitcast(builder, part,
                                                kind == MMATypes::f16
                                                    ? builder.getF16Type()
                                                    : builder.getBF16Type()));
    else if (kind == MMATypes::s8 || kind == MMATypes::s4)
      part = arith::ExtSIOp::create(builder, sum, part);
    else
      part = arith::ExtUIOp::create(builder, sum, part);
    values.push_back(part);
  }
  return values;
}

/// A register of A holds a piece of row `group`, and one of B the same piece of
/// column `group`. The lane sums columns `2 * member` and the next.
bool Emulator::emulate(NVVM::MmaOp op) {
  using NVVM::MMATypes;
  MMATypes fallback = op.getOperandA().front().getType().isF64()
                          ? MMATypes::f64
                          : MMATypes::f16;
  MMATypes kindA = op.getMultiplicandAPtxType().value_or(fallback),
           kindB = op.getMultiplicandBPtxType().value_or(fallback);
  auto rows = static_cast<size_t>(op.getShape().getM() / 8);
  if (!llvm::is_contained({MMATypes::f16, MMATypes::bf16, MMATypes::tf32,
                           MMATypes::f64, MMATypes::s8, MMATypes::u8,
                           MMATypes::s4, MMATypes::u4},
                          kindA) ||
      (kindA == MMATypes::f16 && rows == 1) ||
      op.getIntOverflowBehavior() == NVVM::MMAIntOverflow::satfinite)
    return false;
  SmallVector<Value> sums;
  for (Value value : op.getOperandC())
    llvm::append_range(sums, isa<VectorType>(value.getType())
                                 ? unpack(buildBitcast(builder, value, word),
                                          MMATypes::f16, builder.getF32Type())
                                 : SmallVector<Value>{value});
  Type sum = sums.front().getType();
  auto fetch = [&](Value value, Value lane, MMATypes kind) {
    return unpack(
        from(kind == MMATypes::f64 ? value : buildBitcast(builder, value, word),
             lane),
        kind, sum);
  };
  Value rowLane = apply<arith::MulIOp>(group(), 4),
        columnLane = apply<arith::MulIOp>(member(), 8);
  for (auto [step, piece] : llvm::enumerate(op.getOperandB()))
    for (int64_t holder = 0; holder < 4; ++holder) {
      std::array<SmallVector<Value>, 2> columns;
      for (int64_t column : {0, 1})
        columns[column] =
            fetch(piece, apply<arith::AddIOp>(columnLane, 4 * column + holder),
                  kindB);
      for (size_t row = 0; row < rows; ++row) {
        SmallVector<Value> own =
            fetch(op.getOperandA()[step * rows + row],
                  apply<arith::AddIOp>(rowLane, holder), kindA);
        for (size_t column : {0, 1})
          for (auto [x, y] : llvm::zip(own, columns[column])) {
            Value &total = sums[2 * row + column];
            total = isa<FloatType>(sum)
                        ? Value(LLVM::FMAOp::create(builder, x, y, total))
                        : Value(arith::AddIOp::create(
                              builder, total,
                              arith::MulIOp::create(builder, x, y)));
          }
      }
    }
  SmallVector<Value> registers;
  ArrayRef<Value> rest = sums;
  for (Type type : cast<LLVM::LLVMStructType>(op.getType()).getBody()) {
    size_t count = isa<VectorType>(type) ? 2 : 1;
    registers.push_back(count == 1 ? rest.front()
                                   : arith::TruncFOp::create(
                                         builder, type,
                                         vector::FromElementsOp::create(
                                             builder, VectorType::get(2, sum),
                                             rest.take_front(2))));
    rest = rest.drop_front(count);
  }
  op.replaceAllUsesWith(pack(op.getType(), registers));
  return true;
}

/// Copies at once, which is one of the things that hardware may do. The checker
/// knows the store by its location, and holds it open until the wait.
bool Emulator::emulate(NVVM::CpAsyncOp op) {
  int64_t size = op.getSize();
  auto bytes = VectorType::get(size, builder.getI8Type());
  Value source = view(op.getSrc(), size), value;
  if (op.getCpSize()) {
    Value count = arith::IndexCastOp::create(builder, builder.getIndexType(),
                                             op.getCpSize());
    Value mask = vector::CreateMaskOp::create(
        builder, bytes.clone(builder.getI1Type()), count);
    Value zeros =
        arith::ConstantOp::create(builder, builder.getZeroAttr(bytes));
    value = vector::MaskedLoadOp::create(builder, bytes, source, zero(), mask,
                                         zeros);
  } else {
    auto load = vector::LoadOp::create(builder, bytes, source, zero());
    load.setAlignment(size);
    value = load;
  }
  vector::StoreOp::create(builder, value, view(op.getDst(), size), zero())
      .setAlignment(size);
  return true;
}

void heddle::emulateFragments(ModuleOp module) {
  module.walk([](Operation *op) {
    bool isDone =
        llvm::TypeSwitch<Operation *, bool>(op)
            .Case<NVVM::LdMatrixOp, NVVM::StMatrixOp, NVVM::MmaOp,
                  NVVM::CpAsyncOp>([](auto one) {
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
