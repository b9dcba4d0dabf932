#include "Contract.h"
#include "Warpgroup.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace heddle;

/// A name stands for itself and for all that continue it after a dot. The
/// longest one that matches counts.
static llvm::StringMap<std::optional<Contract>> makeTable() {
  using C = Contract;
  llvm::StringMap<std::optional<Contract>> table;
  auto add = [&](std::optional<Contract> contract, StringRef names) {
    for (StringRef name : llvm::split(names, ' '))
      table[name] = contract;
  };
  add(C{}, "gpu.block_id gpu.block_dim gpu.grid_dim gpu.thread_id "
           "gpu.global_id gpu.cluster_id gpu.cluster_dim gpu.cluster_block_id "
           "gpu.cluster_dim_blocks gpu.num_subgroups gpu.subgroup_size "
           "gpu.printf gpu.dynamic_shared_memory gpu.launch gpu.launch_func "
           "gpu.terminator gpu.yield gpu.return gpu.alloc gpu.dealloc "
           "gpu.memcpy gpu.memset gpu.wait nvvm.read.ptx.sreg nvvm.convert "
           "nvvm.rcp nvvm.prmt nvvm.dot nvvm.prefetch nvvm.nanosleep nvgpu.rcp "
           "rocdl.workgroup rocdl.grid rocdl.wavefrontsize rocdl.cvt rocdl.cos "
           "rocdl.sin rocdl.exp rocdl.exp2 rocdl.log rocdl.rcp rocdl.sqrt "
           "rocdl.tanh rocdl.fmed3 amdgpu.ext_packed_fp8 "
           "amdgpu.packed_trunc_2xfp8 amdgpu.raw_buffer_load "
           "amdgpu.raw_buffer_store amdgpu.raw_buffer_atomic_fadd");
  add(C{Team::Any, C::Varies | C::ReadsLane},
      "gpu.lane_id gpu.subgroup_id heddle.linear_id nvvm.read.ptx.sreg.tid "
      "nvvm.read.ptx.sreg.laneid nvvm.read.ptx.sreg.warpid "
      "nvvm.read.ptx.sreg.lanemask rocdl.workitem rocdl.mbcnt");
  add(C{Team::Any, C::Declared | C::Varies},
      "nvvm.read.ptx.sreg.clock nvvm.read.ptx.sreg.clock64 "
      "nvvm.read.ptx.sreg.globaltimer");

  add(C{Team::Any, C::Declared | C::Starts, 16}, "nvgpu.device_async_copy");
  add(C{Team::Any, C::Reads | C::Writes | C::Starts, 16},
      "nvvm.cp.async.shared.global");
  add(C{Team::Own, 0},
      "nvgpu.device_async_create_group nvvm.cp.async.commit.group "
      "nvvm.memory.barrier nvvm.fence.proxy rocdl.s.waitcnt rocdl.sched "
      "amdgpu.sched_barrier amdgpu.memory_counter_wait");
  add(C{Team::Own, C::Completes},
      "nvgpu.device_async_wait nvvm.cp.async.wait.group");

  // Bulk copies and mbarriers are left opaque: how many threads run one is part
  // of its meaning.
  add(C{Team::Own, 0}, "nvvm.fence.mbarrier nvvm.cp.async.bulk.commit");
  add(C{Team::Own, C::Completes}, "nvvm.cp.async.bulk.wait_group");

  add(C{Team::Warp, C::Orders}, "nvvm.bar.warp.sync");
  add(C{Team::Warp, C::Varies},
      "gpu.shuffle gpu.rotate gpu.subgroup_reduce gpu.subgroup_broadcast "
      "gpu.subgroup_mma_extract_thread_local nvvm.shfl nvvm.vote nvvm.match "
      "nvvm.redux nvvm.elect nvvm.mma nvvm.wmma.mma nvgpu.mma amdgpu.mfma "
      "amdgpu.wmma amdgpu.dpp amdgpu.swizzle_bitmode amdgpu.permlane_swap "
      "rocdl.mfma rocdl.wmma rocdl.smfmac rocdl.ballot rocdl.ds_bpermute "
      "rocdl.ds_swizzle rocdl.readlane rocdl.readfirstlane rocdl.update.dpp");
  // A matrix of the gpu dialect is one value, which the warp holds together.
  add(C{Team::Warp, 0},
      "gpu.subgroup_mma_compute gpu.subgroup_mma_constant_matrix "
      "gpu.subgroup_mma_elementwise gpu.subgroup_mma_insert_thread_local");
  add(C{Team::Warp, C::Declared}, "gpu.warp_execute_on_lane_0");
  add(C{Team::Warp, C::Reads, 32}, "gpu.subgroup_mma_load_matrix");
  add(C{Team::Warp, C::Reads | C::Varies, 32}, "nvvm.wmma.load");
  add(C{Team::Warp, C::Writes, 32},
      "gpu.subgroup_mma_store_matrix nvvm.wmma.store");
  add(C{Team::Warp, C::Reads | C::Varies, 16}, "nvgpu.ldmatrix nvvm.ldmatrix");
  add(C{Team::Warp, C::Writes, 16}, "nvvm.stmatrix");

  add(C{Team::Warpgroup, 0}, "nvvm.wgmma.fence nvvm.setmaxregister");
  // On the CPU device, this is all that is left of a product.
  add(C{Team::Warpgroup, 0, 1024}, "nvvm.wgmma.commit");
  add(C{Team::Warpgroup, C::Reads | C::Varies | C::Starts, 1024},
      "nvvm.wgmma.mma_async");
  add(C{Team::Warpgroup, C::Completes}, "nvvm.wgmma.wait");

  add(C{Team::Block, C::Orders},
      "gpu.barrier nvvm.barrier0 nvvm.barrier rocdl.barrier");
  add(C{Team::Block, C::Varies}, "gpu.all_reduce");
  // These order only some memory, so they spare no barrier.
  add(C{Team::Block, 0}, "amdgpu.lds_barrier rocdl.s.barrier");
  add(std::nullopt,
      "nvvm.barrier.arrive rocdl.s.barrier.init rocdl.s.barrier.join "
      "rocdl.s.barrier.leave rocdl.s.barrier.signal rocdl.s.barrier.wait");
  return table;
}

