#include "Checker.h"

using namespace mlir;
using namespace heddle;

// The general model would cost each access a call.
[[gnu::tls_model("initial-exec")]] static thread_local Checker *active;

Checker::Checker(const Sites &sites, const CompiledProgram &program,
                 const Target &target, bool inOrder)
    : threads(static_cast<int32_t>(target.warpSize)), sites(sites),
      syncSites(program.syncSites), inOrder(inOrder), counters(sites, target),
      recent(sites.accesses.size()) {
  for (const KernelInfo &kernel : program.kernels)
    kernels.push_back({kernel});
}

/// Each block finds its workgroup memory new.
uint64_t Checker::getBirth(const BufferSite &site) const {
  return site.space == Space::Workgroup ? threads.blockTime : 1;
}

bool Checker::precedes(Record record) const {
  if (!sites.hasCountedBarriers || getAsync(record) < Async::Product)
    return threads.precedes(record);
  return threads.precedes(
      record, threads.getAgent(getAsync(record), record.getThread()));
}

/// Keeps enough reads, or atomics, that a later write which races with any of
/// them races with one that was kept. False if `pair` has no room for that.
template <bool InOrder, typename Precedes>
bool Checker::remember(Record *pair, Record current, Precedes precedes) const {
  if (precedes(pair[0])) {
    pair[0] = current;
    return true;
  }
  if (InOrder || threads.isOfEarlierBlock(pair[0]))
    return true;
  if (precedes(pair[1])) {
    pair[1] = current;
    return true;
  }
  if (sites.hasCountedBarriers)
    return false;
  // Only a barrier of the block can order two warps before a write.
  if (!threads.inOneWarp(pair[0].getThread(), pair[1].getThread()))
    return true;
  if (threads.inOneWarp(pair[0].getThread(), current.getThread()))
    return !sites.hasPartialSyncs;
  pair[1] = current;
  return true;
}

template <bool InOrder, typename Precedes>
void Checker::keep(Record *pair, Record current, Precedes precedes) {
  if (remember<InOrder>(pair, current, precedes))
    return;
  SmallVector<Record> &more = overflow[pair];
  llvm::erase_if(more, precedes);
  more.push_back(current);
}

template <bool InOrder>
void Checker::touch(ShadowBuffer &buffer, uint64_t granule, AccessKind kind,
                    Record current) {
  uint64_t birth = getBirth(*buffer.site);
  auto isOrdered = [&](Record record) {
    return record.getTime() < birth ||
           (InOrder ? buffer.site->isPerWorker || loops.precedes(record)
                    : precedes(record));
  };
  auto check = [&](Record earlier) {
    if (isOrdered(earlier))
      return false;
    reportRace(buffer, granule, current, earlier);
    return true;
  };
  auto checkPair = [&](const Record *pair) {
    if (check(pair[0]) || check(pair[1]) || overflow.empty())
      return;
    if (auto more = overflow.find(pair); more != overflow.end())
      llvm::any_of(more->second, check);
  };

  Record &write = buffer.writes[granule];
  if (write.getTime() == Record::kPending)
    reportRace(buffer, granule, current, write);
  else
    check(write);
  if (kind != AccessKind::Read)
    checkPair(&buffer.reads[2 * granule]);
  if (kind != AccessKind::Atomic && buffer.atomics)
    checkPair(&buffer.atomics[2 * granule]);
  if (kind == AccessKind::Write) {
    write = current;
    return;
  }
  if (write.getTime() < birth && buffer.site->isScratch &&
      !sites.accesses[current.getSite()].isCopy)
    noteUnwritten(buffer, granule, current);
  keep<InOrder>(
      &(kind == AccessKind::Read ? buffer.reads : buffer.atomics)[2 * granule],
      current, isOrdered);
}

void Checker::keepRead(ShadowBuffer &buffer, uint64_t granule, Record read) {
  uint64_t birth = getBirth(*buffer.site);
  // It takes the place of its own start, and of nothing that it is not known to
  // follow.
  keep<false>(&buffer.reads[2 * granule], read, [&](Record record) {
    return record.getTime() < birth ||
           (record.getThread() == read.getThread() &&
            record.getSite() == read.getSite() &&
            !threads.isOfEarlierBlock(record));
  });
}

