#include "CpuBlock.h"

#include "Escape.h"
#include <utility>

#include <algorithm>
#include <cstdio>
#include <cstring>

using namespace heddle::runtime;

Memory heddle::runtime::allocateAligned(size_t bytes, size_t alignment) {
  size_t rounded = (bytes / alignment + 1) * alignment;
  void *memory =
      rounded > bytes ? std::aligned_alloc(alignment, rounded) : nullptr;
  return {static_cast<char *>(memory), std::free};
}

CpuBlock::CpuBlock(const Program &program, const Launch &launch,
                   const CpuOptions &options)
    : barriers(options.observer), launch(launch), options(options),
      entry(program.kernels[launch.kernel].entry),
      warpSize(static_cast<int32_t>(program.warpSize)) {
  size_t bytes =
      program.kernels[launch.kernel].staticWorkgroupBytes + launch.dynamicBytes;
  workgroup = allocateAligned(bytes, /*alignment=*/4096);
  // As NaNs, bytes that nothing wrote are unlikely to pass for a result.
  if (workgroup)
    std::memset(workgroup.get(), 0xff, bytes);
  for (int axis = 0; axis < 3; ++axis) {
    registers[BlockSize + axis] = static_cast<int32_t>(launch.block[axis]);
    registers[GridSize + axis] = static_cast<int32_t>(launch.grid[axis]);
  }
  for (int32_t z = 0; z < launch.block[2]; ++z)
    for (int32_t y = 0; y < launch.block[1]; ++y)
      for (int32_t x = 0; x < launch.block[0]; ++x)
        threads.emplace_back().id = {x, y, z};
}

void CpuBlock::resume(int32_t thread) {
  running = &threads[thread];
  std::copy(running->id.begin(), running->id.end(), registers.begin());
  registers[LaneId] = thread & (warpSize - 1);
  if (options.observer)
    options.observer->resume(thread);
  if (int32_t passed = std::exchange(running->passed, -1);
      passed >= 0 && options.observer)
    options.observer->passPhase(passed);
  entry(launch.arguments, &running->frame);
  running->ended = running->wait == Wait::None;
}

void CpuBlock::diverge(int32_t thread, int32_t other) {
  const Thread &waiting = threads[thread], &absent = threads[other];
  if (options.observer)
    return options.observer->diverge(waiting.wait, waiting.site, thread,
                                     absent.ended ? -1 : absent.site, other);
  std::array<char, 1024> message = {};
  std::snprintf(message.data(), message.size(),
                "thread %d waits at %s for thread %d, which never gets there; "
                "`heddle check` shows more",
                thread, waiting.where, other);
  heddleFail(message.data());
}

/// A thread that `lane` waits for and that does not wait with it, or -1.
int32_t CpuBlock::findAbsent(int32_t first, int32_t count, int32_t lane) const {
  const Thread &waiting = threads[first + lane];
  if (!(waiting.lanes >> lane & 1))
    return first + lane;
  for (int32_t other = 0; other < count; ++other) {
    const Thread &peer = threads[first + other];
    // Syncs with one mask match wherever they stand, as in hardware.
    bool meets = peer.wait == waiting.wait && peer.lanes == waiting.lanes &&
                 (waiting.wait == Wait::Warp || peer.site == waiting.site);
    if ((waiting.lanes >> other & 1) && !meets)
      return first + other;
  }
  return -1;
}

static bool waitsForWarp(const CpuBlock::Thread &thread) {
  return thread.wait == Wait::Warp || thread.wait == Wait::Shuffle;
}

/// What `lane` gets from its meeting with `lanes`.
int64_t CpuBlock::receive(int32_t first, int32_t count, int32_t lane,
                          uint64_t lanes) const {
  const Thread &thread = threads[first + lane];
  int32_t source = thread.sourceLane;
  if (source >= 0 && source < count && (lanes >> source & 1))
    return threads[first + source].offered;
  if (source != kMatchingLanes)
    return options.observer ? options.observer->readAbsentLane(
                                  thread.site, first + lane, thread.offered)
                            : thread.offered;
  for (int32_t other = 0; other < count; ++other)
    if (threads[first + other].offered != thread.offered)
      lanes &= ~(uint64_t{1} << other);
  return static_cast<int64_t>(lanes);
}

