#ifndef HEDDLE_LIB_SCHEDULE_EMIT_KERNEL_H
#define HEDDLE_LIB_SCHEDULE_EMIT_KERNEL_H

#include "KernelBuilder.h"
#include "Partition/Attention.h"
#include "Partition/Grouping.h"
#include "Partition/Structure.h"

namespace heddle {

/// A fusion that is about to be built, with its sizes at hand.
struct Kernel : Fusion {
  /// Builds the sizes, and merges dimensions that memory does not tell apart.
  /// With `keepsForm`, it is just what the group's `fuse` gives.
  Kernel(KernelBuilder &builder, const OpGroup &group, bool keepsForm = false);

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

/// Three groups for which `isAttention` holds.
struct AttentionKernel {
  AttentionKernel(KernelBuilder &builder, llvm::ArrayRef<OpGroup> groups)
      : scores(builder, groups[0], /*keepsForm=*/true),
        softmax(builder, groups[1], /*keepsForm=*/true),
        sums(builder, groups[2], /*keepsForm=*/true),
        shape(Attention::match(scores, softmax, sums).value()) {}

  /// The sizes of the heads of the keys and of the values, as tiles hold them.
  std::array<int64_t, 2> getHeadSizes() const {
    return {Attention::padHead(scores.getLength().constant),
            Attention::padHead(sums.sizes[shape.column].constant)};
  }

  Kernel scores, softmax, sums;
  Attention shape;
};

} // namespace heddle

#endif // HEDDLE_LIB_SCHEDULE_EMIT_KERNEL_H
