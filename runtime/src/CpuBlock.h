#ifndef HEDDLE_RUNTIME_SRC_CPUBLOCK_H
#define HEDDLE_RUNTIME_SRC_CPUBLOCK_H

#include "CpuBarriers.h"
#include "CpuMatrices.h"
#include "CpuWarpgroup.h"
#include "heddle/Runtime/Device.h"

#include <cstdlib>
#include <unordered_map>
#include <vector>

namespace heddle::runtime {

using Memory = std::unique_ptr<char, decltype(&std::free)>;

/// Null if the host is out of memory.
Memory allocateAligned(size_t bytes, size_t alignment = kAlignment);

/// Runs the blocks of one launch, one at a time. Each thread is a coroutine
/// that runs until it must wait for its warp or its block.
class CpuBlock {
public:
  CpuBlock(const Program &program, const Launch &launch,
           const CpuOptions &options);

  /// Runs the block with the given linear id; false sets the last error.
  bool run(int64_t number);

  struct Thread {
    std::array<int32_t, 3> id = {};
    void *frame = nullptr;
    Memory storage{nullptr, std::free};
    bool ended = false;
    Wait wait = Wait::None;
    int32_t site = -1;
    const char *where = nullptr;
    uint64_t lanes = 0;
    int64_t offered = 0, received = 0;
    int32_t sourceLane = 0;
    /// The mbarrier whose wait it has just left, or -1.
    int32_t passed = -1;
  };

  // What the running thread's calls into the runtime use.
  Thread *running = nullptr;
  std::array<int32_t, LaneId + 1> registers = {};
  Memory workgroup{nullptr, std::free};
  std::unordered_map<void *, Memory> heap;
  CpuMatrices matrices;
  CpuBarriers barriers;
  CpuWarpgroup &getWarpgroup();
  int32_t getNumber(const Thread &thread) const {
    return static_cast<int32_t>(&thread - threads.data());
  }

private:
  /// Has those calls, on this host thread, go to this block.
  void makeCurrent();
  int32_t inOrder(int32_t index, int32_t count) const {
    return options.reversed ? count - 1 - index : index;
  }
  void resume(int32_t thread);
  int32_t findAbsent(int32_t first, int32_t count, int32_t lane) const;
  int64_t receive(int32_t first, int32_t count, int32_t lane,
                  uint64_t lanes) const;
  bool releaseLanes(int32_t first, int32_t count);
  bool releasePhases(int32_t first, int32_t count);
  bool releaseWarpgroup(int32_t first);
  bool runWarp(int32_t first, int32_t count);
  bool arrive(int32_t first, int32_t count);
  void runThreads();
  void diverge(int32_t thread, int32_t other);
  void stall(int32_t site, int32_t thread, const char *where,
             const CpuBarriers::State &state);
  void findStall();

  const Launch &launch;
  const CpuOptions &options;
  CpuEntry entry;
  int32_t warpSize;
  std::vector<Thread> threads;
  /// For each counted barrier, the threads that have arrived and the warps that
  /// wait.
  struct Counted {
    uint64_t arrived = 0, waiting = 0;
  };
  std::array<Counted, 16> counted;
  std::array<std::unique_ptr<CpuWarpgroup>, 8> warpgroups;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_SRC_CPUBLOCK_H
