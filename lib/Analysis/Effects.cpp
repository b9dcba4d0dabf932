#include "heddle/Analysis/Effects.h"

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
  return isa<gpu::BarrierOp, NVVM::Barrier0Op, NVVM::SyncWarpOp>(op);
}

bool heddle::readsLane(Operation *op) {
  return isa<gpu::LaneIdOp, gpu::SubgroupIdOp, LinearIdOp, NVVM::LaneIdOp,
             NVVM::ThreadIdXOp, NVVM::ThreadIdYOp, NVVM::ThreadIdZOp>(op);
}

static bool exchangesRegisters(Operation *op) {
  StringRef name = op->getName().getStringRef();
  return isa<gpu::ShuffleOp, gpu::RotateOp, gpu::SubgroupReduceOp,
             gpu::SubgroupBroadcastOp, gpu::AllReduceOp, NVVM::ShflOp,
             NVVM::VoteSyncOp, NVVM::ReduxOp, NVVM::MmaOp>(op) ||
         name.starts_with("nvgpu.mma");
}

static bool isWarpWide(Operation *op) {
  StringRef name = op->getName().getStringRef();
  return isa<gpu::WarpExecuteOnLane0Op, NVVM::LdMatrixOp>(op) ||
         name.starts_with("gpu.subgroup_mma") ||
         name.starts_with("nvvm.wmma") || name == "nvgpu.ldmatrix" ||
         name.starts_with("nvgpu.warpgroup");
}

bool heddle::hasOneThread(gpu::LaunchOp launch) {
  gpu::KernelDim3 block = launch.getBlockSizeOperandValues();
  return isOneInteger(block.x) && isOneInteger(block.y) &&
         isOneInteger(block.z);
}

std::optional<int64_t> heddle::getSerialLaneValue(Operation *op) {
  bool isCount = isa<gpu::NumSubgroupsOp>(op);
  if (!isCount && (!readsLane(op) || isa<LinearIdOp>(op)))
    return std::nullopt;
  auto launch = op->getParentOfType<gpu::LaunchOp>();
  if (!launch || !hasOneThread(launch))
    return std::nullopt;
  EffectAnalysis effects;
  WalkResult forWarps = launch.getBody().walk([&](Operation *other) {
    bool isCollective = other->getNumRegions() == 0 && !isBarrier(other) &&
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
  if (isBarrier(op) || exchangesRegisters(op)) {
    effects.collective = true;
    effects.blockWide =
        isa<gpu::BarrierOp, NVVM::Barrier0Op, gpu::AllReduceOp>(op);
    effects.varies = op->getNumResults() != 0;
    return effects;
  }
  effects.collective = isWarpWide(op);
  effects.varies = readsLane(op);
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
