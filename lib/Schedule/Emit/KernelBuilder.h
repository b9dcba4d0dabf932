#ifndef HEDDLE_LIB_SCHEDULE_EMIT_KERNELBUILDER_H
#define HEDDLE_LIB_SCHEDULE_EMIT_KERNELBUILDER_H

#include "Partition/Fusion.h"
#include "heddle/Analysis/LoopTree.h"
#include "heddle/Target/Target.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

namespace heddle {

class KernelBuilder;

/// A constant or a value of type `index`. Its operators build ops, and fold.
/// Division and comparison are unsigned.
struct Index {
  Index(int64_t constant = 0) : constant(constant) {}
  Index(KernelBuilder &builder, mlir::OpFoldResult result);

  bool isStatic() const { return !value; }
  bool is(int64_t number) const { return isStatic() && constant == number; }
  bool isMultipleOf(int64_t factor) const {
    return factor == 1 || (isStatic() && constant % factor == 0);
  }
  bool isAtMost(int64_t limit) const { return isStatic() && constant <= limit; }

  int64_t constant = 0;
  mlir::Value value;
  KernelBuilder *builder = nullptr;
};

Index operator+(Index a, Index b);
Index operator-(Index a, Index b);
Index operator*(Index a, Index b);
Index operator/(Index a, Index b);
Index operator%(Index a, Index b);
/// These two are signed.
Index minimum(Index a, Index b);
Index maximum(Index a, Index b);
Index divideUp(Index a, Index b);
Index multiply(llvm::ArrayRef<Index> factors);
/// The digits of `number` in the basis `sizes`, slowest first.
llvm::SmallVector<Index> delinearize(Index number, llvm::ArrayRef<Index> sizes);

/// Some points as items of work: first the runs of `lanes` points, and then
/// each point of the tail by itself.
struct Runs {
  Runs(Index points, int64_t lanes, bool hasTail);
  /// Calls `body` with the first point of `item`, and its number of points.
  void build(KernelBuilder &builder, Index item,
             llvm::function_ref<void(Index, int64_t)> body) const;

  int64_t lanes;
  bool hasTail;
  Index whole, items;
};

/// Builds loops, guards and buffers. Each op is in place before its body is
/// built, so that code can be hoisted out of it meanwhile.
class KernelBuilder : public mlir::ImplicitLocOpBuilder {
public:
  KernelBuilder(mlir::Operation *before, const Target &target)
      : ImplicitLocOpBuilder(before->getLoc(), before), target(target) {}

  Index wrap(mlir::OpFoldResult result) { return {*this, result}; }
  mlir::Value toValue(Index index);
  Values toValues(llvm::ArrayRef<Index> indices);
  /// `a < b`, or null if that is known to hold.
  mlir::Value isBelow(Index a, Index b);

  void forall(Level level, Index trips, llvm::function_ref<void(Index)> body);
  /// A kernel with a thread for each of `items`, in blocks of `threads`.
  void forEachItem(Index items, int64_t threads,
                   llvm::function_ref<void(Index)> body);
  void loop(Index first, Index end, Index step,
            llvm::function_ref<void(Index)> body);
  using Update = llvm::function_ref<Values(Index, mlir::ValueRange)>;
  Values loop(Index first, Index end, Index step, mlir::ValueRange carried,
              Update body);
  /// Cuts `count` items into `slices` runs, and gives `worker` every so many of
  /// run `slice`. Runs keep the offsets between a thread's items constant.
  Values share(Index count, Index slice, Index slices, Index worker,
               int64_t workers, mlir::ValueRange carried, Update body);
  /// A null condition holds.
  void when(mlir::Value condition, llvm::function_ref<void()> body,
            llvm::function_ref<void()> otherwise = {});
  /// Gives `kept` if the condition fails.
  Values when(mlir::Value condition, mlir::ValueRange kept,
              llvm::function_ref<Values()> body);

  /// A buffer that is aligned for vectors.
  mlir::Value allocate(llvm::ArrayRef<Index> shape, mlir::Type element);
  mlir::Value load(mlir::Value buffer, llvm::ArrayRef<Index> indices);
  void store(mlir::Value value, mlir::Value buffer,
             llvm::ArrayRef<Index> indices);

  const Target &target;
};

/// Has each of `threads` threads compute one partial result for each combiner,
/// and returns the totals.
Values reduceAcrossThreads(KernelBuilder &builder, int64_t threads,
                           llvm::ArrayRef<Combiner> combiners,
                           llvm::function_ref<Values(Index)> body);

} // namespace heddle

#endif // HEDDLE_LIB_SCHEDULE_EMIT_KERNELBUILDER_H
