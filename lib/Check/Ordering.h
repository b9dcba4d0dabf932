#ifndef HEDDLE_LIB_CHECK_ORDERING_H
#define HEDDLE_LIB_CHECK_ORDERING_H

#include "Shadow.h"
#include "heddle/Execution/Check.h"

namespace heddle {

/// The happens-before order of a mapped program. One clock counts launches,
/// blocks and barriers, so most questions are one comparison.
class ThreadOrder {
public:
  explicit ThreadOrder(int32_t warpSize) : warpSize(warpSize) {}

  void beginLaunch(const Dim3 &grid, const Dim3 &block);
  void endLaunch();
  void beginBlock();
  void resume(int32_t next) {
    thread = next;
    ownWarpTime = warpTimes[next / warpSize];
  }
  void passBarrier() { barrierTime = ++now; }
  void passWarpSync(int32_t firstThread, uint64_t lanes);

  void arrive(int32_t id, int32_t firstThread);
  void passCounted(int32_t id, uint64_t warps);

  bool isInKernel() const { return launchTime != kNever; }
  bool isOfEarlierBlock(Record record) const {
    return record.getTime() >= launchTime && record.getTime() < blockTime;
  }
  bool inOneWarp(int32_t a, int32_t b) const { return (a ^ b) < warpSize; }

  /// Whether `record`, which may be empty, happens before the running thread's
  /// next access.
  bool precedes(Record record) const {
    int32_t other = record.getThread();
    return precedesByWholeWarps(record) ||
           (!knownTimes.empty() && record.getTime() >= barrierTime &&
            record.getTime() <
                knownTimes[thread / warpSize][other / warpSize]) ||
           (hasMetInParts() && record.getTime() >= barrierTime &&
            inOneWarp(other, thread) &&
            record.getTime() < laneTimes[thread * warpSize + other % warpSize]);
  }
  /// The same, unless some warp of this launch `hasMetInParts` or barriers
  /// count.
  [[gnu::always_inline]] bool precedesByWholeWarps(Record record) const {
    uint64_t time = record.getTime();
    if (time < barrierTime)
      return time >= blockTime || time < launchTime;
    int32_t other = record.getThread();
    return other == thread || (time < ownWarpTime && inOneWarp(other, thread));
  }
  bool hasMetInParts() const { return !laneTimes.empty(); }

  /// Who made `record`, which is of the running launch.
  ThreadName identify(Record record) const;

  uint64_t now = 1, blockTime = 0;
  int32_t thread = 0;

private:
  static constexpr uint64_t kNever = UINT64_MAX;

  int32_t warpSize;
  Dim3 grid = {}, block = {};
  uint64_t launchTime = kNever, barrierTime = kNever, ownWarpTime = 0;
  std::vector<uint64_t> blockTimes;
  /// When each warp last met as a whole.
  std::vector<uint64_t> warpTimes;
  /// For each thread, up to when it knows of each lane of its warp.
  std::vector<uint64_t> laneTimes;
  /// For each warp, and then each counted barrier, up to when it knows of each
  /// warp.
  std::vector<std::vector<uint64_t>> knownTimes;
};

/// The order of a program whose parallel loops run in sequence: two accesses
/// are unordered if they are in different iterations of a running loop.
class LoopOrder {
public:
  void enter(int64_t loop, uint64_t now) {
    running.push_back({loop, now, now});
  }
  void iterate(uint64_t now) { running.back().iterationTime = now; }
  void leave() { running.pop_back(); }

  /// The loop in an earlier iteration of which `record` was made, or -1.
  int64_t findCarrier(Record record) const {
    for (const Running &loop : llvm::reverse(running))
      if (record.getTime() >= loop.startTime)
        return record.getTime() < loop.iterationTime ? loop.site : -1;
    return -1;
  }
  bool precedes(Record record) const { return findCarrier(record) < 0; }

private:
  struct Running {
    int64_t site;
    uint64_t startTime, iterationTime;
  };
  std::vector<Running> running;
};

} // namespace heddle

#endif // HEDDLE_LIB_CHECK_ORDERING_H
