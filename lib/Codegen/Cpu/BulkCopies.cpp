// The mbarriers and the tensor memory accelerator on the CPU device. A copy is
// done at once, by the thread that starts it; the checker knows its accesses by
// their location, and holds them open.

#include "Codegen/Expand/Expand.h"
#include "heddle/Analysis/Access.h"
#include "heddle/Codegen/RuntimeCalls.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace heddle;

static constexpr int64_t kLineBytes = 16;

namespace {
/// All its numbers are `i64`.
struct Emulator {
  ImplicitLocOpBuilder builder;

  Value constant(int64_t value) { return buildInt(builder, value); }
  template <typename Op>
  Value apply(Value a, Value b) {
    return builder.createOrFold<Op>(a, b);
  }
  template <typename Op>
  Value apply(Value a, int64_t b) {
    return apply<Op>(a, constant(b));
  }
  Value toAddress(Value pointer) {
    return LLVM::PtrToIntOp::create(builder, builder.getI64Type(), pointer);
  }
  Value advance(Value pointer, Value bytes) {
    return LLVM::GEPOp::create(builder, pointer.getType(), builder.getI8Type(),
                               pointer, bytes);
  }
  /// Goes on inside a loop, or a branch.
  Value enterLoop(Value end, int64_t step) {
    auto loop = scf::ForOp::create(builder, constant(0), end, constant(step));
    builder.setInsertionPointToStart(loop.getBody());
    return loop.getInductionVar();
  }
  void enterIf(Value condition) {
    builder.setInsertionPointToStart(
        scf::IfOp::create(builder, condition, /*withElseRegion=*/false)
            .thenBlock());
  }

  void storeSome(Value from, Value to, Value present);
  void copyBox(const BulkCopy &copy);
  void emulate(const BulkCopy &copy);
  Value touch(Value barrier, bool writes);
  Value arrive(Value barrier, Value count, Value bytes);
  Value await(Value barrier, Value phase);
};
} // namespace

void Emulator::storeSome(Value from, Value to, Value present) {
  Value isWhole = arith::CmpIOp::create(builder, arith::CmpIPredicate::eq,
                                        present, constant(kLineBytes));
  auto branch = scf::IfOp::create(builder, isWhole, /*withElseRegion=*/true);
  builder.setInsertionPointToStart(branch.thenBlock());
  storeBytes(builder, loadBytes(builder, from, kLineBytes), to);
  builder.setInsertionPointToStart(branch.elseBlock());
  Value byte = enterLoop(present, 1),
        value = loadBytes(builder, advance(from, byte), 1);
  storeBytes(builder, value, advance(to, byte));
}

void Emulator::copyBox(const BulkCopy &copy) {
  OpBuilder::InsertionGuard guard(builder);
  nvgpu::TmaCreateDescriptorOp map = copy.map;
  MemRefType box = map.getType().getTensor();
  int64_t bytes = getElementBytes(box.getElementType());
  BufferParts tensor = BufferParts::split(builder, getTensor(map));
  SmallVector<Value> indices;
  Value offset = constant(0), present = constant(kLineBytes);
  for (auto [dim, side, size, first] : llvm::enumerate(
           box.getShape(), tensor.sizes, llvm::reverse(copy.coordinates))) {
    bool isLast = dim + 1 == tensor.sizes.size();
    Value step = enterLoop(constant(side), isLast ? kLineBytes / bytes : 1);
    Value index = indices.emplace_back(apply<arith::AddIOp>(
        arith::ExtSIOp::create(builder, builder.getI64Type(), first), step));
    offset = apply<arith::AddIOp>(apply<arith::MulIOp>(offset, side), step);
    if (isLast)
      present = apply<arith::MinSIOp>(
          present,
          apply<arith::MulIOp>(apply<arith::SubIOp>(size, index), bytes));
    Value isInside =
        arith::CmpIOp::create(builder, arith::CmpIPredicate::ult, index, size);
    present = arith::SelectOp::create(builder, isInside, present, constant(0));
  }
  // The swizzle goes by the address, and not by the place in the box.
  Value start = toAddress(copy.shared),
        plain =
            apply<arith::AddIOp>(start, apply<arith::MulIOp>(offset, bytes));
  int64_t mask = (1 << llvm::to_underlying(map.getType().getSwizzle())) - 1;
  Value flips =
      apply<arith::AndIOp>(apply<arith::ShRUIOp>(plain, 3), mask * kLineBytes);
  Value shared = advance(
            copy.shared,
            apply<arith::SubIOp>(apply<arith::XOrIOp>(plain, flips), start)),
        global = tensor.getAddress(builder, indices);
  if (!copy.barrier)
    return storeSome(shared, global, present);
  Value count = arith::TruncIOp::create(builder, builder.getI32Type(), present);
  storeBytes(builder, loadBytes(builder, global, kLineBytes, count), shared);
}

