// One thread goes through the program's loops ahead of all others, and starts
// their bulk loads. It fills the slots of a ring in turn. Each slot has an
// mbarrier on which the others wait until it is full, and one on which the
// producer waits until they have all released it.

#ifndef HEDDLE_LIB_TILE_PRODUCER_H
#define HEDDLE_LIB_TILE_PRODUCER_H

#include "Tile/Shared.h"

namespace heddle {

class ThreadBuilder;

class Producer {
public:
  explicit Producer(ThreadBuilder &threads) : threads(threads) {}

  /// Builds the whole block's code, with `consume` for all but the producers.
  void build(llvm::function_ref<void()> consume);
  /// These come before and after each statement of the consumers.
  void await(mlir::Operation *statement);
  void release(mlir::Operation *statement);
  /// Each ring's position is kept as a tile of one register. These are those
  /// that `op` moves.
  llvm::SmallVector<const Tile *> findCarried(mlir::Operation *op) const;

private:
  struct Ring {
    int64_t slots, slotBytes;
    int64_t begin = 0, firstBarrier = 0;
    /// It goes round twice, which gives the parity of the phase.
    Tile position = {};
  };
  /// Loads that stand together, and so share a slot.
  struct Batch {
    llvm::SmallVector<const TileOp *> loads;
    /// The last statement that needs them.
    mlir::Operation *last = nullptr;
    Ring *ring = nullptr;
    /// Of each load, its place in the slot and its tensor map.
    llvm::SmallVector<int64_t> offsets = {};
    Values maps = {};
  };
  struct Turn {
    Index slot;
    mlir::Value parity, next;
  };

  void findBatches();
  void addRing(Batch &batch);
  Turn read(const Ring &ring, mlir::Value position);
  void wait(Index barrier, mlir::Value parity);
  void load(const Batch &batch, const mlir::IRMapping &values,
            mlir::Value &position);
  Values produce(mlir::Block &block, mlir::IRMapping values, Values positions);

  ThreadBuilder &threads;
  std::deque<Ring> rings;
  llvm::SmallVector<Batch, 0> batches;
  mlir::Value barriers;
};

} // namespace heddle

#endif // HEDDLE_LIB_TILE_PRODUCER_H
