// The shared memory of one tile program, and the barriers that order its
// threads.

#ifndef HEDDLE_TILE_SHARED_H
#define HEDDLE_TILE_SHARED_H

#include "Tile/Program.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include <map>

namespace heddle {

/// Some registers of a thread: number `r` has the element `registers(r) ^
/// base`, but for the thread's own part.
struct Fragment {
  BitMap registers;
  Values values;
  uint32_t base = 0;

  mlir::Value &operator[](uint32_t element) {
    return values[registers.invert(element ^ base).value()];
  }
};

/// The part of a buffer, or of shared memory if that is null, that an op
/// touches.
struct Footprint {
  mlir::Value buffer;
  int64_t begin = 0, end = 0;
  bool writes = false;

  bool operator==(const Footprint &other) const {
    return std::tie(buffer, begin, end, writes) ==
           std::tie(other.buffer, other.begin, other.end, other.writes);
  }
};

/// A tile in shared memory.
struct SharedTile {
  mlir::Value view;
  /// From an element to its place in one copy.
  BitMap offsets;
  int64_t begin = 0, end = 0;
  /// Where the current copy starts, as an `i32`; null if there is only one.
  mlir::Value start = {};
  /// Whether elements are rounded to tf32 as they are stored.
  bool rounds = false;

  Footprint getFootprint(bool writes) const {
    return {nullptr, begin, end, writes};
  }
};

class SharedMemory {
public:
  /// The builder is at the start of the code of `thread`, an `i32`.
  SharedMemory(KernelBuilder &builder, mlir::memref::AllocOp arena,
               mlir::Value thread)
      : builder(builder), arena(arena), thread(thread),
        prologue(thread.getDefiningOp()) {}

  /// Bytes that are free until they are released.
  SharedTile allocate(mlir::MemRefType type, int64_t bytes,
                      mlir::ValueRange sizes = {}, int64_t alignment = 1);
  SharedTile allocate(const Panels &panels, mlir::Type element,
                      int64_t copies = 1);
  /// The bytes from `begin` on, as a `type`.
  mlir::Value getView(mlir::MemRefType type, Index begin,
                      mlir::ValueRange sizes = {});
  /// A tile with `dim` fastest if that is given, and otherwise as suits
  /// `layouts`. The flag of each says whether `ldmatrix` may read it.
  SharedTile allocate(const Shape &shape, mlir::Type element,
                      std::optional<unsigned> dim,
                      llvm::ArrayRef<std::pair<Layout, bool>> layouts,
                      int64_t copies = 1);
  void release(const SharedTile &tile) { taken.erase(tile.begin); }
  int64_t getPeak() const { return peak; }

  /// The image of `who`, a thread's number with any bits added above it.
  mlir::Value apply(const BitMap &map, mlir::Value who);
  /// Where the element `threads(who) ^ element` lies.
  Index locate(const SharedTile &tile, const BitMap &threads, mlir::Value who,
               uint32_t element);
  Fragment load(const SharedTile &tile, const Layout &layout, mlir::Value who,
                uint32_t base = 0, bool mayUseMatrices = false);
  void store(const SharedTile &tile, const BitMap &threads, mlir::Value who,
             Fragment fragment);
  /// Whether no lower thread has the same part of `layout`; null if none can.
  mlir::Value isOwner(const Layout &layout);
  mlir::Value getWord(int64_t number);

private:
  KernelBuilder &builder;
  mlir::memref::AllocOp arena;
  mlir::Value thread;
  /// The last op that follows from the thread's number alone.
  mlir::Operation *prologue;
  std::map<llvm::SmallVector<uint32_t, 8>, mlir::Value> images;
  /// From the start of each run of bytes in use to its end.
  std::map<int64_t, int64_t> taken;
  int64_t peak = 0;
};

/// Puts a barrier between any two ops whose footprints conflict.
class Fences {
public:
  /// What has happened since the last barrier on some path to here.
  struct State {
    llvm::SmallVector<Footprint> pending;
    /// For each loop whose start is among that, what it first touches.
    llvm::SmallVector<llvm::SmallVector<Footprint> *> heads;
  };

  Fences(KernelBuilder &builder, const TileProgram &program)
      : builder(builder), program(program) {}
  /// Comes before an op.
  void prepare(llvm::ArrayRef<Footprint> footprints);
  /// The same, for an op that is known to need no barrier.
  void record(llvm::ArrayRef<Footprint> footprints);
  void buildBarrier();
  /// Runs `body`, which builds a region that may be skipped, or run again.
  void inRegion(bool repeats, llvm::function_ref<void()> body);

private:
  KernelBuilder &builder;
  const TileProgram &program;
  State state;
};

/// The bits of the tf32 that is nearest to `value`. The instructions would only
/// cut off the last ones.
mlir::Value roundToTf32(KernelBuilder &builder, mlir::Value value);

/// Whether the two may touch the same bytes, and one of them writes.
bool conflict(llvm::ArrayRef<Footprint> first,
              llvm::ArrayRef<Footprint> second);

} // namespace heddle

#endif // HEDDLE_TILE_SHARED_H
