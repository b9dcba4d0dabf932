#ifndef HEDDLE_LIB_CHECK_SHADOW_H
#define HEDDLE_LIB_CHECK_SHADOW_H

#include "Instrument.h"

#include <map>

namespace heddle {

/// When, by which thread and at which site an access was made; 0 is none.
class Record {
public:
  Record() = default;
  Record(uint64_t time, int32_t thread, int64_t site)
      : bits(time << 30 | static_cast<uint64_t>(thread) << 20 | site) {}

  /// The time of a write that is under way, and so precedes nothing.
  static constexpr uint64_t kPending = (uint64_t{1} << 34) - 1;

  explicit operator bool() const { return bits != 0; }
  uint64_t getTime() const { return bits >> 30; }
  int32_t getThread() const { return static_cast<int32_t>(bits >> 20 & 1023); }
  int64_t getSite() const {
    return static_cast<int64_t>(bits % kMaxAccessSites);
  }

private:
  uint64_t bits;
};

/// The accesses that later ones must be checked against, for each granule of
/// one buffer. Pages that stay zero take no memory.
class ShadowBuffer {
public:
  ShadowBuffer(const BufferSite &site, uintptr_t begin, uint64_t bytes)
      : site(&site), begin(begin), bytes(bytes) {}

  bool holds(uintptr_t address, uint64_t count) const {
    return address - begin < bytes && count <= bytes - (address - begin);
  }

  /// Makes granules small enough that the access covers whole ones, and room
  /// for its record. True if that changed anything.
  bool prepare(uint64_t offset, uint64_t count, bool isAtomic) {
    bool refines =
        !writes || ((offset | count) & ((uint64_t{1} << shift) - 1)) != 0;
    if (refines)
      refine(offset | count);
    if (!isAtomic || atomics)
      return refines;
    atomics = allocate(2, shift);
    return true;
  }
  /// Forgets all accesses.
  void clear();

  using Records = std::unique_ptr<Record[], decltype(&std::free)>;

  const BufferSite *site;
  uintptr_t begin;
  uint64_t bytes;
  llvm::SmallVector<int64_t> shape;
  /// A granule is `1 << shift` bytes.
  unsigned shift = 0;
  /// One write for each granule, two reads and two atomics.
  Records writes{nullptr, std::free}, reads{nullptr, std::free},
      atomics{nullptr, std::free};

private:
  Records allocate(unsigned perGranule, unsigned granuleShift) const;
  void refine(uint64_t alignedTo);
};

/// The live buffers, by address.
class ShadowMemory {
public:
  /// Adds a buffer in place of any that it overlaps.
  ShadowBuffer &add(const BufferSite &site, uintptr_t begin, uint64_t bytes);
  void remove(uintptr_t address);
  void removeAll(Space space);
  ShadowBuffer *find(uintptr_t address);

  /// Changes whenever what was noted of a buffer may have become invalid.
  uint64_t generation = 1;

private:
  std::map<uintptr_t, ShadowBuffer> buffers;
};

} // namespace heddle

#endif // HEDDLE_LIB_CHECK_SHADOW_H
