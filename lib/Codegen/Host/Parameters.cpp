// What holds for a kernel's pointers in all of its launches.

#include "Analysis/Aliasing.h"
#include "Codegen/Stages.h"
#include "IR/Contract.h"
#include "heddle/Analysis/Effects.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace heddle;

/// The runtime aligns all that it allocates.
static int64_t findAlignment(Value buffer, const Target &target) {
  Value base = findBase(buffer);
  bool isOurs = base && isa_and_present<memref::AllocOp, memref::GetGlobalOp>(
                            base.getDefiningOp());
  return isOurs ? target.vectorBytes : getBaseAlignment(buffer);
}

static void describe(gpu::GPUFuncOp kernel,
                     ArrayRef<gpu::LaunchFuncOp> launches,
                     const Target &target) {
  // Across a barrier, another thread's write would look like an alias.
  bool waits = kernel
                   .walk([](Operation *op) {
                     return isBarrier(op) || isOpaque(op) ||
                                    isa<gpu::AllReduceOp, CallOpInterface>(op)
                                ? WalkResult::interrupt()
                                : WalkResult::advance();
                   })
                   .wasInterrupted();
  SmallVector<std::pair<unsigned, bool>> buffers;
  for (auto [index, type] : llvm::enumerate(kernel.getArgumentTypes()))
    if (isa<BaseMemRefType>(type))
      buffers.emplace_back(index, mayBeWritten(kernel.getArgument(index)));
  Builder builder(kernel);
  SmallVector<DictionaryAttr> all(kernel.getNumArguments(),
                                  builder.getDictionaryAttr({}));
  for (auto [index, isWritten] : buffers) {
    bool isDistinct = !isWritten || !waits;
    int64_t alignment = target.vectorBytes;
    for (gpu::LaunchFuncOp launch : launches) {
      Value own = launch.getKernelOperand(index);
      alignment = std::min(alignment, findAlignment(own, target));
      for (auto [other, isOtherWritten] : buffers)
        isDistinct &=
            other == index || !(isWritten || isOtherWritten) ||
            findOverlap(own, launch.getKernelOperand(other)) == Overlap::None;
    }
    NamedAttrList attributes;
    if (isDistinct)
      attributes.set("llvm.noalias", builder.getUnitAttr());
    if (alignment > 1)
      attributes.set("llvm.align", builder.getI64IntegerAttr(alignment));
    all[index] = attributes.getDictionary(kernel.getContext());
  }
  kernel.setAllArgAttrs(all);
}

void heddle::describeParameters(ModuleOp module, const Target &target) {
  SymbolTableCollection symbols;
  llvm::MapVector<gpu::GPUFuncOp, SmallVector<gpu::LaunchFuncOp>> launches;
  module.walk([&](gpu::LaunchFuncOp launch) {
    if (auto kernel = symbols.lookupNearestSymbolFrom<gpu::GPUFuncOp>(
            launch, launch.getKernel()))
      launches[kernel].push_back(launch);
  });
  for (auto &[kernel, uses] : launches)
    describe(kernel, uses, target);
}
