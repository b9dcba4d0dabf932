#include "Arguments.h"
#include "heddle/Runtime/Device.h"
#include <algorithm>

using namespace heddle::runtime;

static bool refuse(int64_t index, const std::string &reason) {
  return fail("argument " + std::to_string(index) + " " + reason);
}

std::vector<Arguments::Pair>
Arguments::findOverlaps(const std::vector<Argument> &all) {
  // Each with the farthest end so far, which tells a search where to stop.
  std::vector<std::pair<const Argument *, char *>> written;
  for (const Argument &one : all)
    if (one.flags & Written && one.begin != one.end)
      written.emplace_back(&one, one.end);
  std::sort(written.begin(), written.end(), [](const auto &a, const auto &b) {
    return a.first->begin < b.first->begin;
  });
  for (size_t next = 1; next < written.size(); ++next)
    written[next].second =
        std::max(written[next].second, written[next - 1].second);

  std::vector<Pair> pairs;
  for (const Argument &one : all) {
    auto next = std::partition_point(
        written.begin(), written.end(),
        [&](const auto &entry) { return entry.first->begin < one.end; });
    while (one.begin != one.end && next != written.begin() &&
           (--next)->second > one.begin) {
      const Argument &other = *next->first;
      if (other.end <= one.begin)
        continue;
      if (other.index < one.index)
        pairs.emplace_back(other, one);
      else if (!(one.flags & Written))
        pairs.emplace_back(one, other);
    }
  }
  std::sort(pairs.begin(), pairs.end(), [](const Pair &a, const Pair &b) {
    return std::pair(a.first.index, a.second.index) <
           std::pair(b.first.index, b.second.index);
  });
  return pairs;
}

bool Arguments::add(const Argument &argument, int64_t alignment) {
  if (argument.end < argument.begin)
    return refuse(argument.index, "has a negative size or stride");
  if (!argument.begin)
    return refuse(argument.index, "is a null pointer");
  if (reinterpret_cast<uintptr_t>(argument.begin) % alignment != 0)
    return refuse(argument.index, "is not aligned to " +
                                      std::to_string(alignment) +
                                      " bytes, as the compiled code assumes");
  unchecked.push_back(argument);
  return true;
}

bool Arguments::areDistinct() {
  if (unchecked.empty())
    return true;
  for (const auto &[first, second] : findOverlaps(std::exchange(unchecked, {})))
    if ((first.flags | second.flags) & NoAlias)
      return refuse(second.index,
                    "overlaps argument " + std::to_string(first.index) +
                        ", and the compiled code assumes that it does not");
  return true;
}
