// The atomics that MLIR accepts and then cannot lower.

#include "Stages.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace heddle;

void heddle::expandAtomic(memref::AtomicRMWOp atomic) {
  using Kind = arith::AtomicRMWKind;
  if (atomic.getKind() != Kind::mulf && atomic.getKind() != Kind::muli)
    return;
  ImplicitLocOpBuilder builder(atomic.getLoc(), atomic);
  auto loop = memref::GenericAtomicRMWOp::create(builder, atomic.getMemref(),
                                                 atomic.getIndices());
  builder.setInsertionPointToStart(&loop.getAtomicBody().front());
  memref::AtomicYieldOp::create(
      builder,
      arith::getReductionOp(atomic.getKind(), builder, atomic.getLoc(),
                            loop.getCurrentValue(), atomic.getValue()));
  atomic->replaceAllUsesWith(loop);
  atomic.erase();
}

void heddle::exchangeBits(Operation *module) {
  module->walk([](LLVM::AtomicCmpXchgOp exchange) {
    auto type = dyn_cast<FloatType>(exchange.getVal().getType());
    if (!type)
      return;
    ImplicitLocOpBuilder builder(exchange.getLoc(), exchange);
    Type bits = builder.getIntegerType(type.getWidth());
    Value expected = LLVM::BitcastOp::create(builder, bits, exchange.getCmp());
    Value wanted = LLVM::BitcastOp::create(builder, bits, exchange.getVal());
    Value found = LLVM::AtomicCmpXchgOp::create(
        builder, exchange.getPtr(), expected, wanted,
        exchange.getSuccessOrdering(), exchange.getFailureOrdering());
    Value old = LLVM::BitcastOp::create(
        builder, type, LLVM::ExtractValueOp::create(builder, found, 0));
    Value result = LLVM::PoisonOp::create(builder, exchange.getType());
    result =
        LLVM::InsertValueOp::create(builder, result, old, ArrayRef<int64_t>{0});
    exchange.replaceAllUsesWith(
        LLVM::InsertValueOp::create(
            builder, result, LLVM::ExtractValueOp::create(builder, found, 1),
            ArrayRef<int64_t>{1})
            .getResult());
    exchange.erase();
  });
}
