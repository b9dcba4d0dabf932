#ifndef HEDDLE_LIB_CHECK_CHECKER_H
#define HEDDLE_LIB_CHECK_CHECKER_H

#include "Counters.h"
#include "Ordering.h"
#include "heddle/Execution/Executable.h"

#include <unordered_map>

namespace heddle {

/// Watches one run of an instrumented program.
class Checker final : public runtime::Observer {
public:
  /// With `inOrder`, races are between iterations of the program's parallel
  /// loops; otherwise they are between threads.
  Checker(const Sites &sites, const CompiledProgram &program,
          const Target &target, bool inOrder);

  /// Loads `program`, which is the one given above, and runs it.
  llvm::Expected<Outputs> run(CompiledProgram &program,
                              llvm::ArrayRef<Array> inputs, bool reversed);

  bool countsTraffic = true;
  /// What a shuffle gets from a lane that the block does not have, in place of
  /// its own value; and the first that read one.
  std::optional<int64_t> absentValue;
  std::optional<Finding> absentRead;
  std::vector<Finding> findings;
  std::vector<KernelCounts> kernels;
  /// The kernel that was running when the run ended, if any.
  mlir::LocationAttr lastKernel;

  // Called by instrumented code.
  template <bool InOrder>
  bool access(int64_t site, uintptr_t base, uintptr_t address, int64_t badDim,
              int64_t badIndex, int64_t badSize);
  /// Settles the commonest access, a faultless read of one granule in the
  /// buffer that its site read before. Changes nothing if it is any other.
  template <bool InOrder>
  [[gnu::always_inline]] inline bool readAgain(int64_t site, uintptr_t base,
                                               uintptr_t address);
  void countRead(int64_t site, uintptr_t address);
  void declare(int64_t site, uintptr_t begin, int64_t bytes);
  void commit(Async kind);
  /// Ends the running thread's accesses of that kind, but for its last `groups`
  /// groups.
  void complete(Async kind, int64_t groups, bool onlyReads);
  void fenceProxy();
  std::vector<int64_t> pendingSizes;
  ShadowMemory memory;
  ThreadOrder threads;
  LoopOrder loops;

private:
  void beginLaunch(const runtime::Launch &launch) override;
  void endLaunch() override;
  void beginBlock(const Dim3 &) override;
  void endBlock() override;
  void resume(int32_t thread) override { threads.resume(thread); }
  void pauseWarp() override { counters.flush(); }
  void passBarrier(int32_t site) override;
  void passWarpSync(int32_t site, int32_t firstThread, uint64_t lanes) override;
  void diverge(runtime::Wait wait, int32_t site, int32_t thread,
               int32_t otherSite, int32_t other) override;
  void arrive(int32_t id, int32_t thread) override {
    threads.arrive(id, thread);
  }
  void passCounted(int32_t id, uint64_t warps) override {
    threads.passCounted(id, warps);
  }
  void arriveInPhase(int32_t barrier) override {
    threads.arriveInPhase(barrier);
  }
  void beginLoad(int32_t barrier) override { loadBarrier = barrier; }
  void completePhase(int32_t barrier) override;
  void passPhase(int32_t barrier) override;
  void stall(int32_t site, int32_t thread, const std::string &why) override;
  int64_t readAbsentLane(int32_t site, int32_t thread, int64_t own) override;

  template <bool InOrder>
  void touch(ShadowBuffer &buffer, uint64_t granule, AccessKind kind,
             Record current);
  template <bool InOrder, typename Precedes>
  [[gnu::always_inline]] inline bool remember(Record *pair, Record current,
                                              Precedes precedes) const;
  template <bool InOrder, typename Precedes>
  void keep(Record *pair, Record current, Precedes precedes);
  /// Notes the end of an asynchronous read.
  void keepRead(ShadowBuffer &buffer, uint64_t granule, Record read);
  bool isCounting() const { return countsTraffic && threads.isInKernel(); }
  Async getAsync(Record record) const {
    return sites.accesses[record.getSite()].async;
  }
  /// Whether `record` happens before the running thread's next access.
  bool precedes(Record record) const;
  /// That of an access now. A bulk load's has its mbarrier in place of a
  /// thread.
  Record makeRecord(int64_t site) const;
  uint64_t getBirth(const BufferSite &site) const;

  // The reports, in Findings.cpp.
  Finding *addFinding(Finding::Kind kind, mlir::Location loc,
                      mlir::LocationAttr other, int64_t count = 1);
  std::string name(Record record) const;
  void reportUnfenced(const ShadowBuffer &buffer, uint64_t granule,
                      Record read);
  Finding describe(const ShadowBuffer *buffer, uintptr_t address,
                   Record record) const;
  void reportRace(const ShadowBuffer &buffer, uint64_t granule, Record current,
                  Record earlier);
  void reportOutside(int64_t site, uintptr_t base, uintptr_t address,
                     int64_t badDim, int64_t badIndex, int64_t badSize);
  void noteUnwritten(const ShadowBuffer &buffer, uint64_t granule, Record read);
  void reportUnwritten(bool alsoGlobal);

  const Sites &sites;
  std::vector<mlir::Location> syncSites;
  bool inOrder;
  Counters counters;
  int64_t dynamicBytes = 0;
  /// For each site, the buffer that it last touched, while that is valid.
  struct Recent {
    ShadowBuffer *buffer = nullptr;
    uint64_t generation = 0;
    /// What `readAgain` needs of it, at hand. It declines with no granules.
    uintptr_t base = 0, begin = 0;
    uint64_t granules = 0;
    Record *writes = nullptr, *reads = nullptr;
    uint64_t birth = 0;
    uint8_t shift = 0;
    bool isScratch = false, isPerWorker = false;
  };
  std::vector<Recent> recent;

  // Asynchronous accesses, in Pending.cpp.
  struct Pending {
    Record start;
    uintptr_t address;
    /// How many groups were committed, or phases completed, since it began.
    int64_t age = 0;
  };
  void begin(ShadowBuffer &buffer, uintptr_t address, Record record);
  void finish(const Pending &access);
  void finishAll();
  bool isFenced(Record write) const;
  /// Those not waited for, by their kind and their thread or mbarrier.
  std::map<std::pair<Async, int32_t>, std::vector<Pending>> pending;
  int32_t loadBarrier = 0;
  /// The times of each thread's proxy fences in this block.
  llvm::DenseMap<int32_t, std::vector<uint64_t>> fences;

  /// Two records cannot stand for a warp whose lanes meet in parts.
  std::unordered_map<const Record *, llvm::SmallVector<Record>> overflow;
  llvm::DenseMap<std::tuple<unsigned, const void *, const void *>, size_t>
      folded;
  /// Reads of unwritten memory, by address, that may yet turn out to be races.
  struct Unwritten {
    Finding finding;
    bool isGlobal;
  };
  std::map<std::pair<uintptr_t, int64_t>, Unwritten> unwritten;
};

} // namespace heddle

#endif // HEDDLE_LIB_CHECK_CHECKER_H