void Emulator::emulate(const BulkCopy &copy) {
  Value isAligned = arith::CmpIOp::create(
      builder, arith::CmpIPredicate::eq,
      apply<arith::AndIOp>(toAddress(copy.shared), 127), constant(0));
  cf::AssertOp::create(
      builder, isAligned,
      "a bulk copy needs shared memory that is aligned to 128 bytes")
      ->setAttr(kAlignmentAttrName, builder.getI64IntegerAttr(1024));
  if (!copy.barrier)
    return copyBox(copy);
  Value barrier = toAddress(copy.barrier);
  callRuntime(builder, "heddleCpuBeginLoad", nullptr, barrier);
  copyBox(copy);
  nvgpu::TmaCreateDescriptorOp map = copy.map;
  callRuntime(
      builder, "heddleCpuEndLoad", nullptr,
      {barrier,
       buildInt(builder, getBufferBytes(map.getType().getTensor()).value(),
                32)});
}

/// The state is the runtime's. An access to the mbarrier's own bytes lets the
/// checker see one that is out of bounds, or used before it is set up.
Value Emulator::touch(Value barrier, bool writes) {
  if (!writes) {
    loadBytes(builder, barrier, 8);
    return toAddress(barrier);
  }
  storeBytes(builder,
             arith::ConstantOp::create(
                 builder,
                 builder.getZeroAttr(VectorType::get(8, builder.getI8Type()))),
             barrier);
  return toAddress(barrier);
}

Value Emulator::arrive(Value barrier, Value count, Value bytes) {
  return callRuntime(builder, "heddleCpuArrive", builder.getI64Type(),
                     {touch(barrier, /*writes=*/false),
                      count ? count : buildInt(builder, 1, 32),
                      bytes ? bytes : buildInt(builder, 0, 32)});
}

/// A test waits too, as a slow thread would seem to.
Value Emulator::await(Value barrier, Value phase) {
  if (!phase.getType().isInteger(64))
    phase = arith::ExtUIOp::create(builder, builder.getI64Type(), phase);
  Value address = touch(barrier, /*writes=*/false);
  callRuntime(builder, kAwaitName, nullptr,
              apply<arith::OrIOp>(address, apply<arith::AndIOp>(phase, 1)));
  return buildInt(builder, 1, 1);
}

void heddle::emulateBulkOps(ModuleOp module) {
  module.walk([](Operation *op) {
    Emulator one{{op->getLoc(), op}};
    ImplicitLocOpBuilder &builder = one.builder;
    auto setUp = [&](Value barrier, Value count) {
      callRuntime(builder, "heddleCpuInitBarrier", nullptr,
                  {one.touch(barrier, /*writes=*/true), count});
      return Value();
    };
    std::optional<Value> result =
        llvm::TypeSwitch<Operation *, std::optional<Value>>(op)
            .Case<nvgpu::TmaAsyncLoadOp, nvgpu::TmaAsyncStoreOp>([&](auto) {
              one.emulate(BulkCopy::match(op).value());
              return Value();
            })
            .Case([&](NVVM::MBarrierInitOp init) {
              if (init.getPredicate())
                one.enterIf(init.getPredicate());
              return setUp(init.getAddr(), init.getCount());
            })
            .Case([&](NVVM::MBarrierInvalOp end) {
              return setUp(end.getAddr(), buildInt(builder, 0, 32));
            })
            .Case([&](NVVM::MBarrierArriveOp arrive) {
              return one.arrive(arrive.getAddr(), arrive.getCount(), nullptr);
            })
            .Case([&](NVVM::MBarrierExpectTxOp expect) {
              return one.arrive(expect.getAddr(), buildInt(builder, 0, 32),
                                expect.getTxcount());
            })
            .Case([&](NVVM::MBarrierArriveExpectTxOp arrive) {
              if (arrive.getPredicate())
                one.enterIf(arrive.getPredicate());
              return one.arrive(arrive.getAddr(), nullptr, arrive.getTxcount());
            })
            .Case([&](NVVM::MBarrierTryWaitParityOp wait) {
              return one.await(wait.getAddr(), wait.getPhase());
            })
            .Case<NVVM::MBarrierTestWaitOp, NVVM::MBarrierTryWaitOp>(
                [&](auto wait) {
                  return one.await(wait.getAddr(), wait.getStateOrPhase());
                })
            .Default(std::nullopt);
    if (!result)
      return;
    if (op->getNumResults() != 0)
      op->getResult(0).replaceAllUsesWith(*result);
    op->erase();
  });
  module.walk([](nvgpu::TmaCreateDescriptorOp map) {
    Operation *cast = map.getTensor().getDefiningOp();
    map.erase();
    cast->erase();
  });
}
