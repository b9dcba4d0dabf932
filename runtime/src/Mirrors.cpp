#include "Mirrors.h"

#include <algorithm>
#include <utility>

using namespace heddle::runtime;

static constexpr size_t kChunkBytes = 65536;

void Mirrors::sort() {
  for (auto [begin, bytes] : std::exchange(unsorted, {}))
    insert(begin, bytes);
}

void Mirrors::insert(char *begin, size_t bytes) {
  char *end = begin + bytes;
  auto next = ranges.lower_bound(end);
  while (next != ranges.begin()) {
    Range &range = std::prev(next)->second;
    if (range.begin + range.bytes <= begin)
      break;
    end = std::max(end, range.begin + range.bytes);
    begin = std::min(begin, range.begin);
    remove(range.begin);
  }
  Range &range = ranges[begin];
  range.begin = begin;
  range.bytes = std::max<size_t>(range.bytes, end - begin);
}

void Mirrors::remove(char *begin) {
  sort();
  recent = nullptr;
  ranges.erase(begin);
  active.erase(begin);
}

Mirrors::Range *Mirrors::find(char *pointer) {
  if (!unsorted.empty())
    sort();
  auto holds = [&](const Range &range) {
    return pointer >= range.begin && pointer < range.begin + range.bytes;
  };
  if (recent && holds(*recent))
    return recent;
  auto next = ranges.upper_bound(pointer);
  if (next == ranges.begin() || !holds(std::prev(next)->second))
    return nullptr;
  return recent = &std::prev(next)->second;
}

bool Mirrors::transfer(Range &range, size_t chunk, Direction direction) {
  size_t offset = chunk * kChunkBytes;
  char *to = range.begin + offset, *from = range.getCopy() + offset;
  if (direction == Direction::ToHost)
    std::swap(to, from);
  return device.copy(to, from, std::min(kChunkBytes, range.bytes - offset),
                     direction, stream);
}

char *Mirrors::access(char *pointer, size_t bytes, bool writes) {
  Range *range = find(pointer);
  if (!range)
    return pointer;
  size_t offset = pointer - range->begin;
  if (bytes > range->bytes - offset) {
    fail("host code accessed memory past the end of a buffer");
    return nullptr;
  }
  if (!range->copy) {
    range->chunks.resize((range->bytes + kChunkBytes - 1) / kChunkBytes);
    range->copy.reset(static_cast<char *>(std::aligned_alloc(
        kAlignment, (range->chunks.size() + 1) * kChunkBytes)));
    if (!range->copy) {
      fail("out of host memory for a copy of a device buffer");
      return nullptr;
    }
  }
  for (size_t chunk = offset / kChunkBytes;
       chunk * kChunkBytes < offset + bytes; ++chunk) {
    State &state = range->chunks[chunk];
    if (state == State::Absent) {
      if (!transfer(*range, chunk, Direction::ToHost))
        return nullptr;
      range->present.push_back(chunk);
      active.insert(range->begin);
    }
    state = std::max(state, writes ? State::Dirty : State::Clean);
  }
  return range->getCopy() + offset;
}

bool Mirrors::release() {
  if (active.empty())
    return true;
  for (char *begin : std::exchange(active, {})) {
    Range &range = ranges[begin];
    for (size_t chunk : range.present)
      if (std::exchange(range.chunks[chunk], State::Absent) == State::Dirty &&
          !transfer(range, chunk, Direction::ToDevice))
        return false;
    range.present.clear();
  }
  return true;
}
