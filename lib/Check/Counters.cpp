#include "Counters.h"

using namespace mlir;
using namespace heddle;

Counts &Counts::operator+=(const Counts &other) {
  barriers += other.barriers;
  warpSyncs += other.warpSyncs;
  sectorsMoved += other.sectorsMoved;
  bytesNeeded += other.bytesNeeded;
  bankConflicts += other.bankConflicts;
  return *this;
}

Counters::Counters(const Sites &sites, const Target &target)
    : sites(sites), target(target), logs(sites.accesses.size()) {}

void Counters::touch(int64_t site) {
  logs[site].isTouched = true;
  logs[site].lanes.resize(target.warpSize);
  touched.push_back(site);
}

void Counters::countGlobal(int64_t bytes, Counts &total) {
  if (!llvm::is_sorted(global))
    llvm::sort(global);
  unsigned shift = llvm::Log2_64(target.sectorBytes);
  uint64_t coveredBytes = 0, coveredSectors = 0;
  for (uint64_t address : global) {
    uint64_t end = address + bytes, endSector = ((end - 1) >> shift) + 1;
    total.bytesNeeded +=
        static_cast<int64_t>(end - std::max(address, coveredBytes));
    total.sectorsMoved += static_cast<int64_t>(
        endSector - std::max(address >> shift, coveredSectors));
    for (uint64_t at = address; at < end;) {
      uint64_t next = std::min(end, ((at >> shift) + 1) << shift);
      sectors[at >> shift] |= llvm::maskTrailingOnes<uint64_t>(next - at)
                              << (at & (target.sectorBytes - 1));
      at = next;
    }
    coveredBytes = end;
    coveredSectors = endSector;
  }
}

/// The extra passes that it takes to serve `addresses` together.
int64_t Counters::countConflicts(ArrayRef<uint64_t> addresses,
                                 int64_t bytes) const {
  unsigned shift = llvm::Log2_64(target.bankBytes);
  uint64_t bankMask = target.banks - 1;
  auto forEachWord = [&](auto visit) {
    for (uint64_t address : addresses)
      for (uint64_t word = address >> shift;
           word <= (address + bytes - 1) >> shift; ++word)
        visit(word);
  };
  // Most requests have no conflict, which one look at each word shows.
  std::array<uint64_t, 64> owners = {};
  bool collides = false;
  forEachWord([&](uint64_t word) {
    uint64_t &owner = owners[word & bankMask];
    collides |= owner != 0 && owner != word;
    owner = word;
  });
  if (!collides)
    return 0;
  SmallVector<uint64_t, 64> words;
  forEachWord([&](uint64_t word) { words.push_back(word); });
  llvm::sort(words);
  words.erase(llvm::unique(words), words.end());
  std::array<int64_t, 64> depths = {};
  for (uint64_t word : words)
    ++depths[word & bankMask];
  return *llvm::max_element(depths) -
         static_cast<int64_t>(llvm::divideCeil(words.size(), target.banks));
}

void Counters::flushSite(int64_t site) {
  const AccessSite &access = sites.accesses[site];
  std::vector<std::vector<uint64_t>> &lanes = logs[site].lanes;
  size_t longest = 0;
  for (const std::vector<uint64_t> &lane : lanes)
    longest = std::max(longest, lane.size());
  // Wide accesses to workgroup memory are served a part of the warp at a time.
  size_t together = std::clamp<int64_t>(target.banks * target.bankBytes /
                                            (access.bytes * access.calls),
                                        1, target.banks);
  Counts total;
  for (size_t first = 0; first < longest; first += access.calls) {
    for (size_t start = 0; start < lanes.size(); start += together) {
      for (const std::vector<uint64_t> &lane :
           ArrayRef(lanes).drop_front(start).take_front(together))
        for (size_t call = first;
             call < std::min<size_t>(first + access.calls, lane.size()); ++call)
          if (lane[call] != 0)
            (lane[call] & 1 ? workgroup : global).push_back(lane[call] >> 1);
      if (!workgroup.empty())
        total.bankConflicts += countConflicts(workgroup, access.bytes);
      workgroup.clear();
    }
    if (!global.empty())
      countGlobal(access.bytes, total);
    global.clear();
  }
  at(access.loc) += total;
  for (std::vector<uint64_t> &lane : lanes)
    lane.clear();
  logs[site].isTouched = false;
}

void Counters::flush() {
  for (int64_t site : touched)
    flushSite(site);
  touched.clear();
}

void Counters::endBlock(KernelCounts &counts) {
  flush();
  counts.blockSectors += sectors.size();
  for (uint64_t bytes : sectors.values())
    counts.blockBytes += llvm::popcount(bytes);
  sectors.clear();
}

void Counters::report(MutableArrayRef<KernelCounts> kernels) const {
  std::map<std::tuple<int64_t, StringRef, unsigned>,
           std::pair<LocationAttr, Counts>>
      lines;
  for (const auto &[key, count] : counts) {
    Location loc = Location::getFromOpaquePointer(key.second);
    auto file = loc->findInstanceOf<FileLineColLoc>();
    auto &[first, sum] =
        lines[{key.first, file ? file.getFilename().getValue() : "",
               file ? file.getLine() : 0}];
    first = loc;
    sum += count;
  }
  for (const auto &[key, line] : lines) {
    KernelCounts &owner = kernels[std::get<0>(key)];
    owner.total += line.second;
    owner.lines.emplace_back(line.first, line.second);
  }
}
