#include "CpuBlock.h"

#include "Escape.h"
#include <utility>

#include <algorithm>
#include <cstdio>
#include <cstring>

using namespace heddle::runtime;

static thread_local CpuBlock *current;

Memory heddle::runtime::allocateAligned(size_t bytes, size_t alignment) {
  size_t rounded = (bytes / alignment + 1) * alignment;
  void *memory =
      rounded > bytes ? std::aligned_alloc(alignment, rounded) : nullptr;
  return {static_cast<char *>(memory), std::free};
}

CpuBlock::CpuBlock(const Program &program, const Launch &launch,
                   const CpuOptions &options)
    : launch(launch), options(options),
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

/// Runs a warp until its lanes end or wait for the block. False if it is stuck.
bool CpuBlock::runWarp(int32_t first, int32_t count) {
  do {
    for (int32_t index = 0; index < count; ++index) {
      int32_t thread = first + inOrder(index, count);
      if (!threads[thread].ended && threads[thread].wait == Wait::None)
        resume(thread);
    }
  } while (releaseLanes(first, count));
  if (options.observer)
    options.observer->pauseWarp();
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
  while (true) {
    bool hasMoved = false;
    for (int32_t index = 0; index < warps; ++index) {
      int32_t first = inOrder(index, warps) * warpSize,
              count = std::min(warpSize, size - first);
      if (!runWarp(first, count))
        return;
      hasMoved |= arrive(first, count);
    }
    if (hasMoved)
      continue;
    auto waiting = std::find_if(threads.begin(), threads.end(),
                                [](const Thread &one) { return !one.ended; });
    if (waiting == threads.end())
      return;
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
  }
  if (options.observer)
    options.observer->beginBlock(id);
  current = this;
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

int32_t heddleCpuRead(int32_t which) { return current->registers[which]; }

void *heddleCpuWorkgroup() { return current->workgroup.get(); }

void *heddleCpuFrame(int64_t bytes) {
  // All frames of one kernel have one size.
  Memory &storage = current->running->storage;
  if (!storage)
    storage = allocateAligned(bytes);
  if (!storage)
    heddleFail("out of host memory for a thread's private memory");
  return storage.get();
}

void *heddleCpuAllocate(int64_t bytes) {
  char *pointer = allocateAligned(bytes).release();
  if (!pointer)
    heddleFail("out of host memory for an allocation in a kernel");
  current->heap.emplace(pointer, Memory(pointer, std::free));
  return pointer;
}

void heddleCpuFree(void *pointer) {
  if (current->heap.erase(pointer) == 0)
    heddleFail("a kernel freed a buffer twice, or one that it did not make");
}

void heddleCpuWait(int32_t wait, int32_t site, const char *where,
                   int64_t lanes) {
  CpuBlock::Thread &thread = *current->running;
  thread.wait = static_cast<Wait>(wait);
  thread.site = site;
  thread.where = where;
  thread.lanes = lanes;
}

void heddleCpuOffer(int64_t value, int32_t sourceLane) {
  current->running->offered = value;
  current->running->sourceLane = sourceLane;
}

int64_t heddleCpuReceive() { return current->running->received; }

void heddleCpuOfferLine(int64_t low, int64_t high) {
  current->matrices.offerLine(current->registers[LaneId], low, high);
}

int32_t heddleCpuReceiveMatrix(int32_t matrix, int32_t isTransposed) {
  return current->matrices.receiveMatrix(current->registers[LaneId], matrix,
                                         isTransposed != 0);
}

void heddleCpuOfferOperand(int32_t isRight, int32_t element, int32_t halves,
                           int32_t count, int64_t first, int64_t second,
                           int64_t third, int64_t fourth) {
  current->matrices.offerOperand(current->registers[LaneId], isRight != 0,
                                 static_cast<MatrixElement>(element), halves,
                                 count, {first, second, third, fourth});
}

double heddleCpuMultiply(int32_t number, double sum) {
  return current->matrices.multiply(current->registers[LaneId], number, sum);
}
