// A tile program, and what is decided about it before any thread's code is
// built.

#ifndef HEDDLE_TILE_PROGRAM_H
#define HEDDLE_TILE_PROGRAM_H

#include "Schedule/Emit/Tiles.h"
#include "Tile/Boxes.h"
#include "Tile/Layout.h"
#include "Tile/Runs.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include <deque>

namespace heddle {

/// A buffer of the block that is only ever accessed at the points of an op.
struct Tile {
  mlir::Value buffer;
  /// Rounded up to powers of two.
  Shape shape;
  /// Set unless the tile lives in shared memory.
  std::optional<Layout> layout = {};
  /// Why it is in shared memory, or passes through it.
  std::string reason = {};
  /// Set if `wgmma` reads it, so that it lies in `Panels`.
  std::optional<unsigned> denseDim = {};

  mlir::Type getElementType() const {
    return mlir::getElementTypeOrSelf(buffer);
  }
};

struct TileUse {
  Tile *tile;
  /// From a point of the op to an element.
  BitMap access;
  bool writes;
  /// The load or store, in a loop.
  mlir::Operation *op = nullptr;
};

struct TileOp {
  enum class Kind : uint8_t {
    /// An `scf.parallel`.
    Loop,
    /// A `linalg.generic` that reduces one tile into another.
    Reduction,
    /// A `linalg.generic` over rows, columns and depth.
    Product
  };

  Kind kind;
  mlir::Operation *op;
  Shape shape;
  /// Of a generic op, its operands in order.
  llvm::SmallVector<TileUse> uses = {};
  /// Who takes each point. That of a product has no depth.
  std::optional<Layout> layout = {};
  /// How a loop's first registers lie.
  Run run = {};
  /// The bytes of each operand of a product that uses matrix instructions.
  int64_t matrixBytes = 0;
  bool isForWarpgroups = false;
  /// The load or the store of a loop that a bulk copy does.
  std::optional<Box> box = {};

  bool isBulkLoad() const {
    return box && llvm::isa<mlir::memref::LoadOp>(box->access);
  }
  /// The operand of a product that has the columns, or else the rows.
  const TileUse &getFactor(bool isRight) const {
    return uses[isRight ==
                (uses.front().access(shape.embed(0).getSupport()) != 0)];
  }
  /// The dimension of a tile along which the op takes its runs or its sum, or
  /// else the last.
  unsigned findFastest(const TileUse &use) const;
  Layout getLayout(const TileUse &use) const;
  /// Whether `use` needs no shared memory.
  bool staysInRegisters(const TileUse &use) const;
  /// Whether it is a loop that has all the points of its shape.
  bool isExact() const;
  /// Whether a loop writes to anything but tiles.
  bool writesMemory() const;
  /// Of a generic op.
  Combiner getCombiner() const;
  mlir::Value getTerm() const;
};

struct TileProgram {
  /// Reads a block loop that `stageTileOps` has rewritten. `threads` and
  /// `vector`
  /// may be 0, which leaves the choice open.
  TileProgram(mlir::scf::ForallOp loop, const Target &target, int64_t threads,
              int64_t vector);
  RunAnalysis analyze(const TileOp &op, Run run) const;
  /// Whether `op` does nothing but fill a tile in shared memory, which is new
  /// and which nothing else writes.
  bool onlyFills(const TileOp &op) const;
  bool hasWarpgroups() const;
  /// The threads beyond `threads`, of which the first starts all bulk loads.
  int64_t countProducers() const;

  mutable mlir::scf::ForallOp loop;
  const Target &target;
  int64_t threads, vector;
  std::deque<Tile> tiles;
  llvm::DenseMap<mlir::Value, Tile *> byBuffer;
  llvm::MapVector<mlir::Operation *, TileOp> ops;
  /// What the host has tested of sizes and alignment.
  Facts facts;
  /// The outermost op of the kernel.
  mlir::Operation *kernel;
  /// The loop in which a persistent block takes its iterations.
  mlir::scf::ForOp tasks = {};
};

/// A load that is stored to a tile as it is, or as zero if one of `branches` is
/// not taken.
struct Copy {
  /// `op` only fills a tile.
  static std::optional<Copy> match(const TileProgram &program,
                                   const TileOp &op);

  mlir::memref::LoadOp load;
  llvm::SmallVector<mlir::Operation *> branches;
};

/// Whether `op` is work that the threads of a block can share.
bool isTileOp(mlir::Operation *op);
/// The ops in the body of `loop` and in its `scf.for` and `scf.if`, in order.
llvm::SmallVector<mlir::Operation *> findStatements(mlir::scf::ForallOp loop);
/// The least power of two that `size` never exceeds, or 0 if there is none.
int64_t roundUp(mlir::OpFoldResult size);
/// The most bytes that `buffer`, which an op allocates, can take.
std::optional<int64_t> boundBytes(mlir::Value buffer);
/// The shape of `buffer`, if it is a tile of `loop`.
std::optional<Shape> findTileShape(mlir::Value buffer,
                                   mlir::scf::ForallOp loop);

/// Rewrites all work in `loop` into the three kinds of `TileOp`, each of a
/// bounded size.
void stageTileOps(mlir::scf::ForallOp loop, const Target &target);

/// Gives each op a layout, and each tile a home. Unless `isFrugal`, a tile
/// passes through shared memory if that makes for wider stores. Returns false
/// if a thread would get too much.
bool placeTiles(TileProgram &program, bool isFrugal, bool usesBulkCopies);
/// Parts of that, which give ops their boxes.
void findBulkStores(TileProgram &program);
void findBulkLoads(TileProgram &program);
/// Has each core keep one block, which takes many iterations, if that helps.
void persist(TileProgram &program);
/// What would let the loops of `program` take longer runs.
Facts findUsefulFacts(const TileProgram &program);

/// Builds the code of the threads of `program`, at the start of its body.
/// Nothing else there is needed afterwards. Returns the bytes of shared memory
/// it takes.
int64_t buildThreads(const TileProgram &program, int64_t stages);

/// The launch or the outermost mapped loop around `loop`, or else `loop`.
mlir::Operation *findKernel(mlir::scf::ForallOp loop);

} // namespace heddle

#endif // HEDDLE_TILE_PROGRAM_H
