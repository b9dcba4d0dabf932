// Puts what the checker sees into words.

#include "Checker.h"
#include "heddle/Mapping/Report.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace heddle;
using Kind = Finding::Kind;

/// Past this many suspect reads at once, more are not counted.
static constexpr size_t kMaxUnwritten = 16384;

StringRef heddle::getFindingName(Kind kind) {
  static constexpr StringLiteral names[] = {
      "race",          "divergent-barrier", "out-of-bounds",
      "uninitialized", "mismatch",          "timeout"};
  return names[llvm::to_underlying(kind)];
}

static std::string format(const ThreadName &name) {
  return llvm::formatv("thread ({0}) of block ({1})",
                       llvm::make_range(name.thread.begin(), name.thread.end()),
                       llvm::make_range(name.block.begin(), name.block.end()));
}

static StringRef getVerb(AccessKind kind) {
  return kind == AccessKind::Read    ? "reads"
         : kind == AccessKind::Write ? "writes"
                                     : "atomically updates";
}

/// A new finding to fill in, or null if it repeats one.
Finding *Checker::addFinding(Kind kind, Location loc, LocationAttr other,
                             int64_t count) {
  const void *first = loc.getAsOpaquePointer(),
             *second = other.getAsOpaquePointer();
  auto [entry, isNew] =
      folded.try_emplace({llvm::to_underlying(kind), std::min(first, second),
                          std::max(first, second)},
                         findings.size());
  if (isNew)
    return &findings.emplace_back();
  findings[entry->second].count += count;
  return nullptr;
}

std::string Checker::name(Record record) const {
  Async async = getAsync(record);
  if (async == Async::BulkLoad)
    return "a bulk load";
  return (async == Async::Product     ? "the wgmma of "
          : async == Async::BulkStore ? "a bulk store of "
                                      : "") +
         format(threads.identify(record));
}

/// A finding that says who does what to which element.
Finding Checker::describe(const ShadowBuffer *buffer, uintptr_t address,
                          Record record) const {
  const AccessSite &site = sites.accesses[record.getSite()];
  Finding finding;
  finding.loc = site.loc;
  std::string who = inOrder ? "the program" : "the host";
  if (threads.isInKernel() && !inOrder) {
    who = name(record);
    if (site.async != Async::BulkLoad)
      finding.thread = threads.identify(record);
  }
  std::string what = "memory that was freed or is in no buffer";
  if (buffer) {
    int64_t index =
        llvm::divideFloorSigned(static_cast<int64_t>(address - buffer->begin),
                                buffer->site->elementBytes);
    finding.buffer = buffer->site->name;
    finding.element = buffer->shape.empty() || index < 0
                          ? SmallVector<int64_t>{index}
                          : getIndices(index, buffer->shape);
    what =
        "element " + formatIndices(finding.element) + " of " + finding.buffer;
  }
  finding.message = llvm::formatv("{0} {1} {2}", who, getVerb(site.kind), what);
  return finding;
}

void Checker::reportRace(const ShadowBuffer &buffer, uint64_t granule,
                         Record current, Record earlier) {
  uintptr_t address = buffer.begin + (granule << buffer.shift);
  unwritten.erase(unwritten.lower_bound({address, 0}),
                  unwritten.lower_bound({address + 1, 0}));
  const AccessSite &site = sites.accesses[current.getSite()];
  const AccessSite &other = sites.accesses[earlier.getSite()];
  Finding *finding = addFinding(Kind::Race, site.loc, other.loc);
  if (!finding)
    return;
  *finding = describe(&buffer, address, current);
  finding->noteLoc = other.loc;
  if (inOrder) {
    finding->message = llvm::formatv(
        "the loop at {0} is not parallel: one iteration {1} element {2} of "
        "{3}, "
        "which another {4}; use scf.for, atomics or a second buffer",
        describeLocation(sites.loops[loops.findCarrier(earlier)]),
        getVerb(site.kind), formatIndices(finding->element), finding->buffer,
        getVerb(other.kind));
    finding->note =
        llvm::formatv("the other iteration {0} it here", getVerb(other.kind));
    return;
  }
  finding->message += llvm::formatv(
      ", which {0} {1}, {2}",
      other.async == Async::Product    ? "a wgmma"
      : other.async == Async::BulkLoad ? "a bulk load"
                                       : "another thread",
      getVerb(other.kind),
      threads.isOfEarlierBlock(earlier) ? "and nothing orders blocks"
      : other.async == Async::BulkLoad
          ? "with no wait for the phase of its mbarrier between"
      : other.async == Async::Product
          ? "and which was not released after the wait for that"
      : earlier.getTime() == Record::kPending
          ? "by a copy that was not yet waited for"
          : "with no barrier between");
  finding->note =
      llvm::formatv("{0} {1} it here", name(earlier), getVerb(other.kind));
}

