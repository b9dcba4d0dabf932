#ifndef HEDDLE_RUNTIME_SRC_CPUWARPGROUP_H
#define HEDDLE_RUNTIME_SRC_CPUWARPGROUP_H

#include "heddle/Runtime/Abi.h"
#include <array>
#include <bitset>

namespace heddle::runtime {

/// What the threads of one warpgroup offer to a `wgmma`. Each loads some lines
/// of 16 bytes. A thread may offer again while others still read, so there are
/// two tables in turn.
class CpuWarpgroup {
public:
  static constexpr int32_t kThreads = 128;

  void reset() { turns.reset(); }
  void begin(int32_t thread) { turns.flip(thread); }
  /// The address, as far as a descriptor holds it.
  static uint32_t findLine(uint64_t descriptor, bool isTransposed,
                           int32_t line);
  void offerLine(int32_t thread, bool isRight, MatrixElement element,
                 bool isTransposed, int32_t line,
                 const std::array<int64_t, 2> &words);
  void offerWord(int32_t thread, MatrixElement element, int32_t number,
                 uint32_t word);
  double multiply(int32_t thread, int32_t number) const;

private:
  struct Table {
    /// The 64 rows of the left operand, and the columns of the right. A float
    /// holds any of their elements.
    std::array<std::array<float, 32>, 64 + 256> operands;
    int32_t depth;
  };

  std::array<Table, 2> tables;
  std::bitset<kThreads> turns;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_SRC_CPUWARPGROUP_H
