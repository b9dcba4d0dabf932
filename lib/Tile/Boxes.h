// The loads and stores of a parallel loop that one bulk copy can do: those that
// cover a box of a buffer, but for the part outside some bounds.

#ifndef HEDDLE_LIB_TILE_BOXES_H
#define HEDDLE_LIB_TILE_BOXES_H

#include "Schedule/Emit/KernelBuilder.h"
#include "Tile/Layout.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/MapVector.h"

namespace heddle {

struct TileOp;
struct TileProgram;

/// A constant plus multiples of some indices.
struct LinearSum {
  void add(const LinearSum &other, int64_t factor);
  void replace(const mlir::IRMapping &values);

  int64_t constant = 0;
  /// None has a factor of 0.
  llvm::MapVector<mlir::Value, int64_t> terms = {};
};

struct Box {
  /// The largest size that a tensor map is given, which leaves its coordinates
  /// room in 32 bits; and the largest stride.
  static constexpr int64_t kMaxSize = 1 << 30, kMaxStride = int64_t{1} << 36;

  struct Axis {
    LinearSum first;
    /// Past it a load gives zeros, and a store does nothing.
    std::optional<LinearSum> end = {};
    /// The dimension of the loop that moves along it.
    std::optional<unsigned> dim = {};
  };

  /// `conditions` are all that guard `access`, a load or a store in `op`.
  static std::optional<Box> match(const TileProgram &program, const TileOp &op,
                                  mlir::Operation *access,
                                  mlir::ValueRange conditions);
  /// The dimension of the loop along which the buffer is dense.
  unsigned getDense() const { return axes.back().dim.value(); }

  /// Builds the tensor map here, and all that it takes before the kernel.
  mlir::Value buildMap(KernelBuilder &builder,
                       const TileProgram &program) const;
  /// Calls `copy` with the coordinates of each panel, and its place in bytes.
  void
  forEachPanel(KernelBuilder &builder, const TileProgram &program,
               mlir::IRMapping values,
               llvm::function_ref<void(mlir::ValueRange, int64_t)> copy) const;
  Panels getPanels() const;

  mlir::Operation *access;
  /// From outside the kernel.
  mlir::Value buffer;
  Shape shape;
  llvm::SmallVector<Axis> axes = {};
};

/// Whether any thread can work out `value`, at any time, from the indices of
/// the block and of the `scf.for` around it.
bool isForeseeable(mlir::Value value, const TileProgram &program);
/// Builds such a value, unless `values` has it.
mlir::Value foresee(KernelBuilder &builder, mlir::Value value,
                    const TileProgram &program, mlir::IRMapping &values);

} // namespace heddle

#endif // HEDDLE_LIB_TILE_BOXES_H
