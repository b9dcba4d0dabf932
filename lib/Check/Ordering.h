#ifndef HEDDLE_LIB_CHECK_ORDERING_H
#define HEDDLE_LIB_CHECK_ORDERING_H

#include "Shadow.h"
#include "heddle/Execution/Check.h"

namespace heddle {

/// The happens-before order of a mapped program. One clock counts launches,
/// blocks and barriers, so most questions are one comparison. Only what orders
/// some threads and not others needs vector clocks.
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
  /// The running thread arrives at an mbarrier, or sees its phase complete.
  void arriveInPhase(int32_t barrier) {
    release(thread, getPhases(barrier).arrived);
  }
  void completePhase(int32_t barrier) {
    Phases &phases = getPhases(barrier);
    phases.complete = phases.arrived;
  }
  void passPhase(int32_t barrier) {
    acquire(thread, getPhases(barrier).complete);
  }

  /// Products and bulk loads are no thread's work, but that of their
  /// warpgroup's or their mbarrier's agent, which has a place in the clocks.
  int32_t getAgent(Async kind, int32_t owner) const {
    return threads + (kind == Async::Product ? owner / (4 * warpSize)
                                             : kMaxWarpgroups + owner);
  }
  /// The running thread learns of all that `agent` has finished.
  void see(int32_t agent) { learn(getClock(thread), agent, ++now); }

  bool isInKernel() const { return launchTime != kNever; }
  bool isOfEarlierBlock(Record record) const {
    return record.getTime() >= launchTime && record.getTime() < blockTime;
  }
  bool inOneWarp(int32_t a, int32_t b) const { return (a ^ b) < warpSize; }

  /// Whether `record`, which may be empty, happens before the running thread's
  /// next access.
  bool precedes(Record record) const {
    return precedesByWholeWarps(record) || (record.getTime() >= barrierTime &&
                                            knows(record.getThread(), record));
  }
  bool precedes(Record record, int32_t agent) const {
    return record.getTime() < barrierTime ? precedesByWholeWarps(record)
                                          : knows(agent, record);
  }
  /// The same as the first, unless this launch `hasClocks`.
  [[gnu::always_inline]] bool precedesByWholeWarps(Record record) const {
    uint64_t time = record.getTime();
    if (time < barrierTime)
      return time >= blockTime || time < launchTime;
    int32_t other = record.getThread();
    return other == thread || (time < ownWarpTime && inOneWarp(other, thread));
  }
  bool hasClocks() const { return !clocks.empty(); }

  /// Who made `record`, which is of the running launch.
  ThreadName identify(Record record) const;

  uint64_t now = 1, blockTime = 0;
  int32_t thread = 0;

private:
  static constexpr uint64_t kNever = UINT64_MAX;
  static constexpr int32_t kMaxWarpgroups = 8;
  /// Up to when something knows of each thread and agent; 0 past its end.
  using Clock = std::vector<uint64_t>;
  struct Phases {
    Clock arrived, complete;
  };

  bool knows(size_t other, Record record) const {
    return hasClocks() && other < clocks[thread].size() &&
           record.getTime() < clocks[thread][other];
  }
  static void learn(Clock &clock, size_t other, uint64_t time);
  Clock &getClock(int32_t of);
  Phases &getPhases(size_t barrier);
  /// Adds all that the thread `from` has done and knows to `clock`.
  void release(int32_t from, Clock &clock);
  void acquire(int32_t to, const Clock &clock);

  int32_t warpSize, threads = 0;
  Dim3 grid = {}, block = {};
  uint64_t launchTime = kNever, barrierTime = kNever, ownWarpTime = 0;
  std::vector<uint64_t> blockTimes;
  /// When each warp last met as a whole.
  std::vector<uint64_t> warpTimes;
  /// Of each thread, each counted barrier and each mbarrier. What is left in
  /// them from earlier blocks says nothing.
  std::vector<Clock> clocks;
  std::array<Clock, 16> counted;
  std::vector<Phases> mbarriers;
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
