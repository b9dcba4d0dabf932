#include "Checker.h"

using namespace mlir;
using namespace heddle;

static thread_local Checker *active;

Checker::Checker(const Sites &sites, const CompiledProgram &program,
                 const Target &target, bool inOrder)
    : threads(static_cast<int32_t>(target.warpSize)), sites(sites),
      syncSites(program.syncSites), inOrder(inOrder), counters(sites, target),
      recent(sites.accesses.size()) {
  for (const KernelInfo &kernel : program.kernels)
    kernels.push_back({kernel});
}

/// Keeps enough reads, or atomics, that a later write which races with any of
/// them races with one that was kept.
template <typename Precedes>
void Checker::remember(Record *pair, Record current, Precedes precedes) {
  if (precedes(pair[0])) {
    pair[0] = current;
    return;
  }
  if (inOrder || threads.isOfEarlierBlock(pair[0]))
    return;
  if (precedes(pair[1])) {
    pair[1] = current;
    return;
  }
  // Only a barrier of the block can order two warps before a write.
  if (!threads.inOneWarp(pair[0].getThread(), pair[1].getThread()))
    return;
  if (!threads.inOneWarp(pair[0].getThread(), current.getThread())) {
    pair[1] = current;
  } else if (sites.hasPartialSyncs) {
    SmallVector<Record> &more = overflow[pair];
    llvm::erase_if(more, precedes);
    more.push_back(current);
  }
}

template <bool InOrder>
void Checker::touch(ShadowBuffer &buffer, uint64_t granule, AccessKind kind,
                    Record current) {
  // Each block finds its workgroup memory new.
  uint64_t birth =
      buffer.site->space == Space::Workgroup ? threads.blockTime : 1;
  auto precedes = [&](Record record) {
    return record.getTime() < birth ||
           (InOrder ? loops.precedes(record) || buffer.site->isPerWorker
                    : threads.precedes(record));
  };
  auto check = [&](Record earlier) {
    if (precedes(earlier))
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
  check(write);
  if (kind != AccessKind::Read)
    checkPair(&buffer.reads[2 * granule]);
  if (kind != AccessKind::Atomic && buffer.atomics)
    checkPair(&buffer.atomics[2 * granule]);
  if (kind == AccessKind::Write) {
    write = current;
    return;
  }
  if (write.getTime() < birth && buffer.site->isScratch)
    noteUnwritten(buffer, granule, current);
  remember(
      &(kind == AccessKind::Read ? buffer.reads : buffer.atomics)[2 * granule],
      current, precedes);
}

template <bool InOrder>
bool Checker::access(int64_t site, uintptr_t base, uintptr_t address,
                     int64_t badDim, int64_t badIndex, int64_t badSize) {
  const AccessSite &info = sites.accesses[site];
  bool counts = !InOrder && threads.isInKernel();
  if (badDim == kMaskedOff) {
    if (counts)
      counters.record(site, threads.thread, 0, Space::Global);
    return false;
  }
  auto &[buffer, generation] = recent[site];
  if (generation != memory.generation || !buffer || !buffer->holds(base, 1)) {
    // The base of a view with an offset may lie before its buffer.
    buffer = memory.find(base);
    if (!buffer)
      buffer = memory.find(address);
    generation = memory.generation;
  }
  if (badDim != kInBounds || !buffer || !buffer->holds(address, info.bytes) ||
      (address & (info.alignment - 1)) != 0) {
    reportOutside(site, base, address, badDim, badIndex, badSize);
    return false;
  }

  uint64_t offset = address - buffer->begin;
  buffer->prepare(offset, info.bytes);
  if (info.kind == AccessKind::Atomic)
    buffer->prepareAtomics();
  Record current(threads.now, threads.thread, site);
  for (uint64_t granule = offset >> buffer->shift,
                end = (offset + info.bytes) >> buffer->shift;
       granule < end; ++granule)
    touch<InOrder>(*buffer, granule, info.kind, current);
  if (counts)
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

void Checker::endBlock() {
  counters.flush();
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
  counters.flush();
  ++counters.at(syncSites[site]).warpSyncs;
}

template <bool InOrder>
static int32_t onAccess(int64_t site, uintptr_t base, uintptr_t address,
                        int64_t badDim, int64_t badIndex, int64_t badSize) {
  return active->access<InOrder>(site, base, address, badDim, badIndex,
                                 badSize);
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
        toAddress(inOrder ? onAccess<true> : onAccess<false>)},
       {"heddleCheckSize",
        toAddress([](int64_t size) { active->pendingSizes.push_back(size); })},
       {"heddleCheckDeclare",
        toAddress([](int64_t site, uintptr_t begin, int64_t bytes) {
          active->declare(site, begin, bytes);
        })},
       {"heddleCheckRelease",
        toAddress([](uintptr_t address) { active->memory.remove(address); })},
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
  return outputs;
}