void Checker::reportUnfenced(const ShadowBuffer &buffer, uint64_t granule,
                             Record read) {
  Record write = buffer.writes[granule];
  Location written = sites.accesses[write.getSite()].loc;
  Finding *finding =
      addFinding(Kind::Race, sites.accesses[read.getSite()].loc, written);
  if (!finding)
    return;
  *finding = describe(&buffer, buffer.begin + (granule << buffer.shift), read);
  finding->message +=
      ", and may miss the last write to it, with no proxy fence "
      "between; run nvvm.fence.proxy after the write, before the barrier";
  finding->noteLoc = written;
  finding->note = name(write) + " writes it here";
}

void Checker::reportOutside(int64_t site, uintptr_t base, uintptr_t address,
                            int64_t badDim, int64_t badIndex, int64_t badSize) {
  Finding *finding =
      addFinding(Kind::OutOfBounds, sites.accesses[site].loc, {});
  if (!finding)
    return;
  const ShadowBuffer *buffer = memory.find(base);
  *finding =
      describe(buffer, address, Record(threads.now, threads.thread, site));
  finding->kind = Kind::OutOfBounds;
  if (badDim != kInBounds)
    finding->message +=
        llvm::formatv(": index {0} is outside dimension {1}, of size {2}",
                      badIndex, badDim, badSize);
  else if (int64_t alignment = sites.accesses[site].alignment;
           address % alignment != 0)
    finding->message += llvm::formatv(
        ": that is not aligned to {0} bytes, as the op says", alignment);
  else if (buffer)
    finding->message +=
        llvm::formatv(": the {0} bytes there are not all among its {1}",
                      sites.accesses[site].bytes, buffer->bytes);
}

void Checker::noteUnwritten(const ShadowBuffer &buffer, uint64_t granule,
                            Record read) {
  uintptr_t address = buffer.begin + (granule << buffer.shift);
  if (auto found = unwritten.find({address, read.getSite()});
      found != unwritten.end()) {
    ++found->second.finding.count;
    return;
  }
  if (unwritten.size() == kMaxUnwritten)
    return;
  Finding finding = describe(&buffer, address, read);
  finding.kind = Kind::Uninitialized;
  finding.message += ", but nothing has written it";
  unwritten[{address, read.getSite()}] = {std::move(finding),
                                          buffer.site->space == Space::Global};
  if (!threads.isInKernel())
    reportUnwritten(/*alsoGlobal=*/true);
}

/// Reports the suspect reads with which no write can race any more.
void Checker::reportUnwritten(bool alsoGlobal) {
  for (auto entry = unwritten.begin(); entry != unwritten.end();) {
    Finding &suspect = entry->second.finding;
    if (entry->second.isGlobal && !alsoGlobal) {
      ++entry;
      continue;
    }
    if (Finding *finding =
            addFinding(suspect.kind, suspect.loc, {}, suspect.count))
      *finding = std::move(suspect);
    entry = unwritten.erase(entry);
  }
}

int64_t Checker::readAbsentLane(int32_t site, int32_t thread, int64_t own) {
  if (!absentRead) {
    Finding &finding = absentRead.emplace();
    finding.kind = Kind::Uninitialized;
    finding.loc = syncSites[site];
    finding.message = format(finding.thread.emplace(
                          threads.identify(Record(threads.now, thread, 0)))) +
                      " shuffles from a lane that takes no part, and the "
                      "results depend on such a value";
  }
  return absentValue.value_or(own);
}

void Checker::stall(int32_t site, int32_t thread, const std::string &why) {
  Finding *finding = addFinding(Kind::DivergentBarrier, syncSites[site], {});
  if (!finding)
    return;
  finding->kind = Kind::DivergentBarrier;
  finding->loc = syncSites[site];
  finding->message = format(finding->thread.emplace(
                         threads.identify(Record(threads.now, thread, 0)))) +
                     " waits at this mbarrier, but " + why;
}

void Checker::diverge(runtime::Wait wait, int32_t site, int32_t thread,
                      int32_t otherSite, int32_t other) {
  Finding *finding = addFinding(Kind::DivergentBarrier, syncSites[site], {});
  if (!finding)
    return;
  auto identify = [&](int32_t id) {
    return threads.identify(Record(threads.now, id, 0));
  };
  finding->kind = Kind::DivergentBarrier;
  finding->loc = syncSites[site];
  finding->message =
      llvm::formatv("{0} waits at this {1}",
                    format(finding->thread.emplace(identify(thread))),
                    wait == runtime::Wait::Shuffle     ? "shuffle"
                    : wait == runtime::Wait::Warp      ? "warp sync"
                    : wait == runtime::Wait::Warpgroup ? "warpgroup instruction"
                                                       : "barrier");
  if (other == thread) {
    finding->message += wait == runtime::Wait::Counted
                            ? ", whose count is never reached"
                        : wait == runtime::Wait::Warpgroup
                            ? ", and the block ends within its warpgroup"
                            : ", whose lanes do not include it";
    return;
  }
  finding->message += llvm::formatv(
      " for {0}, which {1}", format(identify(other)),
      otherSite < 0 ? "has ended" : "waits for other threads or elsewhere");
  if (otherSite >= 0) {
    finding->noteLoc = syncSites[otherSite];
    finding->note = "that thread waits here";
  }
}
