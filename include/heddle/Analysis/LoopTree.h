#ifndef HEDDLE_ANALYSIS_LOOPTREE_H
#define HEDDLE_ANALYSIS_LOOPTREE_H

#include "mlir/Dialect/SCF/IR/SCF.h"

#include <memory>
#include <optional>
#include <vector>

namespace heddle {

/// The kinds of worker, coarsest first; `Global` spans the others.
enum class Level : uint8_t { Block, Warpgroup, Warp, Thread, Lane, Global };

llvm::StringRef getLevelName(Level level);

/// What the `mapping` of one `scf.forall` says.
struct LoopMapping {
  Level level = Level::Block;
  bool linear = false;
  /// For each induction variable, its axis or its place in the linear id.
  llvm::SmallVector<int64_t, 3> places;
  std::optional<uint64_t> mask;

  /// Whether the iterations are numbered in one sequence, not axis by axis.
  bool isFlat() const { return linear || mask; }
};

/// A mapped loop, with the mapped loops in it.
struct MappedLoop {
  mutable mlir::scf::ForallOp op;
  LoopMapping mapping;
  /// Each dimension's trip count, or `ShapedType::kDynamic`.
  llvm::SmallVector<int64_t, 3> trips;
  /// An upper bound on each trip count, or `ShapedType::kDynamic`.
  llvm::SmallVector<int64_t, 3> maxTrips;
  const MappedLoop *parent = nullptr;
  llvm::SmallVector<const MappedLoop *> children;

  /// The loop's dimensions, the one with the lowest place first.
  llvm::SmallVector<unsigned, 3> getFastestFirst() const;
};

/// The product of `counts` at `dims`: dynamic if a factor is, or if it
/// overflows, but 0 if a factor is 0.
int64_t multiplyCounts(llvm::ArrayRef<int64_t> counts,
                       llvm::ArrayRef<unsigned> dims);

/// Whether `op` is an `scf.forall` with a mapping.
bool isMappedLoop(mlir::Operation *op);

/// Whether `op` is a mapped loop or holds one.
bool holdsMappedLoop(mlir::Operation *op);

/// Reads the mapping of `loop`, or reports at the loop what is wrong with it.
mlir::FailureOr<LoopMapping> readMapping(mlir::scf::ForallOp loop);

/// Which levels a mapping step takes.
enum class Levels : uint8_t { Blocks, Threads, All };

/// The mapped loops of one kernel.
class LoopTree {
public:
  /// Collects the loops of the given levels in `ops`, and reports those whose
  /// mapping or nesting has no meaning.
  static mlir::FailureOr<LoopTree> build(llvm::ArrayRef<mlir::Operation *> ops,
                                         Levels levels);

  llvm::ArrayRef<const MappedLoop *> getRoots() const { return roots; }

  /// All loops, each before those in it.
  auto getLoops() const { return llvm::make_pointee_range(loops); }

  const MappedLoop *lookup(mlir::Operation *op) const {
    return byOp.lookup(op);
  }

  /// Whether loops of finer levels are left for a later step.
  bool leavesLoops() const { return leftLoops; }

private:
  mlir::LogicalResult add(mlir::Operation *op, MappedLoop *parent,
                          Levels levels);

  std::vector<std::unique_ptr<MappedLoop>> loops;
  llvm::SmallVector<const MappedLoop *> roots;
  llvm::DenseMap<mlir::Operation *, const MappedLoop *> byOp;
  bool leftLoops = false;
};

} // namespace heddle

#endif // HEDDLE_ANALYSIS_LOOPTREE_H
