#ifndef HEDDLE_LIB_CHECK_COUNTERS_H
#define HEDDLE_LIB_CHECK_COUNTERS_H

#include "Instrument.h"
#include "heddle/Execution/Check.h"

#include <map>

namespace heddle {

/// Counts what each warp asks of memory. Lanes run one after another here, so
/// the nth time that each runs a site between two barriers makes one request.
class Counters {
public:
  Counters(const Sites &sites, const Target &target);

  /// `address` is 0 for a lane of a vector that is masked off.
  void record(int64_t site, int32_t thread, uintptr_t address, Space space) {
    SiteLog &log = logs[site];
    if (!log.isTouched)
      touch(site);
    std::vector<uint64_t> &lane = log.lanes[thread & (target.warpSize - 1)];
    lane.push_back(space == Space::Private || address == 0
                       ? 0
                       : address << 1 | (space == Space::Workgroup));
    if (lane.size() == kMaxLog)
      flush();
  }

  /// Counts the requests of the warp that has been running.
  void flush();
  /// Adds what the block that has ended touched to `counts`.
  void endBlock(KernelCounts &counts);

  /// The counts of the running kernel at `loc`.
  Counts &at(mlir::Location loc) {
    return counts[{kernel, loc.getAsOpaquePointer()}];
  }

  /// Adds all counts to `kernels`, line by line.
  void report(llvm::MutableArrayRef<KernelCounts> kernels) const;

  int64_t kernel = 0;

private:
  /// Bounds the memory that a thread with a very long loop takes.
  static constexpr size_t kMaxLog = size_t{1} << 20;

  struct SiteLog {
    bool isTouched = false;
    std::vector<std::vector<uint64_t>> lanes;
  };

  void touch(int64_t site);
  void countGlobal(int64_t bytes, Counts &total);
  int64_t countConflicts(llvm::ArrayRef<uint64_t> addresses,
                         int64_t bytes) const;
  void flushSite(int64_t site);

  const Sites &sites;
  const Target &target;
  std::vector<SiteLog> logs;
  std::vector<int64_t> touched;
  /// For each sector, the bytes that this block has touched.
  llvm::DenseMap<uint64_t, uint64_t> sectors;
  /// The addresses of one request.
  std::vector<uint64_t> global, workgroup;
  llvm::DenseMap<std::pair<int64_t, const void *>, Counts> counts;
};

} // namespace heddle

#endif // HEDDLE_LIB_CHECK_COUNTERS_H
