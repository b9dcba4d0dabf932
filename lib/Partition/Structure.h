// The kinds of work that a fusion can be, told by its structure alone.

#ifndef HEDDLE_LIB_PARTITION_STRUCTURE_H
#define HEDDLE_LIB_PARTITION_STRUCTURE_H

#include "Fusion.h"

namespace heddle {

enum class Structure : uint8_t {
  /// Has no reductions, or rows so short that one thread takes each.
  Pointwise,
  Rows,
  /// Has too few rows to fill a GPU, and so shares each among blocks.
  LongRows,
  /// Has rows that are strided in memory.
  Columns,
  Contraction,
  Scan
};

Structure classify(const Fusion &fusion);

/// Whether `fusion` has running totals, and no term depends on one.
bool isParallelScan(const Fusion &fusion);

/// Whether `fusion`, grown from one of the given structure, can be built so
/// too.
bool keepsStructure(Structure structure, const Fusion &fusion);

/// One reduction, whose term is made of two values that each have parallel
/// dimensions of their own.
struct Contraction {
  struct Operand {
    mlir::Value value;
    Dims dims = {};
  };
  /// The result is dense along the second's dimensions, if along either's.
  std::array<Operand, 2> operands;
  Dims batch = {};

  static std::optional<Contraction> match(const Fusion &fusion);
};

} // namespace heddle

#endif // HEDDLE_LIB_PARTITION_STRUCTURE_H
