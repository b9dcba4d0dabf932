#include "Scratch.h"

#include "BufferUses.h"
#include "Coverage.h"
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

Operation *heddle::findEarlyRead(Operation *holder, Value buffer) {
  SmallVector<OpOperand *> reads, writes;
  for (OpOperand *use : findUses(buffer)) {
    Operation *user = use->getOwner();
    auto effects = dyn_cast<MemoryEffectOpInterface>(user);
    if (!holder->isAncestor(user) ||
        (!effects && user->hasTrait<OpTrait::HasRecursiveMemoryEffects>()))
      continue;
    if (!effects || effects.getEffectOnValue<MemoryEffects::Read>(use->get()))
      reads.push_back(use);
    else if (effects.getEffectOnValue<MemoryEffects::Write>(use->get()))
      writes.push_back(use);
  }
  for (OpOperand *read : reads)
    if (!isCovered(*read, writes))
      return read->getOwner();
  return nullptr;
}
