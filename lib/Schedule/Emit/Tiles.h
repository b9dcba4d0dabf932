// The ops that tile programs are written in.

#ifndef HEDDLE_SCHEDULE_EMIT_TILES_H
#define HEDDLE_SCHEDULE_EMIT_TILES_H

#include "Schedule/Emit/Lanes.h"

namespace heddle {

/// No tile has more elements, and no thread more registers for one op.
constexpr int64_t kMaxTilePoints = 1 << 15, kMaxPointsPerThread = 256;
constexpr int64_t kMaxStages = 8;

/// An `scf.parallel` from 0 to `sizes`, or to 1 if there are none.
void forEachPoint(KernelBuilder &builder, llvm::ArrayRef<Index> sizes,
                  llvm::function_ref<void(llvm::ArrayRef<Index>)> body);

/// A new tile, whose element at each point is `element`.
mlir::Value
buildTile(KernelBuilder &builder, llvm::ArrayRef<Index> sizes, mlir::Type type,
          llvm::function_ref<mlir::Value(llvm::ArrayRef<Index>)> element);
mlir::Value buildFilledTile(KernelBuilder &builder, llvm::ArrayRef<Index> sizes,
                            mlir::TypedAttr element);

/// `element` if all `conditions` that are not null hold, and else zero.
mlir::Value buildOrZero(KernelBuilder &builder,
                        llvm::ArrayRef<mlir::Value> conditions, mlir::Type type,
                        llvm::function_ref<mlir::Value()> element);
/// Null if all of `conditions` are.
mlir::Value buildAll(KernelBuilder &builder,
                     llvm::ArrayRef<mlir::Value> conditions);

/// A tile, and the loop that indexes each of its dimensions, or -1 for index 0.
struct TileOperand {
  mlir::Value tile;
  llvm::SmallVector<int64_t, 3> loops;
};

/// A `linalg.generic` of `loops` loops, which combines `term` of the elements
/// of `inputs` into `total`. The loops that do not index that are reductions.
void buildReduction(KernelBuilder &builder, unsigned loops,
                    llvm::ArrayRef<TileOperand> inputs,
                    const TileOperand &total, const Combiner &combiner,
                    llvm::function_ref<mlir::Value(mlir::ValueRange)> term);

/// Whether `term` is the product of the two `factors`, which it may widen.
bool isProductOf(mlir::Value term, mlir::ValueRange factors);

/// The bytes of each operand if the matrix instructions of `target` can add
/// `term` to a `sum`, and else 0.
int64_t findMatrixBytes(mlir::Value term, const Combiner &sum,
                        const Target &target);

} // namespace heddle

#endif // HEDDLE_SCHEDULE_EMIT_TILES_H
