#include "Ordering.h"

using namespace heddle;

void ThreadOrder::beginLaunch(const Dim3 &newGrid, const Dim3 &newBlock) {
  grid = newGrid;
  block = newBlock;
  launchTime = ++now;
  warpTimes.assign(llvm::divideCeil(volume(block), warpSize), 0);
  laneTimes.clear();
  knownTimes.clear();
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
  knownTimes.clear();
}

void ThreadOrder::passWarpSync(int32_t firstThread, uint64_t lanes) {
  ++now;
  int64_t present = std::min<int64_t>(warpSize, volume(block) - firstThread);
  if (llvm::popcount(lanes) == present) {
    warpTimes[firstThread / warpSize] = now;
    return;
  }
  laneTimes.resize(warpTimes.size() * warpSize * warpSize);
  auto at = [&](int32_t lane, int32_t other) -> uint64_t & {
    return laneTimes[(firstThread + lane) * warpSize + other];
  };
  auto members = llvm::to_vector(llvm::make_filter_range(
      llvm::seq(warpSize), [&](int32_t lane) { return lanes >> lane & 1; }));
  for (int32_t other = 0; other < warpSize; ++other) {
    uint64_t known = lanes >> other & 1 ? now : 0;
    for (int32_t lane : members)
      known = std::max(known, at(lane, other));
    for (int32_t lane : members)
      at(lane, other) = known;
  }
}

static void learn(std::vector<uint64_t> &times,
                  llvm::ArrayRef<uint64_t> others) {
  for (auto [time, other] : llvm::zip(times, others))
    time = std::max(time, other);
}

void ThreadOrder::arrive(int32_t id, int32_t firstThread) {
  size_t warps = warpTimes.size(), warp = firstThread / warpSize;
  knownTimes.resize(warps + 16, std::vector<uint64_t>(warps));
  learn(knownTimes[warps + id], knownTimes[warp]);
  knownTimes[warps + id][warp] = ++now;
}

void ThreadOrder::passCounted(int32_t id, uint64_t warps) {
  std::vector<uint64_t> &barrier = knownTimes[warpTimes.size() + id];
  for (size_t warp = 0; warp < warpTimes.size(); ++warp)
    if (warps >> warp & 1)
      learn(knownTimes[warp], barrier);
  llvm::fill(barrier, 0);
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
