#ifndef HEDDLE_RUNTIME_SRC_ARGUMENTS_H
#define HEDDLE_RUNTIME_SRC_ARGUMENTS_H

#include <cstdint>
#include <utility>
#include <vector>

namespace heddle::runtime {

/// The arrays that one call was given.
class Arguments {
public:
  struct Argument {
    int64_t index;
    char *begin, *end;
    /// See `ArgumentFlag`.
    int64_t flags;
  };
  using Pair = std::pair<Argument, Argument>;

  /// The pairs of `all` that share bytes, and of which one is written, by their
  /// indices. Takes time in proportion to `all`, but for sorting the written.
  static std::vector<Pair> findOverlaps(const std::vector<Argument> &all);

  /// Fails unless the array is aligned as the compiled code assumes.
  bool add(const Argument &argument, int64_t alignment);
  /// Fails if those added since the last time overlap where they may not.
  bool areDistinct();

private:
  std::vector<Argument> unchecked;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_SRC_ARGUMENTS_H
