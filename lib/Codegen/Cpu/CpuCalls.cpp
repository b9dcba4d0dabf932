// Turns the ops that the CPU device implements into calls to the runtime.

#include "Codegen/Stages.h"
#include "heddle/Analysis/Effects.h"
#include "heddle/Codegen/RuntimeCalls.h"
#include "heddle/Mapping/Report.h"
#include "heddle/Runtime/Abi.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace heddle;
using runtime::Wait;

void heddle::lowerAsserts(Operation *root) {
  root->walk([](cf::AssertOp assertion) {
    ImplicitLocOpBuilder builder(assertion.getLoc(), assertion);
    auto branch = scf::IfOp::create(builder, assertion.getArg(),
                                    /*withElseRegion=*/true);
    builder.setInsertionPointToStart(branch.elseBlock());
    callRuntime(builder, "heddleFail", nullptr,
                buildString(builder, describeLocation(assertion.getLoc()) +
                                         ": " + assertion.getMsg().str()));
    assertion.erase();
  });
}

static void buildWait(ImplicitLocOpBuilder &builder, Wait wait, Value lanes,
                      std::vector<Location> &sites) {
  callRuntime(builder, "heddleCpuWait", nullptr,
              {buildInt(builder, llvm::to_underlying(wait), 32),
               buildInt(builder, static_cast<int64_t>(sites.size()), 32),
               buildString(builder, describeLocation(builder.getLoc())),
               lanes});
  sites.push_back(builder.getLoc());
}

static Value findSourceLane(ImplicitLocOpBuilder &builder,
                            gpu::ShuffleOp shuffle) {
  Value lane = callRuntime(builder, "heddleCpuRead", builder.getI32Type(),
                           buildInt(builder, runtime::LaneId, 32));
  switch (shuffle.getMode()) {
  case gpu::ShuffleMode::XOR:
    return arith::XOrIOp::create(builder, lane, shuffle.getOffset());
  case gpu::ShuffleMode::UP:
    return arith::SubIOp::create(builder, lane, shuffle.getOffset());
  case gpu::ShuffleMode::DOWN:
    return arith::AddIOp::create(builder, lane, shuffle.getOffset());
  case gpu::ShuffleMode::IDX:
    return shuffle.getOffset();
  }
  llvm_unreachable("all modes are handled");
}

static void lowerShuffle(ImplicitLocOpBuilder &builder, gpu::ShuffleOp shuffle,
                         std::vector<Location> &sites) {
  Type half = builder.getI32Type(), word = builder.getI64Type();
  Value source = findSourceLane(builder, shuffle);
  Value bits = builder.createOrFold<arith::BitcastOp>(half, shuffle.getValue());
  callRuntime(builder, "heddleCpuOffer", nullptr,
              {arith::ExtUIOp::create(builder, word, bits), source});
  Value unused = arith::SubIOp::create(
      builder, buildInt(builder, 64),
      arith::ExtUIOp::create(builder, word, shuffle.getWidth()));
  buildWait(builder, Wait::Shuffle,
            arith::ShRUIOp::create(builder, buildInt(builder, -1), unused),
            sites);
  bits = arith::TruncIOp::create(
      builder, half, callRuntime(builder, "heddleCpuReceive", word, {}));
  shuffle->replaceAllUsesWith(
      ValueRange{builder.createOrFold<arith::BitcastOp>(
                     shuffle.getValue().getType(), bits),
                 arith::CmpIOp::create(builder, arith::CmpIPredicate::ult,
                                       source, shuffle.getWidth())});
}

void heddle::lowerPrint(gpu::PrintfOp print) {
  ImplicitLocOpBuilder builder(print.getLoc(), print);
  SmallVector<Value> arguments = {buildString(builder, print.getFormat())};
  // C's default promotions.
  for (Value value : print.getArgs()) {
    Type type = value.getType();
    if (type.isIndex())
      value = arith::IndexCastOp::create(builder, builder.getI64Type(), value);
    else if (isa<FloatType>(type) && !type.isF64())
      value = arith::ExtFOp::create(builder, builder.getF64Type(), value);
    else if (type.isInteger() && type.getIntOrFloatBitWidth() < 32)
      value = arith::ExtUIOp::create(builder, builder.getI32Type(), value);
    arguments.push_back(value);
  }
  Operation *module = SymbolTable::getNearestSymbolTable(print);
  auto function = dyn_cast_if_present<LLVM::LLVMFuncOp>(
      SymbolTable::lookupSymbolIn(module, "printf"));
  if (!function) {
    auto top = OpBuilder::atBlockBegin(&module->getRegion(0).front());
    function = LLVM::LLVMFuncOp::create(
        top, print.getLoc(), "printf",
        LLVM::LLVMFunctionType::get(builder.getI32Type(),
                                    arguments.front().getType(),
                                    /*isVarArg=*/true));
  }
  LLVM::CallOp::create(builder, function, arguments);
  print.erase();
}

LogicalResult heddle::lowerForCpu(gpu::GPUModuleOp module,
                                  std::vector<Location> &sites) {
  module.walk(lowerPrint);
  WalkResult result = module.walk([&](Operation *op) -> WalkResult {
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    auto shuffle = dyn_cast<gpu::ShuffleOp>(op);
    if (isa<gpu::BarrierOp, NVVM::Barrier0Op>(op))
      buildWait(builder, Wait::Block, buildInt(builder, 0), sites);
    else if (auto sync = dyn_cast<NVVM::SyncWarpOp>(op))
      buildWait(
          builder, Wait::Warp,
          arith::ExtUIOp::create(builder, builder.getI64Type(), sync.getMask()),
          sites);
    else if (shuffle && shuffle.getValue().getType().isIntOrFloat())
      lowerShuffle(builder, shuffle, sites);
    else if (EffectAnalysis().get(op).collective && op->getNumRegions() == 0 &&
             !isa<CallOpInterface>(op))
      return emitError(op->getLoc())
             << "the CPU device cannot run '" << op->getName()
             << "'; run this program on a GPU";
    else
      return success();
    op->erase();
    return success();
  });
  return failure(result.wasInterrupted());
}
