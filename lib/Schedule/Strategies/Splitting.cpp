#include "Strategies.h"

using namespace mlir;
using namespace heddle;

void heddle::buildSplit(KernelBuilder &builder, Kernel &kernel, Index slices,
                        bool slicesAreDense, function_ref<void()> first,
                        function_ref<void()> second) {
  if (slices.isAtMost(1))
    return first();
  auto slice = static_cast<unsigned>(kernel.sizes.size());
  kernel.sizes.push_back(slices);
  for (auto &[value, ref] :
       llvm::concat<std::pair<Value, Ref>>(kernel.loads, kernel.stores))
    ref.map = ref.map.replaceDimsAndSymbols({}, {}, slice + 1, 0);
  Dims rowDims = kernel.parallelDims, layout = rowDims;
  layout.insert(slicesAreDense ? layout.end() : layout.begin(), slice);
  AffineMap map = AffineMap::getMultiDimMapWithTargets(slice + 1, layout,
                                                       builder.getContext());

  auto loads = kernel.loads;
  auto reductions = std::exchange(kernel.reductions, {});
  auto stores = kernel.stores;
  auto isWithinRow = [&](const auto &store) {
    return kernel.isWithinRow(store.second);
  };
  llvm::erase_if(kernel.stores, std::not_fn(isWithinRow));
  llvm::erase_if(stores, isWithinRow);
  Values buffers;
  for (auto &[result, reduction] : reductions) {
    Type type = reduction.combiner.getType();
    Ref partials{
        buffers.emplace_back(builder.allocate(kernel.getSizes(layout), type)),
        map};
    Value total = kernel.body.addArgument(type, result.getLoc());
    kernel.reductions[total] = {reduction.combiner, nullptr, reduction.term};
    kernel.stores.emplace_back(total, partials);
    reduction.term = kernel.body.addArgument(type, result.getLoc());
    loads[reduction.term] = partials;
  }
  auto run = [&](function_ref<void()> build) {
    kernel.traits.clear();
    kernel.prune();
    build();
  };
  auto indices = kernel.indices;
  kernel.parallelDims = layout;
  kernel.sliceDim = slice;
  run(first);
  kernel.parallelDims = rowDims;
  kernel.reductionDims = {slice};
  kernel.sliceDim.reset();
  std::tie(kernel.indices, kernel.loads, kernel.reductions, kernel.stores) =
      std::tie(indices, loads, reductions, stores);
  run(second);
  for (Value buffer : buffers)
    memref::DeallocOp::create(builder, buffer);
}

Index heddle::countSlices(const Kernel &kernel, const Config &config,
                          Index blocks, int64_t workers) {
  Index length = kernel.getLength();
  if (config.splits == 1 || (blocks.isStatic() && length.isStatic()))
    return config.splits;
  return maximum(
      minimum(config.splits / maximum(blocks.isStatic() ? 1 : blocks, 1),
              length / (workers * kSlicePoints)),
      1);
}
