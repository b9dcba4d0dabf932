// What each op of the GPU dialects needs of the threads that run it. Mapping,
// its verifier, the CPU device and the checker all read this one table.

#ifndef HEDDLE_LIB_IR_CONTRACT_H
#define HEDDLE_LIB_IR_CONTRACT_H

#include "mlir/IR/Operation.h"

namespace heddle {

/// Who must run an op together.
enum class Team : uint8_t {
  Any, ///< One thread may run it for its whole group.
  Own, ///< Each thread runs its own.
  Warp,
  Warpgroup,
  Block
};

struct Contract {
  enum Trait : uint16_t {
    /// Its results differ between threads, whatever its operands.
    Varies = 1,
    /// It tells threads apart other than by `gpu.thread_id`.
    ReadsLane = 2,
    /// It orders the accesses of its team.
    Orders = 4,
    /// It reads, or writes, any bytes of the buffers that it is given; through
    /// a pointer, any memory. With neither, it touches none.
    Reads = 8,
    Writes = 16,
    /// Its declared effects are right, and take the place of those two.
    Declared = 32,
    /// Its accesses may happen until its thread runs an op that `Completes`.
    Starts = 64,
    Completes = 128
  };

  Team team = Team::Any;
  uint16_t traits = Declared;
  /// What it needs of the base of a buffer that it touches.
  int64_t alignment = 1;

  bool has(Trait trait) const { return (traits & trait) != 0; }
  bool is(Team least) const { return team >= least; }
};

/// An op of any other dialect, or one that `isOpaque`, has the default.
Contract getContract(mlir::Operation *op);

/// Whether nothing is known of who must run `op`: it is inline assembly, or of
/// a GPU dialect and not in the table.
bool isOpaque(mlir::Operation *op);

/// The operand that names the lanes which run `op` together, or null.
mlir::Value getLaneMask(mlir::Operation *op);

} // namespace heddle

#endif // HEDDLE_LIB_IR_CONTRACT_H
