#include "SerialLoops.h"
#include "Analysis/Aliasing.h"
#include "Combiner.h"
#include "heddle/Analysis/Access.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"

using namespace mlir;
using namespace heddle;

static constexpr double kFewSteps = 32;

double heddle::countSteps(Operation *op) {
  double inner = 1;
  for (Region &region : op->getRegions())
    for (Operation &nested : region.getOps())
      inner = std::max(inner, countSteps(&nested));
  if (auto work = dyn_cast<linalg::LinalgOp>(op))
    for (int64_t size : work.getStaticLoopRanges())
      inner *=
          ShapedType::isDynamic(size) ? INFINITY : static_cast<double>(size);
  auto loop = dyn_cast<LoopLikeOpInterface>(op);
  if (!loop)
    return inner;
  auto lbs = loop.getLoopLowerBounds(), ubs = loop.getLoopUpperBounds(),
       steps = loop.getLoopSteps();
  if (!lbs || !ubs || !steps)
    return INFINITY;
  for (auto [lb, ub, step] : llvm::zip(*lbs, *ubs, *steps)) {
    std::optional<SmallVector<int64_t>> known =
        getConstantIntValues({lb, ub, step});
    inner *= known ? std::ceil((static_cast<double>((*known)[1]) -
                                static_cast<double>((*known)[0])) /
                               static_cast<double>((*known)[2]))
                   : INFINITY;
  }
  return inner;
}

static bool isSeenByKernels(Value buffer) {
  return llvm::any_of(buffer.getUsers(), [](Operation *user) {
    return isa<linalg::LinalgOp, CallOpInterface>(user) ||
           (isa<ViewLikeOpInterface>(user) &&
            isSeenByKernels(user->getResult(0)));
  });
}

bool heddle::isInMidGraph(Operation *op) {
  bool found = false;
  op->walk([&](Operation *nested) {
    for (Value operand : nested->getOperands())
      found |= isa<MemRefType>(operand.getType()) &&
               findRoot(operand).getDefiningOp<memref::AllocOp>() &&
               isSeenByKernels(findRoot(operand));
  });
  return found;
}

bool heddle::isSerialWork(Operation *op) {
  bool touches = false;
  return isa<scf::ForOp>(op) &&
         !op->walk([&](Operation *nested) {
              bool isAccess = isa<memref::LoadOp, memref::StoreOp>(nested);
              touches |= isAccess;
              bool isPlain =
                  isAccess ||
                  isa<scf::ForOp, scf::IfOp, scf::WhileOp>(nested) ||
                  (nested->getNumRegions() == 0 && isMemoryEffectFree(nested));
              return isPlain &&
                             llvm::none_of(nested->getOperandTypes(),
                                           isKernelMemory) &&
                             llvm::none_of(
                                 nested->getResultTypes(),
                                 llvm::IsaPred<TensorType, BaseMemRefType>)
                         ? WalkResult::advance()
                         : WalkResult::interrupt();
            }).wasInterrupted() &&
         touches && (countSteps(op) > kFewSteps || isInMidGraph(op));
}

namespace {
struct Touch {
  Operation *op;
  Value buffer;
  ValueRange indices;
};
} // namespace

/// For each buffer that `nest` writes, all its accesses to that; nothing if
/// another buffer may overlap one, or one itself.
static std::optional<SmallVector<SmallVector<Touch>>>
groupTouches(Operation *nest) {
  llvm::MapVector<Value, SmallVector<Touch>> all;
  llvm::SetVector<Value> written;
  nest->walk([&](memref::LoadOp op) {
    all[op.getMemref()].push_back({op, op.getMemref(), op.getIndices()});
  });
  nest->walk([&](memref::StoreOp op) {
    all[op.getMemref()].push_back({op, op.getMemref(), op.getIndices()});
    written.insert(op.getMemref());
  });
  SmallVector<SmallVector<Touch>> groups;
  for (Value buffer : written) {
    if (!cast<MemRefType>(buffer.getType()).getLayout().isIdentity() ||
        llvm::any_of(all.keys(), [&](Value other) {
          return other != buffer && findOverlap(buffer, other) != Overlap::None;
        }))
      return std::nullopt;
    groups.push_back(all[buffer]);
  }
  return groups;
}

