#ifndef HEDDLE_RUNTIME_SRC_CPUMATRICES_H
#define HEDDLE_RUNTIME_SRC_CPUMATRICES_H

#include "heddle/Runtime/Abi.h"
#include <array>

namespace heddle::runtime {

/// The value of the element in the lowest of `bits`.
double decode(MatrixElement element, uint64_t bits);

/// What the lanes of the running warp offer to a matrix instruction. A lane may
/// offer again while others still read, so there are two tables in turn.
class CpuMatrices {
public:
  void reset() { turns = 0; }
  void offerLine(int32_t lane, int64_t low, int64_t high);
  int32_t receiveMatrix(int32_t lane, int32_t matrix, bool isTransposed) const;
  void offerOperand(int32_t lane, bool isRight, MatrixElement element,
                    int32_t halves, int32_t count,
                    const std::array<int64_t, 4> &words);
  double multiply(int32_t lane, int32_t number, double sum) const;

private:
  struct Table {
    std::array<std::array<uint16_t, 8>, 32> lines;
    /// The sixteen rows of the left operand, and the columns of the right.
    std::array<std::array<double, 64>, 24> operands;
    int32_t depth;
  };

  Table &advance(int32_t lane) {
    return tables[(turns ^= uint32_t{1} << lane) >> lane & 1];
  }
  const Table &get(int32_t lane) const { return tables[turns >> lane & 1]; }

  std::array<Table, 2> tables;
  uint32_t turns = 0;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_SRC_CPUMATRICES_H
