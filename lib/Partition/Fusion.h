#ifndef HEDDLE_LIB_PARTITION_FUSION_H
#define HEDDLE_LIB_PARTITION_FUSION_H

#include "Combiner.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

namespace heddle {

/// A set of dimensions, as bits.
using DimSet = uint64_t;
using Values = llvm::SmallVector<mlir::Value>;
using Dims = llvm::SmallVector<unsigned>;

DimSet toSet(llvm::ArrayRef<unsigned> dims);
inline bool contains(DimSet set, unsigned dim) { return (set >> dim & 1) != 0; }

/// The element of a buffer that belongs to each point of a space.
struct Ref {
  mlir::Value buffer;
  mlir::AffineMap map;

  DimSet getDims() const;
  /// The dimension whose neighbouring points lie closest in memory, if any.
  std::optional<unsigned> getDensestDim() const;
  /// Whether each aligned run of `lanes` points along `dim` has adjacent
  /// elements, of which the first is at a multiple of `lanes` in its row.
  bool isDenseAlong(unsigned dim, int64_t lanes) const;
};

/// `start`, if that is not null, combined with `term` at every point of a row.
struct Reduction {
  Combiner combiner;
  mlir::Value start, term;
};

/// The work of some linalg ops, as scalar code for one point of their common
/// space. A row is all points that agree in the parallel dimensions.
struct Fusion {
  /// Where a dimension's size can be read.
  struct Extent {
    mlir::Value buffer;
    unsigned dim;
    int64_t getStatic() const {
      return mlir::cast<mlir::MemRefType>(buffer.getType()).getDimSize(dim);
    }
  };
  struct Traits {
    /// The dimensions along which a value changes.
    DimSet dims = 0;
    /// The sweeps over the row that must end before it is known.
    unsigned sweeps = 0;
    /// Whether it may be computed where nothing uses it.
    bool isHarmless = true;
  };

  llvm::SmallVector<Extent> extents;
  /// Slowest first.
  Dims parallelDims, reductionDims;
  /// Has no terminator. Its arguments are the keys of the four maps.
  mutable mlir::Block body;
  llvm::MapVector<mlir::Value, unsigned> indices;
  /// What buffers hold before any store.
  llvm::MapVector<mlir::Value, Ref> loads;
  llvm::MapVector<mlir::Value, Reduction> reductions;
  /// The reduction whose running total each other leaf is.
  llvm::MapVector<mlir::Value, mlir::Value> running;
  llvm::SmallVector<std::pair<mlir::Value, Ref>> stores;

  Traits getTraits(mlir::Value value) const;
  /// The loads, reductions and indices that `values` are computed from.
  llvm::SetVector<mlir::Value> findLeaves(mlir::ValueRange values) const;
  /// Drops the leaves that no store needs.
  void prune();

  bool isWithinRow(const Ref &ref) const {
    return (ref.getDims() & toSet(reductionDims)) != 0;
  }
  /// The sweeps over a row that it takes; the last makes the stores within it.
  unsigned countSweeps() const;
  /// All refs, the stores first.
  llvm::SmallVector<Ref> getRefs() const;
  /// The refs that `value` is loaded from.
  llvm::SmallVector<Ref> getRefs(mlir::Value value) const;
  /// The one of `dims` that is densest in the largest ref that has one.
  std::optional<unsigned> findDensest(llvm::ArrayRef<unsigned> dims) const;
  /// The number of points in `dims`, or `ShapedType::kDynamic`.
  int64_t countPoints(llvm::ArrayRef<unsigned> dims) const;

  mutable llvm::DenseMap<mlir::Value, Traits> traits;
};

/// The operands of `op`, and the values that its regions take from outside.
Values getInputs(mlir::Operation *op);

/// Moves `dim`, if `dims` has it, to their end.
void makeFastest(Dims &dims, std::optional<unsigned> dim);

} // namespace heddle

#endif // HEDDLE_LIB_PARTITION_FUSION_H
