#include "Kernel.h"
#include "Softmax.h"

using namespace mlir;
using namespace heddle;

static int64_t countUses(AffineMap map, unsigned dim) {
  return llvm::count_if(map.getResults(), [&](AffineExpr result) {
    return result.isFunctionOfDim(dim);
  });
}

/// Makes `inner` stand for `outer` too, if every ref has both side by side.
static bool merge(Kernel &kernel, KernelBuilder &builder, unsigned outer,
                  unsigned inner) {
  if (llvm::any_of(llvm::make_second_range(kernel.indices),
                   [&](unsigned dim) { return dim == outer || dim == inner; }))
    return false;
  SmallVector<std::tuple<Ref *, unsigned, SmallVector<ReassociationIndices>>>
      changes;
  for (auto &[value, ref] :
       llvm::concat<std::pair<Value, Ref>>(kernel.loads, kernel.stores)) {
    if ((ref.getDims() & toSet({outer, inner})) == 0)
      continue;
    std::optional<unsigned> position =
        ref.map.getResultPosition(builder.getAffineDimExpr(outer));
    if (!position || countUses(ref.map, outer) != 1 ||
        countUses(ref.map, inner) != 1 ||
        ref.map.getResultPosition(builder.getAffineDimExpr(inner)) !=
            *position + 1)
      return false;
    SmallVector<ReassociationIndices> groups;
    for (unsigned dim = 0; dim < ref.map.getNumResults(); ++dim)
      (dim == *position + 1 ? groups.back() : groups.emplace_back())
          .push_back(dim);
    if (!memref::CollapseShapeOp::isGuaranteedCollapsible(
            cast<MemRefType>(ref.buffer.getType()), groups))
      return false;
    changes.emplace_back(&ref, *position, groups);
  }
  for (auto &[ref, position, groups] : changes)
    *ref = {memref::CollapseShapeOp::create(builder, ref->buffer, groups),
            ref->map.dropResult(position)};
  kernel.sizes[inner] = kernel.sizes[inner] * kernel.sizes[outer];
  return true;
}

Kernel::Kernel(KernelBuilder &builder, const OpGroup &group, bool keepsForm) {
  group.fuse(*this);
  for (const Extent &extent : extents)
    sizes.push_back(builder.wrap(memref::getMixedSize(
        builder, builder.getLoc(), extent.buffer, extent.dim)));
  if (keepsForm)
    return;
  relaxSoftmax(*this);
  structure = classify(*this);
  for (Dims *dims : {&parallelDims, &reductionDims}) {
    makeFastest(*dims, findDensest(*dims));
    for (size_t place = dims->size(); place-- > 1;)
      if (merge(*this, builder, (*dims)[place - 1], (*dims)[place]))
        dims->erase(dims->begin() + place - 1);
  }
  // With nothing left to reduce, there may still be stores within each row.
  if (reductions.empty() && llvm::none_of(stores, [&](const auto &store) {
        return isWithinRow(store.second);
      }))
    reductionDims.clear();
  traits.clear();
}
