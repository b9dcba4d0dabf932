#include "Scratch.h"

#include "BufferUses.h"
#include "heddle/Analysis/LoopTree.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

using namespace mlir;
using namespace heddle;

bool heddle::repeatsWithin(Operation *op, Value buffer) {
  for (; op->getBlock() != buffer.getParentBlock(); op = op->getParentOp())
    if (!op->getParentRegion()->hasOneBlock() ||
        (isa<LoopLikeOpInterface>(op->getParentOp()) &&
         !isMappedLoop(op->getParentOp())))
      return true;
  return false;
}

/// Whether `write` runs before `read`, given that loops around it run at all.
static bool precedes(Operation *write, Operation *read) {
  while (!write->getBlock()->findAncestorOpInBlock(*read) &&
         isa<LoopLikeOpInterface>(write->getParentOp()))
    write = write->getParentOp();
  Operation *later = write->getBlock()->findAncestorOpInBlock(*read);
  return later && write->isBeforeInBlock(later);
}

Operation *heddle::findEarlyRead(Operation *holder, Value buffer) {
  SmallVector<Operation *> reads, writes;
  for (OpOperand *use : findUses(buffer)) {
    Operation *user = use->getOwner();
    auto effects = dyn_cast<MemoryEffectOpInterface>(user);
    if (!holder->isAncestor(user) ||
        (!effects && user->hasTrait<OpTrait::HasRecursiveMemoryEffects>()))
      continue;
    if (!effects || effects.getEffectOnValue<MemoryEffects::Read>(use->get()))
      reads.push_back(user);
    else if (effects.getEffectOnValue<MemoryEffects::Write>(use->get()))
      writes.push_back(user);
  }
  auto *found = llvm::find_if(reads, [&](Operation *read) {
    return llvm::none_of(
        writes, [&](Operation *write) { return precedes(write, read); });
  });
  return found == reads.end() ? nullptr : *found;
}
