// An asynchronous access may happen at any time from its start to the wait for
// it. So it is checked at both, and a write precedes nothing in between.

#include "Checker.h"

using namespace heddle;

/// The granules of the access at `address`.
static auto getGranules(const ShadowBuffer &buffer, uintptr_t address,
                        int64_t bytes) {
  uint64_t offset = address - buffer.begin;
  return llvm::seq(offset >> buffer.shift, (offset + bytes) >> buffer.shift);
}

Record Checker::makeRecord(int64_t site) const {
  return {threads.now,
          sites.accesses[site].async == Async::BulkLoad ? loadBarrier
                                                        : threads.thread,
          site};
}

/// The writer may fence before it hands the memory on, or the reader after.
bool Checker::isFenced(Record write) const {
  if (write.getTime() < threads.blockTime ||
      write.getTime() == Record::kPending || getAsync(write) == Async::BulkLoad)
    return true;
  for (int32_t thread : {write.getThread(), threads.thread})
    if (auto found = fences.find(thread); found != fences.end())
      if (auto next = llvm::upper_bound(found->second, write.getTime());
          next != found->second.end() &&
          threads.precedes(Record(*next, thread, 0)))
        return true;
  return false;
}

void Checker::fenceProxy() { fences[threads.thread].push_back(++threads.now); }

void Checker::begin(ShadowBuffer &buffer, uintptr_t address, Record record) {
  const AccessSite &info = sites.accesses[record.getSite()];
  for (uint64_t granule : getGranules(buffer, address, info.bytes))
    if (Record &write = buffer.writes[granule]; info.kind == AccessKind::Write)
      write = Record(Record::kPending, record.getThread(), record.getSite());
    else if (info.async != Async::Copy &&
             buffer.site->space == Space::Workgroup && precedes(write) &&
             !isFenced(write))
      reportUnfenced(buffer, granule, record);
  pending[{info.async, record.getThread()}].push_back({record, address});
  // Even this thread's next write comes after the start.
  ++threads.now;
}

void Checker::finish(const Pending &access) {
  Record start = access.start,
         end(threads.now, start.getThread(), start.getSite());
  const AccessSite &info = sites.accesses[start.getSite()];
  ShadowBuffer *buffer = memory.find(access.address);
  if (!buffer || !buffer->writes)
    return;
  for (uint64_t granule : getGranules(*buffer, access.address, info.bytes)) {
    Record &write = buffer->writes[granule];
    if (info.kind == AccessKind::Write)
      write = end;
    else if (write.getTime() > start.getTime())
      reportRace(*buffer, granule, write,
                 Record(Record::kPending, start.getThread(), start.getSite()));
    else
      keepRead(*buffer, granule, end);
  }
}

void Checker::finishAll() {
  for (auto &[owner, accesses] : std::exchange(pending, {}))
    for (const Pending &access : accesses)
      finish(access);
  fences.clear();
}

void Checker::commit(Async kind) {
  for (Pending &access : pending[{kind, threads.thread}])
    ++access.age;
}

void Checker::complete(Async kind, int64_t groups, bool onlyReads) {
  llvm::erase_if(pending[{kind, threads.thread}], [&](const Pending &access) {
    bool ends = access.age > groups &&
                (!onlyReads || sites.accesses[access.start.getSite()].kind ==
                                   AccessKind::Read);
    if (ends)
      finish(access);
    return ends;
  });
}

void Checker::completePhase(int32_t barrier) {
  threads.completePhase(barrier);
  for (Pending &access : pending[{Async::BulkLoad, barrier}])
    ++access.age;
}

void Checker::passPhase(int32_t barrier) {
  threads.passPhase(barrier);
  llvm::erase_if(pending[{Async::BulkLoad, barrier}],
                 [&](const Pending &access) {
                   if (access.age > 0)
                     finish(access);
                   return access.age > 0;
                 });
  threads.see(threads.getAgent(Async::BulkLoad, barrier));
}
