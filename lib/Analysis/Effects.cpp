#include "heddle/Analysis/Effects.h"

#include "IR/Contract.h"
#include "heddle/Analysis/LoopTree.h"
#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Interfaces/CallInterfaces.h"

using namespace mlir;
using namespace heddle;

Effects &Effects::operator|=(const Effects &other) {
  reads |= other.reads;
  writes |= other.writes;
  collective |= other.collective;
  blockWide |= other.blockWide;
  varies |= other.varies;
  return *this;
}

bool heddle::isAllocation(Operation *op) {
  return isa<memref::AllocOp, memref::AllocaOp>(op);
}

bool heddle::isBarrier(Operation *op) {
  return getContract(op).has(Contract::Orders) && op->getNumResults() == 0;
}

bool heddle::readsLane(Operation *op) {
  return getContract(op).has(Contract::ReadsLane);
}

bool heddle::hasOneThread(gpu::LaunchOp launch) {
  gpu::KernelDim3 block = launch.getBlockSizeOperandValues();
  return isOneInteger(block.x) && isOneInteger(block.y) &&
         isOneInteger(block.z);
}

std::optional<int64_t> heddle::getSerialLaneValue(Operation *op) {
  bool isCount = isa<gpu::NumSubgroupsOp>(op);
  // A mask of lanes is not 0 in the first one.
  if (!isCount && (!readsLane(op) || isa<LinearIdOp>(op) ||
                   op->getName().getStringRef().contains("lanemask") ||
                   op->getNumOperands() != 0))
    return std::nullopt;
  auto launch = op->getParentOfType<gpu::LaunchOp>();
  if (!launch || !hasOneThread(launch))
    return std::nullopt;
  EffectAnalysis effects;
  WalkResult forWarps = launch.getBody().walk([&](Operation *other) {
    bool isCollective = other->getNumRegions() == 0 && !isBarrier(other) &&
                        getContract(other).team != Team::Own &&
                        effects.get(other).collective;
    return isCollective || (isMappedLoop(other) && other->isAncestor(op))
               ? WalkResult::interrupt()
               : WalkResult::advance();
  });
  return forWarps.wasInterrupted() ? std::nullopt
                                   : std::optional<int64_t>(isCount);
}

Region *EffectAnalysis::getCallee(Operation *op) {
  auto call = dyn_cast<CallOpInterface>(op);
  if (!call)
    return nullptr;
  auto callee = dyn_cast_if_present<CallableOpInterface>(
      call.resolveCallableInTable(&symbols));
  return callee ? callee.getCallableRegion() : nullptr;
}

Effects EffectAnalysis::get(Operation *op) {
  Effects effects;
  Contract contract = getContract(op);
  effects.collective = contract.is(Team::Own);
  effects.blockWide = contract.is(Team::Block);
  effects.varies = contract.has(Contract::Varies);
  if (!contract.has(Contract::Declared)) {
    effects.reads = contract.has(Contract::Reads);
    effects.writes = contract.has(Contract::Writes);
    return effects;
  }
  auto addRegion = [&](Region &region) {
    for (Operation &nested : region.getOps())
      effects |= get(&nested);
  };

  if (Region *callee = getCallee(op)) {
    // A recursive call sees this entry, and so counts as unknown.
    auto [entry, isNew] = callees.try_emplace(callee, Effects{true, true});
    if (!isNew)
      return entry->second;
    addRegion(*callee);
    return callees[callee] = effects;
  }
  if (auto interface = dyn_cast<MemoryEffectOpInterface>(op)) {
    effects.reads = interface.hasEffect<MemoryEffects::Read>();
    effects.writes = interface.hasEffect<MemoryEffects::Write>();
  } else if (!op->hasTrait<OpTrait::HasRecursiveMemoryEffects>()) {
    effects.reads = effects.writes = true;
  }
  for (Region &region : op->getRegions())
    addRegion(region);
  return effects;
}