/// Lets each set of lanes that has met go on. Returns whether any did.
bool CpuBlock::releaseLanes(int32_t first, int32_t count) {
  bool any = false;
  for (int32_t lane = 0; lane < count; ++lane) {
    const Thread &thread = threads[first + lane];
    if (!waitsForWarp(thread) || findAbsent(first, count, lane) >= 0)
      continue;
    any = true;
    uint64_t lanes = thread.lanes & (~uint64_t{0} >> (64 - count));
    if (options.observer && thread.wait == Wait::Warp)
      options.observer->passWarpSync(thread.site, first, lanes);
    for (int32_t other = lane; other < count; ++other) {
      Thread &peer = threads[first + other];
      if (!(lanes >> other & 1))
        continue;
      if (peer.wait == Wait::Shuffle)
        peer.received = receive(first, count, other, lanes);
      peer.wait = Wait::None;
    }
  }
  return any;
}

/// Lets go each lane whose mbarrier has left the phase that it waits for.
bool CpuBlock::releasePhases(int32_t first, int32_t count) {
  bool any = false;
  for (int32_t lane = 0; lane < count && !barriers.states.empty(); ++lane) {
    Thread &thread = threads[first + lane];
    if (thread.wait != Wait::Phase)
      continue;
    CpuBarriers::State &state = barriers.get(thread.lanes & ~uint64_t{1});
    if (state.count == 0 || (state.phase ^ thread.lanes) % 2 == 0)
      continue;
    std::tie(state.site, state.thread, state.where) =
        std::tuple(thread.site, first + lane, thread.where);
    thread.passed = state.number;
    thread.wait = Wait::None;
    any = true;
  }
  return any;
}

void CpuBlock::stall(int32_t site, int32_t thread, const char *where,
                     const CpuBarriers::State &state) {
  if (options.observer)
    return options.observer->stall(site, thread, state.describe());
  std::array<char, 1024> message = {};
  std::snprintf(message.data(), message.size(), "thread %d waits at %s, but %s",
                thread, where, state.describe().c_str());
  heddleFail(message.data());
}

/// Reports bytes that no phase accounts for, or else the threads that wait for
/// a phase in vain.
void CpuBlock::findStall() {
  // A wrong count explains the waits at other mbarriers.
  auto getState = [&](const Thread &thread) -> const CpuBarriers::State & {
    return barriers.get(thread.lanes & ~uint64_t{1});
  };
  for (const Thread &thread : threads)
    if (thread.wait == Wait::Phase && getState(thread).bytes != 0)
      return stall(thread.site, getNumber(thread), thread.where,
                   getState(thread));
  for (const auto &[address, state] : barriers.states)
    if (state.bytes != 0 && state.site >= 0)
      return stall(state.site, state.thread, state.where, state);
  for (const Thread &thread : threads)
    if (thread.wait == Wait::Phase)
      stall(thread.site, getNumber(thread), thread.where, getState(thread));
}

/// Lets a warpgroup go on once all of it waits at one place.
bool CpuBlock::releaseWarpgroup(int32_t first) {
  auto begin =
      threads.begin() + first / CpuWarpgroup::kThreads * CpuWarpgroup::kThreads;
  if (threads[first].wait != Wait::Warpgroup ||
      threads.end() - begin < CpuWarpgroup::kThreads ||
      !std::all_of(
          begin, begin + CpuWarpgroup::kThreads,
          [&](const Thread &other) {
            return other.wait == Wait::Warpgroup && other.site == begin->site;
          }))
    return false;
  std::for_each(begin, begin + CpuWarpgroup::kThreads,
                [](Thread &other) { other.wait = Wait::None; });
  return true;
}

/// Runs a warp until its lanes end or wait for the block. False if it is stuck.
bool CpuBlock::runWarp(int32_t first, int32_t count) {
  do {
    for (int32_t index = 0; index < count; ++index) {
      int32_t thread = first + inOrder(index, count);
      if (!threads[thread].ended && threads[thread].wait == Wait::None)
        resume(thread);
    }
  } while (releaseLanes(first, count) || releasePhases(first, count));
  if (options.observer)
    options.observer->pauseWarp();
  // Another warp may yet free such a lane.
  if (std::any_of(&threads[first], &threads[first] + count,
                  [](const Thread &one) { return one.wait == Wait::Phase; }))
    return true;
  for (int32_t lane = 0; lane < count; ++lane)
    if (waitsForWarp(threads[first + lane])) {
      diverge(first + lane, findAbsent(first, count, lane));
      return false;
    }
  return true;
}

