// Turns the ops that the CPU device implements into calls to the runtime.

#include "Codegen/Expand/Expand.h"
#include "Codegen/Stages.h"
#include "IR/Contract.h"
#include "heddle/Analysis/Effects.h"
#include "heddle/Codegen/RuntimeCalls.h"
#include "heddle/Mapping/Report.h"
#include "heddle/Runtime/Abi.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/TypeSwitch.h"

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

namespace {
/// Builds the meetings of the lanes in `mask`, an `i64`.
struct Exchanger {
  ImplicitLocOpBuilder &builder;
  std::vector<Location> &sites;
  Value mask;

  Value constant(int64_t value) { return buildInt(builder, value, 32); }
  Value getLane() {
    return callRuntime(builder, "heddleCpuRead", builder.getI32Type(),
                       constant(runtime::LaneId));
  }
  Value compare(arith::CmpIPredicate predicate, Value a, Value b) {
    return arith::CmpIOp::create(builder, predicate, a, b);
  }
  Value exchange(Value value, Value source);
  void meet() {
    callRuntime(builder, "heddleCpuOffer", nullptr,
                {buildInt(builder, 0), constant(0)});
    buildWait(builder, Wait::Shuffle, mask, sites);
  }
  Value match(Value value) {
    return exchange(value, constant(runtime::kMatchingLanes));
  }
  std::array<Value, 2> shuffle(Value value, NVVM::ShflKind kind, Value offset,
                               Value first, Value last);
  SmallVector<Value> lower(gpu::ShuffleOp op, const Target &target);
  Value lower(NVVM::ShflOp op);
  Value lower(NVVM::VoteSyncOp op);
  Value lower(NVVM::MatchSyncOp op);
};
} // namespace

/// The low 32 bits of what the lane `source` offers.
Value Exchanger::exchange(Value value, Value source) {
  Type word = builder.getI64Type();
  callRuntime(builder, "heddleCpuOffer", nullptr,
              {value.getType() == word
                   ? value
                   : arith::ExtUIOp::create(builder, word, value),
               source});
  buildWait(builder, Wait::Shuffle, mask, sites);
  return arith::TruncIOp::create(
      builder, builder.getI32Type(),
      callRuntime(builder, "heddleCpuReceive", word, {}));
}

/// A lane whose source is past `last`, or for `up` before `first`, keeps its
/// value.
std::array<Value, 2> Exchanger::shuffle(Value value, NVVM::ShflKind kind,
                                        Value offset, Value first, Value last) {
  Value lane = getLane(), source = offset;
  if (kind == NVVM::ShflKind::bfly)
    source = arith::XOrIOp::create(builder, lane, offset);
  else if (kind == NVVM::ShflKind::up)
    source = arith::SubIOp::create(builder, lane, offset);
  else if (kind == NVVM::ShflKind::down)
    source = arith::AddIOp::create(builder, lane, offset);
  Value isValid = kind == NVVM::ShflKind::up
                      ? compare(arith::CmpIPredicate::sge, source, first)
                      : compare(arith::CmpIPredicate::sle, source, last);
  Value bits =
      builder.createOrFold<arith::BitcastOp>(builder.getI32Type(), value);
  bits =
      exchange(bits, arith::SelectOp::create(builder, isValid, source, lane));
  return {builder.createOrFold<arith::BitcastOp>(value.getType(), bits),
          isValid};
}

SmallVector<Value> Exchanger::lower(gpu::ShuffleOp op, const Target &target) {
  using NVVM::ShflKind;
  Value unused = arith::SubIOp::create(
      builder, buildInt(builder, 64),
      arith::ExtUIOp::create(builder, builder.getI64Type(), op.getWidth()));
  mask = arith::ShRUIOp::create(builder, buildInt(builder, -1), unused);
  gpu::ShuffleMode mode = op.getMode();
  // NVIDIA's hardware reads five bits of the offset.
  Value offset = arith::AndIOp::create(
      builder, op.getOffset(),
      constant(target.vendor == Vendor::Nvidia ? 31 : INT32_MAX / 2));
  return llvm::to_vector(
      shuffle(op.getValue(),
              mode == gpu::ShuffleMode::XOR    ? ShflKind::bfly
              : mode == gpu::ShuffleMode::UP   ? ShflKind::up
              : mode == gpu::ShuffleMode::DOWN ? ShflKind::down
                                               : ShflKind::idx,
              offset, constant(0),
              arith::SubIOp::create(builder, op.getWidth(), constant(1))));
}

static Value buildPair(ImplicitLocOpBuilder &builder, Type type, Value first,
                       Value second) {
  if (!isa<LLVM::LLVMStructType>(type))
    return first;
  Value pair = LLVM::InsertValueOp::create(
      builder, LLVM::PoisonOp::create(builder, type), first,
      ArrayRef<int64_t>{0});
  return LLVM::InsertValueOp::create(builder, pair, second,
                                     ArrayRef<int64_t>{1});
}

