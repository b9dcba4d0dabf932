#include "Shadow.h"

#include "llvm/Support/MemAlloc.h"

using namespace heddle;

ShadowBuffer::Records ShadowBuffer::allocate(unsigned perGranule,
                                             unsigned granuleShift) const {
  size_t count = ((bytes >> granuleShift) + 1) * perGranule;
  return {static_cast<Record *>(llvm::safe_calloc(count, sizeof(Record))),
          std::free};
}

void ShadowBuffer::refine(uint64_t alignedTo) {
  unsigned finer = llvm::countr_zero(alignedTo);
  if (!writes) {
    // Starting no coarser than an element spares most buffers a second pass.
    shift = site->elementBytes == 1
                ? std::min(finer, 2U)
                : std::min<unsigned>(
                      finer, llvm::countr_zero<uint64_t>(site->elementBytes));
    writes = allocate(1, shift);
    reads = allocate(2, shift);
    return;
  }
  for (auto [records, width] : {std::pair(&writes, 1U), std::pair(&reads, 2U),
                                std::pair(&atomics, 2U)}) {
    if (!*records)
      continue;
    Records split = allocate(width, finer);
    for (uint64_t granule = 0; granule <= bytes >> finer; ++granule)
      std::copy_n(&(*records)[(granule >> (shift - finer)) * width], width,
                  &split[granule * width]);
    *records = std::move(split);
  }
  shift = finer;
}

void ShadowBuffer::clear() {
  writes.reset();
  reads.reset();
  atomics.reset();
}

ShadowBuffer &ShadowMemory::add(const BufferSite &site, uintptr_t begin,
                                uint64_t bytes) {
  // Each thread in turn declares its stack buffer at the same place.
  if (auto same = buffers.find(begin);
      same != buffers.end() && same->second.bytes == bytes) {
    same->second.clear();
    ++generation;
    same->second.site = &site;
    return same->second;
  }
  auto next = buffers.lower_bound(begin + std::max<uint64_t>(bytes, 1));
  while (next != buffers.begin()) {
    const ShadowBuffer &other = std::prev(next)->second;
    if (other.begin != begin && other.begin + other.bytes <= begin)
      break;
    buffers.erase(std::prev(next));
    ++generation;
  }
  return buffers.try_emplace(begin, site, begin, bytes).first->second;
}

void ShadowMemory::remove(uintptr_t address) {
  if (ShadowBuffer *buffer = find(address)) {
    buffers.erase(buffer->begin);
    ++generation;
  }
}

void ShadowMemory::removeAll(Space space) {
  for (auto entry = buffers.begin(); entry != buffers.end();)
    entry = entry->second.site->space == space ? buffers.erase(entry)
                                               : std::next(entry);
  ++generation;
}

ShadowBuffer *ShadowMemory::find(uintptr_t address) {
  auto next = buffers.upper_bound(address);
  if (next == buffers.begin())
    return nullptr;
  ShadowBuffer &buffer = std::prev(next)->second;
  return address == buffer.begin || buffer.holds(address, 1) ? &buffer
                                                             : nullptr;
}
