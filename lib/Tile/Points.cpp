#include "Tile/Points.h"
#include "Analysis/Aliasing.h"
#include "Partition/Indexing.h"
#include "heddle/Analysis/Effects.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace heddle;

using linalg::LinalgOp;

SmallVector<Index> heddle::getLoopSizes(KernelBuilder &builder, LinalgOp op) {
  SmallVector<Index> sizes;
  for (unsigned loop = 0; loop < op.getNumLoops(); ++loop) {
    SmallVector<std::pair<Value, unsigned>> places;

    for (OpOperand &operand : op->getOpOperands())
      if (std::optional<unsigned> dim =
              op.getMatchingIndexingMap(&operand).getResultPosition(
                  builder.getAffineDimExpr(loop)))
        places.emplace_back(operand.get(), *dim);
    auto isStatic = [](const std::pair<Value, unsigned> &place) {
      return !cast<MemRefType>(place.first.getType())
                  .isDynamicDim(place.second);
    };
    const auto *fixed = llvm::find_if(places, isStatic);
    auto [buffer, dim] = fixed != places.end() ? *fixed : places.front();
    sizes.push_back(
        builder.wrap(memref::getMixedSize(builder, op.getLoc(), buffer, dim)));
  }
  return sizes;
}

unsigned heddle::findDensestLoop(LinalgOp op) {
  std::pair<int, unsigned> best = {0, op.getNumLoops() - 1};
  for (OpOperand &operand : op->getOpOperands())
    if (Ref ref{operand.get(), op.getMatchingIndexingMap(&operand)};
        isa<MemRefType>(ref.buffer.getType()))
      if (std::optional<unsigned> loop = ref.getDensestDim();
          loop && llvm::popcount(ref.getDims()) >= best.first)
        best = {llvm::popcount(ref.getDims()), *loop};
  return best.second;
}

SmallVector<Index> heddle::locate(KernelBuilder &builder, LinalgOp op,
                                  OpOperand &operand, ArrayRef<Index> point) {
  Values loops = builder.toValues(point);
  return llvm::map_to_vector(
      op.getMatchingIndexingMap(&operand).getResults(), [&](AffineExpr index) {
        return builder.wrap(buildIndex(builder, index, loops));
      });
}

Values heddle::evaluate(KernelBuilder &builder, LinalgOp op,
                        ArrayRef<Index> point, ValueRange values) {
  DenseSet<Value> needed(llvm::from_range, values);
  SmallVector<Operation *> ops;
  for (Operation &nested : llvm::reverse(*op.getBlock()))
    if (llvm::any_of(nested.getResults(),
                     [&](Value result) { return needed.contains(result); })) {
      needed.insert_range(getInputs(&nested));
      ops.push_back(&nested);
    }
  IRMapping mapping;
  for (OpOperand *operand : op.getOpOperandsMatchingBBargs())
    if (Value argument = op.getMatchingBlockArgument(operand);
        needed.contains(argument))
      mapping.map(argument,
                  isa<MemRefType>(operand->get().getType())
                      ? builder.load(operand->get(),
                                     locate(builder, op, *operand, point))
                      : operand->get());
  Values loops = builder.toValues(point);
  for (Operation *nested : llvm::reverse(ops)) {
    if (auto index = dyn_cast<linalg::IndexOp>(nested)) {
      mapping.map(index.getResult(), loops[index.getDim()]);
      continue;
    }
    builder.clone(*nested, mapping)->walk([&](linalg::IndexOp index) {
      index.replaceAllUsesWith(loops[index.getDim()]);
      index.erase();
    });
  }
  return llvm::map_to_vector(
      values, [&](Value value) { return mapping.lookupOrDefault(value); });
}

Points::Points(KernelBuilder &builder, Operation *op)
    : builder(builder), op(op) {
  std::optional<unsigned> dim;
  if (auto named = dyn_cast<LinalgOp>(op)) {
    for (auto [loop, size, kind] : llvm::enumerate(
             getLoopSizes(builder, named), named.getIteratorTypesArray())) {
      if (kind != utils::IteratorType::parallel)
        continue;
      if (loop == findDensestLoop(named))
        dim = sizes.size();
      sizes.push_back(size);
    }
  } else if (auto copy = dyn_cast<memref::CopyOp>(op)) {
    for (OpFoldResult size :
         memref::getMixedSizes(builder, op->getLoc(), copy.getSource()))
      sizes.push_back(builder.wrap(size));
    dim = getDensestDim(copy.getTarget());
  } else if (auto loop = dyn_cast<LoopLikeOpInterface>(op)) {
    auto firsts = loop.getLoopLowerBounds().value(),
         ends = loop.getLoopUpperBounds().value(),
         steps = loop.getLoopSteps().value();
    for (auto [first, end, step] : llvm::zip(firsts, ends, steps)) {
      Index span = builder.wrap(end) - builder.wrap(first);
      sizes.push_back(divideUp(maximum(span, 0), builder.wrap(step)));
    }
  }
  densest = dim.value_or(sizes.size() - 1);
}

/// Runs the reductions of `op`, `loops`, in order.
static void buildInOrder(KernelBuilder &builder, LinalgOp op,
                         SmallVector<Index> &point, ArrayRef<Index> sizes,
                         ArrayRef<unsigned> loops) {
  if (!loops.empty())
    return builder.loop(0, sizes[loops.front()], 1, [&](Index index) {
      point[loops.front()] = index;
      buildInOrder(builder, op, point, sizes, loops.drop_front());
    });
  for (auto [value, output] :
       llvm::zip(evaluate(builder, op, point,
                          op.getBlock()->getTerminator()->getOperands()),
                 op.getDpsInitsMutable()))
    builder.store(value, output.get(), locate(builder, op, output, point));
}

void Points::build(ArrayRef<Index> point) const {
  if (auto named = dyn_cast<LinalgOp>(op)) {
    Dims parallel, serial;
    named.getParallelDims(parallel);
    named.getReductionDims(serial);
    SmallVector<Index> all(named.getNumLoops());
    for (auto [loop, index] : llvm::zip(parallel, point))
      all[loop] = index;
    return buildInOrder(builder, named, all,
                        serial.empty() ? all : getLoopSizes(builder, named),
                        serial);
  }
  if (auto copy = dyn_cast<memref::CopyOp>(op))
    return builder.store(builder.load(copy.getSource(), point),
                         copy.getTarget(), point);
  auto loop = dyn_cast<LoopLikeOpInterface>(op);
  if (!loop) {
    builder.clone(*op);
    return;
  }
  IRMapping mapping;
  Block &body = op->getRegion(0).front();
  auto firsts = loop.getLoopLowerBounds().value(),
       steps = loop.getLoopSteps().value();
  for (auto [iv, index, first, step] :
       llvm::zip(body.getArguments(), point, firsts, steps))
    mapping.map(
        iv, builder.toValue(index * builder.wrap(step) + builder.wrap(first)));
  for (Operation &nested : body.without_terminator())
    builder.clone(nested, mapping);
}