/// The last operand holds the bits that name a segment, and a bound within it.
Value Exchanger::lower(NVVM::ShflOp op) {
  auto both = [&](Value a, Value b) -> Value {
    return arith::AndIOp::create(builder, a, b);
  };
  Value segment =
      both(arith::ShRUIOp::create(builder, op.getMaskAndClamp(), constant(8)),
           constant(31));
  Value within = arith::XOrIOp::create(builder, segment, constant(31)),
        start = both(getLane(), segment);
  Value bound =
      arith::OrIOp::create(builder, start, both(op.getMaskAndClamp(), within));
  Value offset =
      op.getKind() == NVVM::ShflKind::idx
          ? arith::OrIOp::create(builder, start, both(op.getOffset(), within))
          : both(op.getOffset(), constant(31));
  auto [value, isValid] =
      shuffle(op.getVal(), op.getKind(), offset, bound, bound);
  return buildPair(builder, op.getType(), value, isValid);
}

Value Exchanger::lower(NVVM::VoteSyncOp op) {
  Value present = match(constant(0)), alike = match(op.getPred());
  Value ayes =
      arith::SelectOp::create(builder, op.getPred(), alike,
                              arith::XOrIOp::create(builder, present, alike));
  if (op.getKind() == NVVM::VoteSyncKind::ballot)
    return ayes;
  if (op.getKind() == NVVM::VoteSyncKind::any)
    return compare(arith::CmpIPredicate::ne, ayes, constant(0));
  return compare(arith::CmpIPredicate::eq,
                 op.getKind() == NVVM::VoteSyncKind::all ? ayes : alike,
                 present);
}

Value Exchanger::lower(NVVM::MatchSyncOp op) {
  Value alike = match(op.getVal());
  if (op.getKind() == NVVM::MatchSyncKind::any)
    return alike;
  Value agree = compare(arith::CmpIPredicate::eq, alike, match(constant(0)));
  return buildPair(builder, op.getType(),
                   arith::SelectOp::create(builder, agree, alike, constant(0)),
                   agree);
}

/// A counted barrier passes its number and its count in place of lanes.
template <typename Op>
static void lowerCounted(ImplicitLocOpBuilder &builder, Op op, Wait wait,
                         std::vector<Location> &sites) {
  auto widen = [&](Value value) -> Value {
    return value ? arith::ExtUIOp::create(builder, builder.getI64Type(), value)
                 : buildInt(builder, 0);
  };
  Value id = arith::ShLIOp::create(builder, widen(op.getBarrierId()),
                                   buildInt(builder, 32));
  buildWait(builder, wait,
            arith::OrIOp::create(builder, id, widen(op.getNumberOfThreads())),
            sites);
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

LogicalResult heddle::lowerForCpu(gpu::GPUModuleOp module, const Target &target,
                                  std::vector<Location> &sites) {
  module.walk(lowerPrint);
  module.walk([&](LLVM::CallOp call) {
    ImplicitLocOpBuilder builder(call.getLoc(), call);
    if (call.getCallee() == kMeetName)
      Exchanger{builder, sites, buildInt(builder, UINT32_MAX)}.meet();
    else if (call.getCallee() == kMeetWarpgroupName)
      buildWait(builder, Wait::Warpgroup, buildInt(builder, 0), sites);
    else if (call.getCallee() == kAwaitName)
      buildWait(builder, Wait::Phase, call.getArgOperands().front(), sites);
    else
      return;
    call.erase();
  });
  WalkResult result = module.walk([&](Operation *op) -> WalkResult {
    Contract contract = getContract(op);
    auto counted = dyn_cast<NVVM::BarrierOp>(op);
    if (!contract.is(Team::Own) && !counted &&
        !isa<NVVM::BarrierArriveOp, LLVM::InlineAsmOp, NVVM::InlinePtxOp>(op))
      return success();
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    Exchanger exchanger{builder, sites, getLaneMask(op)};
    if (exchanger.mask)
      exchanger.mask =
          arith::ExtUIOp::create(builder, builder.getI64Type(), exchanger.mask);
    auto shuffle = dyn_cast<gpu::ShuffleOp>(op);
    if (isBarrier(op))
      buildWait(builder, exchanger.mask ? Wait::Warp : Wait::Block,
                exchanger.mask ? exchanger.mask : buildInt(builder, 0), sites);
    else if (counted && op->getNumResults() == 0)
      lowerCounted(builder, counted, Wait::Counted, sites);
    else if (auto arrival = dyn_cast<NVVM::BarrierArriveOp>(op))
      lowerCounted(builder, arrival, Wait::Arrive, sites);
    else if (shuffle && shuffle.getValue().getType().isIntOrFloat())
      op->replaceAllUsesWith(exchanger.lower(shuffle, target));
    else if (isa<NVVM::ShflOp, NVVM::VoteSyncOp, NVVM::MatchSyncOp>(op))
      llvm::TypeSwitch<Operation *>(op)
          .Case<NVVM::ShflOp, NVVM::VoteSyncOp, NVVM::MatchSyncOp>(
              [&](auto one) { one.replaceAllUsesWith(exchanger.lower(one)); });
    else if (contract.team == Team::Warpgroup && op->getNumResults() == 0)
      buildWait(builder, Wait::Warpgroup, buildInt(builder, 0), sites);
    // Each access is done, and seen by all, by the time that it ends.
    else if (contract.team != Team::Own)
      return emitError(op->getLoc())
             << "the CPU device cannot run '" << op->getName()
             << "'; run this program on a GPU";
    op->erase();
    return success();
  });
  return failure(result.wasInterrupted());
}
