#ifndef HEDDLE_LIB_MAPPING_TOUCHSET_H
#define HEDDLE_LIB_MAPPING_TOUCHSET_H

#include "heddle/Analysis/Conflicts.h"

#include <unordered_map>
#include <vector>

namespace heddle {

/// An access as seen from some point in a sequence of steps.
struct Touch {
  const Access *access = nullptr;
  /// Whether it happens inside a mapped loop, or in code written per thread.
  bool inLoop = false, perThread = false;
  /// Whether a warp sync lies between it and that point.
  bool synced = false;
  /// Whether it is from an earlier iteration of the loop around the sequence.
  bool carried = false;
};

/// Touches without repeats, indexed by what they may conflict with. Both keep
/// barrier placement linear in the size of a kernel.
class TouchSet {
public:
  /// Touches that differ only in variables deeper than `depth` are repeats.
  explicit TouchSet(int depth) : depth(depth) {}

  void insert(const Touch &touch);
  void insert(llvm::ArrayRef<Touch> others) {
    for (const Touch &touch : others)
      insert(touch);
  }

  /// Moves the point of view past a barrier.
  void pass(Reach barrier);

  llvm::ArrayRef<Touch> get() const { return touches; }

  /// Calls `visit`, until it returns false, on the touches that may overlap
  /// `access` where either of the two writes.
  void forEachRival(const Access &access,
                    llvm::function_ref<bool(const Touch &)> visit) const;

private:
  bool isRepeat(const Touch &a, const Touch &b) const;

  int depth;
  std::vector<Touch> touches;
  std::unordered_multimap<size_t, size_t> byHash;
  /// Keyed by a class of buffers that may overlap, and by whether they write.
  llvm::DenseMap<std::pair<const void *, unsigned>, llvm::SmallVector<size_t>>
      byBuffer;
};

} // namespace heddle

#endif // HEDDLE_LIB_MAPPING_TOUCHSET_H
