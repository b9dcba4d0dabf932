#ifndef HEDDLE_RUNTIME_SRC_MIRRORS_H
#define HEDDLE_RUNTIME_SRC_MIRRORS_H

#include "heddle/Runtime/Device.h"

#include <cstdlib>
#include <map>
#include <set>
#include <vector>

namespace heddle::runtime {

/// Lets host code use buffers that live on the device. Each is copied to the
/// host in chunks as they are touched, and written back before the device runs.
class Mirrors {
public:
  Mirrors(Device &device, void *stream) : device(device), stream(stream) {}

  /// Declares a range of device memory; ranges that overlap become one.
  void add(char *begin, size_t bytes) { unsorted.emplace_back(begin, bytes); }
  /// Forgets the range that starts at `begin`, with anything unwritten.
  void remove(char *begin);

  /// The host's copy of `pointer`; itself if that is no device memory, and null
  /// on failure.
  char *access(char *pointer, size_t bytes, bool writes);

  /// Writes back all changes, and assumes that the device changes everything.
  bool release();

private:
  enum class State : uint8_t { Absent, Clean, Dirty };
  struct Range {
    char *begin = nullptr;
    size_t bytes = 0;
    std::unique_ptr<char, decltype(&std::free)> copy{nullptr, std::free};
    std::vector<State> chunks;
    std::vector<size_t> present;

    /// The copy is aligned as the original is, for the sake of vectors.
    char *getCopy() const {
      return copy.get() + reinterpret_cast<uintptr_t>(begin) % kAlignment;
    }
  };

  void sort();
  void insert(char *begin, size_t bytes);
  Range *find(char *pointer);
  bool transfer(Range &range, size_t chunk, Direction direction);

  Device &device;
  void *stream;
  /// Most calls never look at their ranges, and so need not sort them.
  std::vector<std::pair<char *, size_t>> unsorted;
  std::map<char *, Range> ranges;
  /// Where the ranges begin that have chunks on the host.
  std::set<char *> active;
  Range *recent = nullptr;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_SRC_MIRRORS_H
