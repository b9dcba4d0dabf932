#include "Ordering.h"

using namespace heddle;

void ThreadOrder::beginLaunch(const Dim3 &newGrid, const Dim3 &newBlock) {
  grid = newGrid;
  block = newBlock;
  launchTime = ++now;
  warpTimes.assign(llvm::divideCeil(volume(block), warpSize), 0);
  threads = static_cast<int32_t>(volume(block));
  clocks.clear();
  blockTimes.clear();
}

void ThreadOrder::endLaunch() {
  launchTime = barrierTime = kNever;
  thread = 0;
  ++now;
}

void ThreadOrder::beginBlock() {
  blockTime = barrierTime = ++now;
  blockTimes.push_back(now);
}

void ThreadOrder::learn(Clock &clock, size_t other, uint64_t time) {
  clock.resize(std::max(clock.size(), other + 1));
  clock[other] = std::max(clock[other], time);
}

static void join(std::vector<uint64_t> &clock, llvm::ArrayRef<uint64_t> other) {
  clock.resize(std::max(clock.size(), other.size()));
  for (size_t index = 0; index < other.size(); ++index)
    clock[index] = std::max(clock[index], other[index]);
}

ThreadOrder::Clock &ThreadOrder::getClock(int32_t of) {
  clocks.resize(threads);
  return clocks[of];
}

ThreadOrder::Phases &ThreadOrder::getPhases(size_t barrier) {
  mbarriers.resize(std::max(mbarriers.size(), barrier + 1));
  return mbarriers[barrier];
}

void ThreadOrder::release(int32_t from, Clock &clock) {
  join(clock, getClock(from));
  int32_t warp = from / warpSize;
  for (int32_t lane = std::min(threads, (warp + 1) * warpSize);
       lane-- > warp * warpSize;)
    learn(clock, lane, warpTimes[warp]);
  learn(clock, from, ++now);
}

void ThreadOrder::acquire(int32_t to, const Clock &clock) {
  join(getClock(to), clock);
}

void ThreadOrder::passWarpSync(int32_t firstThread, uint64_t lanes) {
  bool isWhole =
      llvm::popcount(lanes) == std::min(warpSize, threads - firstThread);
  if (isWhole)
    warpTimes[firstThread / warpSize] = ++now;
  if (isWhole && !hasClocks())
    return;
  Clock all;
  for (uint64_t rest = lanes; rest != 0; rest &= rest - 1)
    release(firstThread + llvm::countr_zero(rest), all);
  for (uint64_t rest = lanes; rest != 0; rest &= rest - 1)
    acquire(firstThread + llvm::countr_zero(rest), all);
}

void ThreadOrder::arrive(int32_t id, int32_t firstThread) {
  for (int32_t one = firstThread;
       one < std::min(threads, firstThread + warpSize); ++one)
    release(one, counted[id]);
}

void ThreadOrder::passCounted(int32_t id, uint64_t warps) {
  for (int32_t one = 0; one < threads; ++one)
    if (warps >> one / warpSize & 1)
      acquire(one, counted[id]);
  counted[id].clear();
}

static Dim3 split(int64_t number, const Dim3 &size) {
  return {number % size[0], number / size[0] % size[1],
          number / size[0] / size[1]};
}

ThreadName ThreadOrder::identify(Record record) const {
  auto next = llvm::upper_bound(blockTimes, record.getTime());
  return {split(next - blockTimes.begin() - 1, grid),
          split(record.getThread(), block)};
}
