#ifndef HEDDLE_LIB_SCHEDULE_EMIT_KERNEL_H
#define HEDDLE_LIB_SCHEDULE_EMIT_KERNEL_H

#include "KernelBuilder.h"
#include "Partition/Grouping.h"
#include "Partition/Structure.h"

namespace heddle {

/// A fusion that is about to be built, with its sizes at hand.
struct Kernel : Fusion {
  /// Builds the sizes, and merges dimensions that memory does not tell apart.
  Kernel(KernelBuilder &builder, const OpGroup &group);

  llvm::SmallVector<Index> getSizes(llvm::ArrayRef<unsigned> dims) const {
    return llvm::map_to_vector(dims, [&](unsigned dim) { return sizes[dim]; });
  }
  Index getVolume(llvm::ArrayRef<unsigned> dims) const {
    return multiply(getSizes(dims));
  }
  Index countRows() const { return getVolume(parallelDims); }
  Index getLength() const { return getVolume(reductionDims); }

  Structure structure = Structure::Pointwise;
  llvm::SmallVector<Index> sizes;
  /// A parallel dimension whose points share out each row among them.
  std::optional<unsigned> sliceDim;
};

} // namespace heddle

#endif // HEDDLE_LIB_SCHEDULE_EMIT_KERNEL_H