/// Nothing if `op` is opaque.
static std::optional<Contract> findContract(Operation *op) {
  static const auto table = makeTable();
  StringRef dialect = op->getName().getDialectNamespace();
  bool needsModel =
      llvm::is_contained({"gpu", "nvgpu", "nvvm", "amdgpu", "rocdl"}, dialect);
  if (!needsModel && dialect != "heddle") {
    auto assembly = dyn_cast<LLVM::InlineAsmOp>(op);
    if (isPin(op))
      return Contract{Team::Own, 0};
    if (assembly && WarpgroupProduct::match(op))
      return table.at("nvvm.wgmma.mma_async");
    auto intrinsic = dyn_cast<LLVM::CallIntrinsicOp>(op);
    if (assembly || (intrinsic && (intrinsic.getIntrin().contains(".nvvm.") ||
                                   intrinsic.getIntrin().contains(".amdgcn."))))
      return std::nullopt;
    return Contract();
  }
  // Only its author knows which threads a counted barrier is for.
  if (auto barrier = dyn_cast<NVVM::BarrierOp>(op);
      barrier && barrier.getNumberOfThreads())
    return std::nullopt;
  for (StringRef name = op->getName().getStringRef(); name.contains('.');
       name = name.rsplit('.').first)
    if (auto found = table.find(name); found != table.end())
      return found->second;
  return needsModel ? std::nullopt : std::optional(Contract());
}

Contract heddle::getContract(Operation *op) {
  return findContract(op).value_or(Contract());
}

bool heddle::isOpaque(Operation *op) { return !findContract(op); }

Value heddle::getLaneMask(Operation *op) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case<NVVM::SyncWarpOp, NVVM::VoteSyncOp>(
          [](auto sync) { return sync.getMask(); })
      .Case<NVVM::ShflOp, NVVM::MatchSyncOp>(
          [](auto sync) { return sync.getThreadMask(); })
      .Case([](NVVM::ReduxOp sync) { return sync.getMaskAndClamp(); })
      .Case([](NVVM::ElectSyncOp sync) { return sync.getMembermask(); })
      .Default(Value());
}
