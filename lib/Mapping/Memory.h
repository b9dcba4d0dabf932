#ifndef HEDDLE_LIB_MAPPING_MEMORY_H
#define HEDDLE_LIB_MAPPING_MEMORY_H

#include "Ids.h"

namespace heddle {

/// Builds the storage that a plan calls for.
class Memory {
public:
  /// `launch` is null for other kinds of kernel.
  Memory(mlir::RewriterBase &rewriter, const KernelPlan &plan,
         mlir::gpu::LaunchOp launch, mlir::Block &entry, Ids &ids,
         const KernelHooks &hooks);

  /// The group's slot for broadcasting `value`, at the insertion point.
  mlir::Value getSlot(mlir::Value value);

  /// Replaces every planned buffer and erases its deallocations.
  void replaceBuffers();

private:
  mlir::Value makeWorkgroup(mlir::MemRefType type);
  mlir::Value makePrivate(mlir::MemRefType type, const Storage &storage);
  mlir::Value align(mlir::Value buffer, int64_t alignment);
  void makeArena(int64_t alignment);
  mlir::Value view(mlir::Location loc, mlir::Value bytes,
                   mlir::AffineExpr offset, mlir::MemRefType type,
                   mlir::ValueRange sizes);
  mlir::Value build(const Storage &storage, mlir::ValueRange sizes);
  void replace(const Storage &storage);

  mlir::RewriterBase &rewriter;
  const KernelPlan &plan;
  mlir::gpu::LaunchOp launch;
  mlir::Block &entry;
  Ids &ids;
  const KernelHooks &hooks;
  mlir::Value arena;
  int64_t arenaStart = 0;
  llvm::DenseMap<mlir::Value, const Storage *> slots;
  llvm::DenseMap<const Storage *, mlir::Value> attributions;
};

} // namespace heddle

#endif // HEDDLE_LIB_MAPPING_MEMORY_H
