#ifndef HEDDLE_RUNTIME_SRC_ESCAPE_H
#define HEDDLE_RUNTIME_SRC_ESCAPE_H

#include <functional>

namespace heddle::runtime {

/// Runs `body`, and returns false if it escapes. Generated code has no error
/// paths, so a failure jumps over it; no frame between here and `escape` may
/// own anything.
bool runEscapable(const std::function<void()> &body);

/// Leaves the innermost `runEscapable`; the last error is already set.
[[noreturn]] void escape();

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_SRC_ESCAPE_H
