#include "heddle/Analysis/Uniformity.h"

#include "heddle/Analysis/LoopTree.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;
using namespace heddle;

bool heddle::agreesAcrossGroup(Operation *op) {
  if (isa<gpu::AllReduceOp>(op))
    return true;
  auto reduce = dyn_cast<gpu::SubgroupReduceOp>(op);
  auto loop = op->getParentOfType<scf::ForallOp>();
  return reduce && !reduce.getClusterSize() && loop && isMappedLoop(loop) &&
         llvm::any_of(loop.getMappingAttr(),
                      llvm::IsaPred<gpu::GPUWarpMappingAttr>);
}

void Uniformity::follow(OpOperand &use, SmallVectorImpl<Value> &next) {
  Operation *user = use.getOwner();
  bool isTerminator = user->hasTrait<OpTrait::IsTerminator>();
  Operation *op = isTerminator ? user->getParentOp() : user;
  if (agreesAcrossGroup(op))
    return;

  // A loop may carry a value of each thread's own and still run in step.
  if (auto loop = dyn_cast<LoopLikeOpInterface>(op);
      isa<scf::ForOp, affine::AffineForOp>(op)) {
    unsigned first =
        isTerminator ? 0 : op->getNumOperands() - op->getNumResults();
    if (use.getOperandNumber() >= first) {
      next.push_back(loop.getRegionIterArgs()[use.getOperandNumber() - first]);
      next.push_back(op->getResult(use.getOperandNumber() - first));
      return;
    }
  }
  bool isCondition = isa<scf::ConditionOp>(user) && use.getOperandNumber() == 0;
  if (auto loop = dyn_cast<scf::WhileOp>(op); loop && !isCondition) {
    unsigned number = use.getOperandNumber();
    if (isa<scf::ConditionOp>(user))
      next.append(
          {loop.getAfterArguments()[number - 1], loop.getResult(number - 1)});
    else
      next.push_back(loop.getBeforeArguments()[number]);
    return;
  }
  if (isCondition || !isTerminator)
    divergent.insert(op);
  llvm::append_range(next, op->getResults());
  for (Region &region : op->getRegions())
    for (Block &block : region)
      llvm::append_range(next, block.getArguments());
}

void Uniformity::markVarying(Value value) {
  SmallVector<Value> next = {value};
  while (!next.empty()) {
    Value current = next.pop_back_val();
    if (varying.insert(current).second)
      for (OpOperand &use : current.getUses())
        follow(use, next);
  }
}
