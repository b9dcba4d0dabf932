// Which copies may be left to the tensor memory accelerator. A load happens
// ahead of the block's other work, and a store behind it.

#include "Analysis/Aliasing.h"
#include "Tile/Program.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace heddle;

/// The ops in `root` that may write `buffer` or, with `alsoReads`, read it.
static SmallVector<Operation *> findAccesses(Operation *root, Value buffer,
                                             bool alsoReads) {
  SmallVector<Operation *> found;
  root->walk([&](MemoryEffectOpInterface op) {
    SmallVector<MemoryEffects::EffectInstance> effects;
    op.getEffects(effects);
    if (llvm::any_of(effects, [&](const MemoryEffects::EffectInstance &effect) {
          return (isa<MemoryEffects::Write>(effect.getEffect()) ||
                  (alsoReads &&
                   isa<MemoryEffects::Read>(effect.getEffect()))) &&
                 (!effect.getValue() ||
                  findOverlap(findRoot(effect.getValue()), findRoot(buffer)) !=
                      Overlap::None);
        }))
      found.push_back(op);
  });
  return found;
}

/// Whether the block writes `buffer`, other than by `except`, in the statement
/// that holds `op` or before it.
static bool isWrittenBy(Operation *op, Value buffer, const TileProgram &program,
                        Operation *except = nullptr) {
  for (op = program.loop.getBody()->findAncestorOpInBlock(*op); op;
       op = op->getPrevNode())
    if (llvm::any_of(findAccesses(op, buffer, /*alsoReads=*/false),
                     [&](Operation *write) { return write != except; }))
      return true;
  return false;
}

/// The last thing that `op` does, if that is its one store to memory.
static std::optional<Box> matchStore(const TileOp &op,
                                     const TileProgram &program) {
  SmallVector<Operation *> accesses;
  op.op->walk([&](Operation *nested) {
    if (nested->getNumRegions() == 0 && !isMemoryEffectFree(nested))
      accesses.push_back(nested);
  });
  auto store = dyn_cast_if_present<memref::StoreOp>(
      accesses.empty() ? nullptr : accesses.back());
  if (!store || program.byBuffer.contains(store.getMemref()))
    return std::nullopt;
  Values conditions;
  for (Block *block = store->getBlock(); block->getParentOp() != op.op;
       block = block->getParentOp()->getBlock()) {
    auto branch = dyn_cast<scf::IfOp>(block->getParentOp());
    if (!branch || block != branch.thenBlock())
      return std::nullopt;
    conditions.push_back(branch.getCondition());
  }
  for (Operation *later = op.op->getNextNode(); later;
       later = later->getNextNode())
    if (!findAccesses(later, store.getMemref(), /*alsoReads=*/true).empty())
      return std::nullopt;
  return isWrittenBy(op.op, store.getMemref(), program, store)
             ? std::nullopt
             : Box::match(program, op, store, conditions);
}

void heddle::findBulkStores(TileProgram &program) {
  for (TileOp &op : llvm::make_second_range(program.ops))
    if (op.kind == TileOp::Kind::Loop && !op.uses.empty() &&
        op.op->getParentOp() == program.loop)
      op.box = matchStore(op, program);
}

/// Whether the producer can follow the loops around `op` by itself.
static bool isOnItsPath(Operation *op, const TileProgram &program) {
  for (op = op->getParentOp(); op != program.loop; op = op->getParentOp())
    if (auto loop = dyn_cast<scf::ForOp>(op);
        !loop || loop.getUnsignedCmp() ||
        !loop.getInductionVar().getType().isIndex() ||
        !isForeseeable(loop.getInductionVar(), program))
      return false;
  return true;
}

void heddle::findBulkLoads(TileProgram &program) {
  for (TileOp &op : llvm::make_second_range(program.ops)) {
    std::optional<Copy> copy =
        program.onlyFills(op) && op.uses.front().tile->denseDim
            ? Copy::match(program, op)
            : std::nullopt;
    if (!copy || !isOnItsPath(op.op, program) ||
        isWrittenBy(op.op, copy->load.getMemref(), program))
      continue;
    std::optional<Box> box =
        Box::match(program, op, copy->load,
                   llvm::map_to_vector(copy->branches, [](Operation *branch) {
                     return branch->getOperand(0);
                   }));
    if (box && box->getDense() == op.run.dim)
      op.box = box;
  }
}
