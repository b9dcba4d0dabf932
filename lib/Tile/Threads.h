// Builds the code that each thread of a tile program runs.

#ifndef HEDDLE_TILE_THREADS_H
#define HEDDLE_TILE_THREADS_H

#include "Tile/Producer.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

namespace heddle {

/// A store to shared memory whose values have been loaded.
struct PendingStore {
  BitMap threads;
  Fragment fragment;
};

class ThreadBuilder {
public:
  ThreadBuilder(const TileProgram &program, int64_t stages,
                KernelBuilder &builder, mlir::memref::AllocOp arena,
                mlir::Value thread)
      : program(program), stages(stages), builder(builder), thread(thread),
        shared(builder, arena, thread), fences(builder, program) {}

  /// Builds the whole program.
  void build();
  /// Builds all of `block` but `skipped`, and returns what it yields.
  Values buildBlock(mlir::Block &block,
                    llvm::ArrayRef<const TileOp *> skipped = {});
  /// For `heddle explain`.
  mlir::ArrayAttr describeTiles() const;

  const TileProgram &program;
  int64_t stages;
  KernelBuilder &builder;
  /// The second is the same in a warp, in a way that `ptxas` can see.
  mlir::Value thread, warpgroup;
  SharedMemory shared;
  Fences fences;
  /// From the values of the block to those of the thread.
  mlir::IRMapping values;
  llvm::DenseMap<const Tile *, Fragment> registers;
  /// The tiles that live in shared memory, and those that pass through it for
  /// the current op.
  llvm::DenseMap<const Tile *, SharedTile> places;
  /// The buffers of the block that are no tiles.
  llvm::DenseMap<mlir::Value, SharedTile> scratch;
  /// Where a loop leaves what a bulk store then takes.
  llvm::DenseMap<const TileOp *, SharedTile> outboxes;
  llvm::DenseMap<const Tile *, int64_t> copyCounts;

  /// What `op` touches outside tiles.
  llvm::SmallVector<Footprint> getFootprints(mlir::Operation *op) const;
  void allocateHome(Tile &tile, int64_t copies);

  /// The elements of `use` from `base` on, in the layout of `op`.
  Fragment read(const TileOp &op, const TileUse &use, uint32_t base = 0);
  void write(const TileOp &op, const TileUse &use, Fragment fragment);

private:
  void buildOp(const TileOp &op);
  void buildBulkStore(const TileOp &op);
  void awaitBulkStores();
  mlir::Value isFirstThread();
  void buildFor(mlir::scf::ForOp loop);
  void buildIf(mlir::scf::IfOp branch);
  void buildAllocation(mlir::Operation *op);
  /// The tiles in registers that `op` changes, and their values in a row.
  llvm::SmallVector<const Tile *> findCarried(mlir::Operation *op) const;
  Values collect(mlir::ValueRange scalars, llvm::ArrayRef<const Tile *> tiles);
  void restore(mlir::ValueRange all, mlir::ValueRange scalars,
               llvm::ArrayRef<const Tile *> tiles);

  Producer producer{*this};
};

/// Builds a parallel loop, whose values from outside are in `inputs`.
void buildLoop(ThreadBuilder &threads, const TileOp &op,
               const mlir::IRMapping &inputs);
/// Starts the asynchronous copies of a loop that only fills a tile, or else
/// loads what it is to store.
llvm::SmallVector<PendingStore> startFetch(ThreadBuilder &threads,
                                           const TileOp &op,
                                           const mlir::IRMapping &inputs);
void buildProduct(ThreadBuilder &threads, const TileOp &op);
void multiplyByWarpgroups(ThreadBuilder &threads, const TileOp &op,
                          Fragment &sums);
/// The registers of one operand of a matrix instruction, from its elements in
/// order.
Values pack(KernelBuilder &builder, llvm::ArrayRef<mlir::Value> elements,
            int64_t bytes);
void buildReduction(ThreadBuilder &threads, const TileOp &op);

/// Fetches the tiles of later iterations of a loop while one is computed.
class Pipeline {
public:
  /// Builds what comes before `loop`.
  Pipeline(ThreadBuilder &threads, mlir::scf::ForOp loop);
  /// These come at the start and the end of an iteration. `carried` follows
  /// from `initial`.
  void beginIteration(mlir::Value iv, mlir::ValueRange carried);
  Values endIteration();
  void finish();

  llvm::SmallVector<const TileOp *> fetches;
  Values initial;

private:
  struct Fetched {
    mlir::Value slot;
    llvm::SmallVector<llvm::SmallVector<PendingStore>> stores;
  };

  Fetched start(mlir::Value iv, int64_t ahead, mlir::Value slot);
  void complete(const Fetched &fetched);
  void select(mlir::Value slot);

  ThreadBuilder &threads;
  KernelBuilder &builder;
  mlir::scf::ForOp loop;
  int64_t stages = 2;
  bool isAsync = false;
  llvm::SmallVector<Footprint> reads, writes;
  Fetched next;
  mlir::Value current;
};

} // namespace heddle

#endif // HEDDLE_TILE_THREADS_H