template <bool InOrder>
bool Checker::readAgain(int64_t site, uintptr_t base, uintptr_t address) {
  const Recent &last = recent[site];
  // Rotation sends an offset that is misaligned out of range too.
  uint64_t granule = llvm::rotr(address - last.begin, last.shift);
  if (granule >= last.granules || last.base != base ||
      last.generation != memory.generation)
    return false;
  auto isOrdered = [&](Record record) __attribute__((always_inline)) {
    return (InOrder ? last.isPerWorker || loops.precedes(record)
                    : threads.precedesByWholeWarps(record)) ||
           record.getTime() < last.birth;
  };
  Record write = last.writes[granule];
  return isOrdered(write) &&
         (write.getTime() >= last.birth || !last.isScratch) &&
         remember<InOrder>(&last.reads[2 * granule],
                           Record(threads.now, threads.thread, site),
                           isOrdered);
}

void Checker::countRead(int64_t site, uintptr_t address) {
  if (isCounting())
    counters.record(site, threads.thread, address,
                    recent[site].buffer->site->space);
}

template <bool InOrder>
bool Checker::access(int64_t site, uintptr_t base, uintptr_t address,
                     int64_t badDim, int64_t badIndex, int64_t badSize) {
  const AccessSite &info = sites.accesses[site];
  if (badDim == kMaskedOff) {
    if (isCounting())
      counters.record(site, threads.thread, 0, Space::Global);
    return false;
  }
  Recent &last = recent[site];
  ShadowBuffer *&buffer = last.buffer;
  last.granules = 0;
  if (last.generation != memory.generation || !buffer ||
      !buffer->holds(base, 1)) {
    // The base of a view with an offset may lie before its buffer.
    buffer = memory.find(base);
    if (!buffer)
      buffer = memory.find(address);
    last.generation = memory.generation;
  }
  if (badDim != kInBounds || !buffer || !buffer->holds(address, info.bytes) ||
      (address & (info.alignment - 1)) != 0) {
    reportOutside(site, base, address, badDim, badIndex, badSize);
    return false;
  }

  uint64_t offset = address - buffer->begin;
  if (buffer->prepare(offset, info.bytes, info.kind == AccessKind::Atomic))
    ++memory.generation;
  if (info.kind == AccessKind::Read && info.bytes == 1 << buffer->shift &&
      info.alignment <= info.bytes && !buffer->atomics &&
      !threads.hasClocks() && sites.asyncOps.empty())
    last = {buffer,
            memory.generation,
            base,
            buffer->begin,
            buffer->bytes >> buffer->shift,
            buffer->writes.get(),
            buffer->reads.get(),
            getBirth(*buffer->site),
            static_cast<uint8_t>(buffer->shift),
            buffer->site->isScratch,
            buffer->site->isPerWorker};
  bool isPending =
      !InOrder && info.async != Async::None && threads.isInKernel();
  Record current =
      isPending ? makeRecord(site) : Record(threads.now, threads.thread, site);
  for (uint64_t granule = offset >> buffer->shift,
                end = (offset + info.bytes) >> buffer->shift;
       granule < end; ++granule)
    touch<InOrder>(*buffer, granule, info.kind, current);
  if (isPending)
    begin(*buffer, address, current);
  // The others are no requests of a warp.
  if (isCounting() && info.async <= Async::Copy)
    counters.record(site, threads.thread, address, buffer->site->space);
  return true;
}

void Checker::declare(int64_t site, uintptr_t begin, int64_t bytes) {
  const BufferSite &info = sites.buffers[site];
  // Every thread declares what its block shares, and every use a global.
  bool isLasting = info.space == Space::Workgroup || !info.isScratch;
  ShadowBuffer *known = isLasting ? memory.find(begin) : nullptr;
  if (!known || known->site->space != info.space || known->bytes == 0) {
    ShadowBuffer &buffer =
        memory.add(info, begin,
                   bytes == kDynamicSharedBytes ? dynamicBytes
                                                : std::max<int64_t>(bytes, 0));
    buffer.shape = info.shape;
    auto size = pendingSizes.begin();
    for (int64_t &dim : buffer.shape)
      dim = ShapedType::isDynamic(dim) ? *size++ : dim;
  }
  pendingSizes.clear();
}

