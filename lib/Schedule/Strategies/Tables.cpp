#include "Analysis/Aliasing.h"
#include "Strategies.h"
#include "heddle/Analysis/Access.h"

using namespace mlir;
using namespace heddle;

/// A larger table would cost a core some of its blocks.
static constexpr int64_t kMaxTableBytes = 16384;

/// Whether all that `ops` do to `table`, by any name, is to update it.
static bool isOnlyUpdated(const Table &table, ArrayRef<Operation *> ops) {
  auto isHarmless = [&](Operation *op) {
    if (auto atomic = dyn_cast<memref::AtomicRMWOp>(op);
        atomic && atomic.getMemref() == table.buffer)
      return atomic.getKind() == table.kind && atomic->use_empty();
    bool hasKnownEffects = isa<MemoryEffectOpInterface>(op) ||
                           op->hasTrait<OpTrait::HasRecursiveMemoryEffects>();
    return hasKnownEffects &&
           llvm::all_of(op->getOperands(), [&](Value operand) {
             return !isa<BaseMemRefType>(operand.getType()) ||
                    findOverlap(operand, table.buffer) == Overlap::None;
           });
  };
  return llvm::none_of(ops, [&](Operation *top) {
    return top
        ->walk([&](Operation *op) {
          return isHarmless(op) ? WalkResult::advance()
                                : WalkResult::interrupt();
        })
        .wasInterrupted();
  });
}

std::optional<Table> Table::find(const Nest &nest) {
  std::optional<Table> found;
  for (Operation *top : nest.ops)
    top->walk([&](memref::AtomicRMWOp atomic) {
      Table table{atomic.getMemref(), atomic.getKind()};
      MemRefType type = atomic.getMemRefType();
      bool isOutside = llvm::none_of(nest.ops, [&](Operation *op) {
        return op->isAncestor(table.buffer.getParentRegion()->getParentOp()) ||
               op == table.buffer.getDefiningOp();
      });
      if (!found && isOutside && type.hasStaticShape() &&
          type.getNumElements() * getElementBytes(type.getElementType()) <=
              kMaxTableBytes &&
          table.kind != arith::AtomicRMWKind::assign &&
          !nest.countIterations().isAtMost(2 * type.getNumElements()) &&
          isOnlyUpdated(table, nest.ops))
        found = table;
    });
  return found;
}

void Table::build(KernelBuilder &builder, const Config &config, Index items,
                  function_ref<void(Index, Value)> body) const {
  auto type = cast<MemRefType>(buffer.getType());
  SmallVector<Index> shape(type.getShape());
  int64_t threads = config.getThreads(builder.target);
  Index blocks =
      items.isStatic()
          ? config.splits
          : minimum(divideUp(items, threads * kSlicePoints), config.splits);
  auto share = [&](Index count, Index slice, Index slices,
                   function_ref<void(Index)> each) {
    builder.forall(Level::Thread, threads, [&](Index thread) {
      builder.share(count, slice, slices, thread, threads, {},
                    [&](Index item, ValueRange) {
                      each(item);
                      return Values();
                    });
    });
  };
  builder.forall(Level::Block, blocks, [&](Index block) {
    Value own = memref::AllocOp::create(
        builder, MemRefType::get(type.getShape(), type.getElementType()));
    Value neutral = arith::getIdentityValue(kind, type.getElementType(),
                                            builder, builder.getLoc());
    share(type.getNumElements(), 0, 1, [&](Index entry) {
      builder.store(neutral, own, delinearize(entry, shape));
    });
    share(items, block, blocks, [&](Index item) { body(item, own); });
    share(type.getNumElements(), 0, 1, [&](Index entry) {
      SmallVector<Index> at = delinearize(entry, shape);
      Value total = builder.load(own, at);
      memref::AtomicRMWOp::create(builder, kind, total, buffer,
                                  builder.toValues(at));
    });
  });
}
