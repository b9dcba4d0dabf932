#include "Codegen/Stages.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace heddle;

/// A private buffer stays in registers only if all its indices are constants,
/// which is worth much more code than saving a few branches is.
static constexpr int64_t kMaxOpsForRegisters = 8192, kMaxOps = 1024;
static constexpr int64_t kMaxTripsForRegisters = 64, kMaxTrips = 16;
/// A short body is repeated this often, to keep more loads in flight.
static constexpr int64_t kShortBody = 64, kRepeats = 8;

static bool isPrivate(Value buffer) {
  while (auto view = buffer.getDefiningOp<ViewLikeOpInterface>())
    buffer = view.getViewSource();
  return buffer.getDefiningOp<memref::AllocaOp>();
}

void heddle::requestUnrolling(gpu::GPUModuleOp module) {
  Builder builder(module);
  // The size of each loop that will be gone, once it is.
  DenseMap<Operation *, int64_t> unrolled;
  module.walk([&](scf::ForOp loop) {
    int64_t ops = 0;
    bool isInnermost = true, usesPrivate = false;
    loop.getBody()->walk<WalkOrder::PreOrder>([&](Operation *op) {
      usesPrivate |= llvm::any_of(op->getOperands(), isPrivate);
      isInnermost &= !isa<LoopLikeOpInterface>(op) || unrolled.contains(op);
      ops += unrolled.lookup_or(op, 1);
    });
    if (!isInnermost || loop->hasAttr("loop_annotation"))
      return;
    std::optional<APInt> known = loop.getStaticTripCount();
    auto trips = static_cast<int64_t>(known ? known->getLimitedValue(INT32_MAX)
                                            : INT32_MAX);
    bool isFull = usesPrivate ? trips <= kMaxTripsForRegisters &&
                                    trips * ops <= kMaxOpsForRegisters
                              : trips <= kMaxTrips && trips * ops <= kMaxOps;
    if (!isFull && ops > kShortBody)
      return;
    if (isFull)
      unrolled[loop] = trips * ops;
    auto request = LLVM::LoopUnrollAttr::get(
        loop.getContext(), {},
        isFull ? nullptr : builder.getI32IntegerAttr(kRepeats), {},
        isFull ? builder.getBoolAttr(true) : nullptr, {}, {}, {});
    loop->setAttr("loop_annotation",
                  LLVM::LoopAnnotationAttr::get(loop.getContext(), {}, {}, {},
                                                request, {}, {}, {}, {}, {}, {},
                                                {}, {}, {}, {}, {}));
  });
}