/// Counts a warp that has just come to a counted barrier, as hardware does: as
/// a whole one. Returns whether that let any thread go on.
bool CpuBlock::arrive(int32_t first, int32_t count) {
  const Thread &leader = threads[first];
  Wait wait = leader.wait;
  auto id = static_cast<int32_t>(leader.lanes >> 32 & 15);
  uint64_t expected = leader.lanes & UINT32_MAX,
           warp = uint64_t{1} << first / warpSize;
  Counted &barrier = counted[id];
  if ((wait != Wait::Counted && wait != Wait::Arrive) ||
      (barrier.waiting & warp) ||
      !std::all_of(&leader, &leader + count, [&](const Thread &other) {
        return other.wait == wait && other.site == leader.site;
      }))
    return false;
  if (options.observer)
    options.observer->arrive(id, first);
  barrier.arrived += warpSize;
  uint64_t released = wait == Wait::Arrive ? warp : 0;
  barrier.waiting |= warp & ~released;
  if (barrier.arrived == expected) {
    if (options.observer)
      options.observer->passCounted(id, barrier.waiting);
    released |= std::exchange(barrier, {}).waiting;
  }
  for (size_t thread = 0; thread < threads.size(); ++thread)
    if (released >> thread / warpSize & 1)
      threads[thread].wait = Wait::None;
  return released != 0;
}

void CpuBlock::runThreads() {
  auto size = static_cast<int32_t>(threads.size());
  int32_t warps = (size + warpSize - 1) / warpSize;
  counted = {};
  matrices.reset();
  barriers.states.clear();
  for (const auto &warpgroup : warpgroups)
    if (warpgroup)
      warpgroup->reset();
  while (true) {
    bool hasMoved = false;
    for (int32_t index = 0; index < warps; ++index) {
      int32_t first = inOrder(index, warps) * warpSize,
              count = std::min(warpSize, size - first);
      if (!runWarp(first, count))
        return;
      hasMoved |= arrive(first, count) || releaseWarpgroup(first);
    }
    if (std::exchange(barriers.hasMoved, false) || hasMoved)
      continue;
    auto waiting = std::find_if(threads.begin(), threads.end(),
                                [](const Thread &one) { return !one.ended; });
    bool isStuck =
        std::any_of(threads.begin(), threads.end(),
                    [](const Thread &one) { return one.wait == Wait::Phase; });
    if (isStuck || waiting == threads.end())
      return findStall();
    for (int32_t other = 0; other < size; ++other)
      if (threads[other].ended || threads[other].site != waiting->site)
        return diverge(static_cast<int32_t>(waiting - threads.begin()), other);
    // All wait at one barrier, and it counts more threads than there are.
    if (waiting->wait != Wait::Block)
      return diverge(0, 0);
    if (options.observer)
      options.observer->passBarrier(waiting->site);
    for (Thread &thread : threads)
      thread.wait = Wait::None;
  }
}

CpuWarpgroup &CpuBlock::getWarpgroup() {
  auto &own = warpgroups[getNumber(*running) / CpuWarpgroup::kThreads];
  if (!own)
    own = std::make_unique<CpuWarpgroup>();
  return *own;
}

bool CpuBlock::run(int64_t number) {
  if (!workgroup)
    return fail("out of host memory for a block's workgroup memory");
  std::array<int64_t, 3> id = {};
  for (int axis = 0; axis < 3; ++axis) {
    id[axis] = number % launch.grid[axis];
    number /= launch.grid[axis];
    registers[BlockId + axis] = static_cast<int32_t>(id[axis]);
  }
  for (Thread &thread : threads) {
    thread.frame = nullptr;
    thread.ended = false;
    thread.wait = Wait::None;
    thread.passed = -1;
  }
  if (options.observer)
    options.observer->beginBlock(id);
  makeCurrent();
  bool ok = runEscapable([this] {
    if (heddleInterrupted)
      heddleInterrupt();
    runThreads();
  });
  if (options.observer)
    options.observer->endBlock();
  if (!heap.empty())
    heap.clear();
  return ok;
}