/// Whether `index` differs for each value of `iv`, all else in `nest` aside.
static bool tellsApart(Value index, Value iv, scf::ForOp nest) {
  Operation *op = index.getDefiningOp();
  if (!isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
    return index == iv;
  return llvm::any_of(llvm::seq(2U), [&](unsigned side) {
    Value other = op->getOperand(1 - side);
    return nest.isDefinedOutsideOfLoop(other) &&
           tellsApart(op->getOperand(side), iv, nest) &&
           (!isa<arith::MulIOp>(op) ||
            getConstantIntValue(other).value_or(0) != 0);
  });
}

/// Whether one index of all `touches` is the same, and tells the passes of `iv`
/// apart.
static bool keepsApart(ArrayRef<Touch> touches, Value iv, scf::ForOp nest) {
  return llvm::any_of(llvm::seq(touches.front().indices.size()),
                      [&](size_t dim) {
                        Value index = touches.front().indices[dim];
                        return tellsApart(index, iv, nest) &&
                               llvm::all_of(touches, [&](const Touch &touch) {
                                 return touch.indices[dim] == index;
                               });
                      });
}

/// The sum, if all that `touches` do is to add something to one element.
static Operation *findUpdate(ArrayRef<Touch> touches) {
  if (touches.size() != 2 || !isa<memref::LoadOp>(touches[0].op) ||
      !touches[0].op->hasOneUse() ||
      touches[0].op->getBlock() != touches[1].op->getBlock() ||
      !llvm::equal(touches[0].indices, touches[1].indices))
    return nullptr;
  Operation *sum = *touches[0].op->user_begin();
  if (!isa<arith::AddFOp, arith::AddIOp>(sum) ||
      sum->hasAttr(kOrderedAttrName) || !sum->hasOneUse())
    return nullptr;
  Type type = sum->getResult(0).getType();
  return touches[1].op->getOperand(0) == sum->getResult(0) &&
                 (type.isF32() || type.isF64() || type.isInteger(32) ||
                  type.isInteger(64))
             ? sum
             : nullptr;
}

static void makeAtomic(ArrayRef<Touch> touches) {
  Operation *sum = findUpdate(touches);
  OpBuilder builder(touches[1].op);
  Value term = sum->getOperand(
      sum->getOperand(0) == touches[0].op->getResult(0) ? 1 : 0);
  memref::AtomicRMWOp::create(builder, sum->getLoc(),
                              isa<arith::AddFOp>(sum)
                                  ? arith::AtomicRMWKind::addf
                                  : arith::AtomicRMWKind::addi,
                              term, touches[1].buffer, touches[1].indices);
  for (Operation *op : {touches[1].op, sum, touches[0].op})
    op->erase();
}

scf::ParallelOp heddle::parallelize(scf::ForOp loop) {
  loop.walk([](scf::ForOp nested) { moveLoopInvariantCode(nested); });
  // The loops that hold nothing but the next, and so can go in any order.
  SmallVector<scf::ForOp> nest;
  for (scf::ForOp next = loop;
       next && next.getNumResults() == 0 &&
       next.getInductionVar().getType().isIndex() && !next.getUnsignedCmp() &&
       llvm::all_of(next->getOperands(), [&](Value bound) {
         return loop.isDefinedOutsideOfLoop(bound);
       });) {
    nest.push_back(next);
    next = llvm::hasSingleElement(next.getBody()->without_terminator())
               ? dyn_cast<scf::ForOp>(next.getBody()->front())
               : nullptr;
  }
  std::optional<SmallVector<SmallVector<Touch>>> groups = groupTouches(loop);
  if (!groups || groups->empty())
    return nullptr;
  SmallVector<scf::ForOp> chosen(
      llvm::make_filter_range(nest, [&](scf::ForOp one) {
        return llvm::all_of(*groups, [&](ArrayRef<Touch> touches) {
          return keepsApart(touches, one.getInductionVar(), loop);
        });
      }));
  // Atomics make the rounding differ from run to run, so they come last.
  if (chosen.empty() && !nest.empty() && llvm::all_of(*groups, findUpdate) &&
      llvm::any_of(groups->front().front().indices, [&](Value index) {
        return !loop.isDefinedOutsideOfLoop(index);
      })) {
    llvm::for_each(*groups, makeAtomic);
    chosen = nest;
  }
  if (chosen.empty())
    return nullptr;
  OpBuilder builder(loop);
  SmallVector<Value> lbs, ubs, steps;
  for (scf::ForOp one : chosen) {
    lbs.push_back(one.getLowerBound());
    ubs.push_back(one.getUpperBound());
    steps.push_back(one.getStep());
  }
  auto parallel =
      scf::ParallelOp::create(builder, loop.getLoc(), lbs, ubs, steps);
  loop->moveBefore(parallel.getBody()->getTerminator());
  IRRewriter rewriter(builder);
  for (auto [one, iv] : llvm::zip(chosen, parallel.getInductionVars())) {
    rewriter.eraseOp(one.getBody()->getTerminator());
    rewriter.inlineBlockBefore(one.getBody(), one, iv);
    rewriter.eraseOp(one);
  }
  return parallel;
}
