// A block that stays on its core can load its next tiles while it stores its
// last.

#include "Schedule/Emit/Nest.h"
#include "Tile/Program.h"
#include "mlir/Dialect/SCF/IR/DeviceMappingInterface.h"
#include "llvm/ADT/Sequence.h"

using namespace mlir;
using namespace heddle;

/// Only the hardware can deal out unequal iterations well.
static bool hasEqualIterations(scf::ForallOp loop) {
  for (Operation *op : findStatements(loop))
    for (Value iv : loop.getInductionVars())
      if (isa<scf::ForOp>(op) &&
          llvm::any_of(op->getOperands().take_front(3),
                       [&](Value bound) { return followsFrom(bound, iv); }))
        return false;
  return true;
}

void heddle::persist(TileProgram &program) {
  scf::ForallOp loop = program.loop;
  const Target &target = program.target;
  // Of smaller blocks, a core holds several anyway.
  if (program.countProducers() == 0 ||
      program.threads <= target.warpSize * target.warpsPerWarpgroup ||
      !hasEqualIterations(loop) ||
      !llvm::all_of(loop.getMappingAttr(),
                    llvm::IsaPred<DeviceMappingAttrInterface>))
    return;
  Dims order = llvm::to_vector(llvm::seq<unsigned>(loop.getRank()));
  llvm::sort(order, [&](unsigned a, unsigned b) {
    auto getId = [&](unsigned dim) {
      return cast<DeviceMappingAttrInterface>(loop.getMappingAttr()[dim])
          .getMappingId();
    };
    return getId(a) > getId(b);
  });
  KernelBuilder builder(loop, target);
  SmallVector<Index> firsts, steps, trips;
  for (unsigned dim : order) {
    firsts.push_back(builder.wrap(loop.getMixedLowerBound()[dim]));
    steps.push_back(builder.wrap(loop.getMixedStep()[dim]));
    Index span = builder.wrap(loop.getMixedUpperBound()[dim]) - firsts.back();
    trips.push_back(divideUp(maximum(span, 0), steps.back()));
  }
  Index total = multiply(trips);
  if (total.isAtMost(target.cores))
    return;

  Index blocks = minimum(total, target.cores);
  SmallVector<int64_t> ends(order.size(), 1);
  ends[order.back()] =
      blocks.isStatic() ? blocks.constant : ShapedType::kDynamic;
  loop.setStaticLowerBound(SmallVector<int64_t>(order.size(), 0));
  loop.setStaticStep(SmallVector<int64_t>(order.size(), 1));
  loop.setStaticUpperBound(ends);
  loop.getDynamicLowerBoundMutable().clear();
  loop.getDynamicStepMutable().clear();
  loop.getDynamicUpperBoundMutable().assign(
      blocks.isStatic() ? ValueRange() : ValueRange(blocks.value));

  SmallVector<Operation *> body(
      llvm::make_pointer_range(loop.getBody()->without_terminator()));
  SmallVector<SmallVector<OpOperand *>> uses;
  for (unsigned dim : order)
    uses.emplace_back(
        llvm::make_pointer_range(loop.getInductionVar(dim).getUses()));
  builder.setInsertionPoint(loop.getTerminator());
  builder.loop(
      builder.wrap(loop.getInductionVar(order.back())), total, target.cores,
      [&](Index task) {
        program.tasks = cast<scf::ForOp>(builder.getBlock()->getParentOp());
        IRMapping indices;
        for (auto [dim, digit, first, step, own] :
             llvm::zip(order, delinearize(task, trips), firsts, steps, uses)) {
          Value index = builder.toValue(digit * step + first);
          indices.map(loop.getInductionVar(dim), index);
          for (OpOperand *use : own)
            use->set(index);
        }
        for (TileOp &op : llvm::make_second_range(program.ops))
          if (op.box)
            for (Box::Axis &axis : op.box->axes)
              axis.first.replace(indices);
        for (Operation *op : body)
          op->moveBefore(builder.getBlock(), builder.getBlock()->end());
      });
}