void Checker::beginLaunch(const runtime::Launch &launch) {
  threads.beginLaunch(launch.grid, launch.block);
  dynamicBytes = launch.dynamicBytes;
  counters.kernel = launch.kernel;
  KernelCounts &kernel = kernels[launch.kernel];
  lastKernel = kernel.kernel.loc;
  if (kernel.launches++ == 0) {
    kernel.grid = launch.grid;
    kernel.block = launch.block;
  }
}

void Checker::beginBlock(const Dim3 &) {
  threads.beginBlock();
  ++memory.generation;
}

void Checker::endBlock() {
  finishAll();
  counters.endBlock(kernels[counters.kernel]);
  reportUnwritten(/*alsoGlobal=*/false);
  if (!overflow.empty())
    overflow.clear();
}

void Checker::endLaunch() {
  reportUnwritten(/*alsoGlobal=*/true);
  threads.endLaunch();
  memory.removeAll(Space::Workgroup);
  memory.removeAll(Space::Private);
  if (!heddleInterrupted)
    lastKernel = {};
}

void Checker::passBarrier(int32_t site) {
  threads.passBarrier();
  ++counters.at(syncSites[site]).barriers;
}

void Checker::passWarpSync(int32_t site, int32_t firstThread, uint64_t lanes) {
  threads.passWarpSync(firstThread, lanes);
  if (threads.hasClocks())
    ++memory.generation;
  counters.flush();
  ++counters.at(syncSites[site]).warpSyncs;
}

template <bool InOrder>
[[gnu::noinline]] static int32_t
onOtherAccess(int64_t site, uintptr_t base, uintptr_t address, int64_t badDim,
              int64_t badIndex, int64_t badSize) {
  return active->access<InOrder>(site, base, address, badDim, badIndex,
                                 badSize);
}

template <bool InOrder, bool Counts>
static int32_t onAccess(int64_t site, uintptr_t base, uintptr_t address,
                        int64_t badDim, int64_t badIndex, int64_t badSize) {
  if (badDim != kInBounds)
    return onOtherAccess<InOrder>(site, base, address, badDim, badIndex,
                                  badSize);
  if (!active->readAgain<InOrder>(site, base, address))
    return onOtherAccess<InOrder>(site, base, address, kInBounds, 0, 0);
  if (Counts)
    active->countRead(site, address);
  return 1;
}

template <typename Function>
static void *toAddress(Function function) {
  return reinterpret_cast<void *>(+function);
}

llvm::Expected<Outputs> Checker::run(CompiledProgram &program,
                                     ArrayRef<Array> inputs, bool reversed) {
  llvm::Expected<Executable> executable = Executable::load(
      program, /*quickly=*/true,
      {{"heddleCheckAccess",
        toAddress(inOrder         ? onAccess<true, false>
                  : countsTraffic ? onAccess<false, true>
                                  : onAccess<false, false>)},
       {"heddleCheckSize",
        toAddress([](int64_t size) { active->pendingSizes.push_back(size); })},
       {"heddleCheckDeclare",
        toAddress([](int64_t site, uintptr_t begin, int64_t bytes) {
          active->declare(site, begin, bytes);
        })},
       {"heddleCheckRelease",
        toAddress([](uintptr_t address) { active->memory.remove(address); })},
       {"heddleCheckCommit", toAddress([](int64_t kind) {
          active->commit(static_cast<Async>(kind));
        })},
       {"heddleCheckComplete",
        toAddress([](int64_t kind, int64_t groups, int64_t onlyReads) {
          active->complete(static_cast<Async>(kind), groups, onlyReads != 0);
        })},
       {"heddleCheckSeeProducts", toAddress([] {
          ThreadOrder &threads = active->threads;
          threads.see(threads.getAgent(Async::Product, threads.thread));
        })},
       {"heddleCheckFence", toAddress([] { active->fenceProxy(); })},
       {"heddleCheckEnterLoop", toAddress([](int64_t loop) {
          active->loops.enter(loop, ++active->threads.now);
        })},
       {"heddleCheckIterate",
        toAddress([] { active->loops.iterate(++active->threads.now); })},
       {"heddleCheckLeaveLoop", toAddress([] { active->loops.leave(); })}});
  if (!executable)
    return executable.takeError();
  active = this;
  llvm::Expected<Outputs> outputs =
      executable->run(*runtime::makeCpuDevice({this, reversed}), inputs);
  counters.report(kernels);
  memory = {};
  return outputs;
}
