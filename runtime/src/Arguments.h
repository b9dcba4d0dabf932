#ifndef HEDDLE_RUNTIME_SRC_ARGUMENTS_H
#define HEDDLE_RUNTIME_SRC_ARGUMENTS_H

#include <cstdint>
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

  /// Fails unless the array is as the compiled code assumes.
  bool add(const Argument &argument, int64_t alignment);

private:
  std::vector<Argument> all, written;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_SRC_ARGUMENTS_H
