#include "heddle/Mapping/Plan.h"

using namespace mlir;
using namespace heddle;

MemRefType Storage::getPaddedType() const {
  if (padding == 0)
    return bounded;
  SmallVector<int64_t> shape(bounded.getShape());
  shape.back() += padding;
  return MemRefType::Builder(bounded).setShape(shape);
}

int64_t Storage::getSliceBytes(const Target &target) const {
  return llvm::alignTo(getBufferBytes(getPaddedType()).value_or(0),
                       getAlignment(target));
}

SmallVector<Operation *> KernelPlan::getOps() const {
  if (wrapped)
    return {wrapped};
  return llvm::to_vector(llvm::make_pointer_range(block->without_terminator()));
}

bool KernelPlan::isBlockBarrier(Reach reach, const Group &group) const {
  const Target &target = *options.target;
  bool liesInWarp = target.vendor == Vendor::Nvidia &&
                    group.level != Level::Block && group.contiguous &&
                    target.warpSize % group.size == 0;
  bool isWarpgroup = namesBarriers && group.level != Level::Block &&
                     group.contiguous &&
                     group.size == target.warpSize * target.warpsPerWarpgroup;
  return reach == Reach::Group && !liesInWarp && !isWarpgroup;
}

std::vector<PlacedSync> KernelPlan::getSyncs() const {
  std::vector<PlacedSync> syncs;
  for (const Scope &scope : scopes)
    forEachStep(scope.body, [&](const Step &step) {
      auto add = [&](const Sync &sync, bool isAtEnd) {
        if (!sync)
          return;
        const Group &group = scope.getGroup();
        bool isBlockWide = isBlockBarrier(sync.reach, group);
        syncs.push_back({sync, isBlockWide,
                         step.ops.empty() ? Location(sync.later)
                                          : step.ops.front()->getLoc(),
                         isAtEnd,
                         !isBlockWide && sync.reach == Reach::Group &&
                             group.size > options.target->warpSize});
      };
      add(step.before, false);
      for (const Sequence &region : step.regions)
        add(region.atEnd, true);
      add(step.after, true);
    });
  return syncs;
}
