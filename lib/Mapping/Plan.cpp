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
                       target.vectorBytes);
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
  return reach == Reach::Group && !liesInWarp;
}

void KernelPlan::forEachSync(
    function_ref<void(const Sync &, const Group &)> visit) const {
  for (const Scope &scope : scopes) {
    auto report = [&](const Sync &sync) {
      if (sync)
        visit(sync, scope.getGroup());
    };
    forEachStep(scope.body, [&](const Step &step) {
      report(step.before);
      for (const Sequence &region : step.regions)
        report(region.atEnd);
      report(step.after);
    });
    report(scope.body.atEnd);
  }
}
