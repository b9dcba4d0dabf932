// Spreads the work that stands directly in block loops over their threads.

#ifndef HEDDLE_TILE_DISTRIBUTE_H
#define HEDDLE_TILE_DISTRIBUTE_H

#include "heddle/Target/Target.h"
#include "mlir/IR/PatternMatch.h"

namespace heddle {

struct DistributeOptions {
  const Target *target = &getDefaultTarget();
  /// The threads of a block, or 0 for Heddle to choose.
  int64_t threads = 0;
  /// Leaves alone the tile programs that no automatic schedule built.
  bool onlyAutomatic = false;
  /// Builds only loops that suit any block, at a cost in speed.
  bool forAnyBlock = false;
};

/// Takes the bufferized block loops in `root`, or `root` itself. Each stays the
/// same op. Returns the copies of them that take unaligned operands. Fails if a
/// `#heddle.config` cannot be obeyed.
mlir::FailureOr<llvm::SmallVector<mlir::Operation *>>
distributeTiles(mlir::RewriterBase &rewriter, mlir::Operation *root,
                const DistributeOptions &options);

/// Has each tile that a loop carries as a tensor stay in one buffer.
void pinCarriedTiles(mlir::Operation *root);

void getTileDialects(mlir::DialectRegistry &registry);

} // namespace heddle

#endif // HEDDLE_TILE_DISTRIBUTE_H
