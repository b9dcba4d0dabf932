#include "BufferUses.h"
#include "Planning.h"
#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace heddle;

/// A row larger than this would be spilled, and is better off shared.
static constexpr int64_t kMaxRowBytes = 512;

namespace {
/// What the buffers of one scope are judged by.
struct Owners {
  /// Induction variables that equal the number of the thread in the group.
  DenseSet<Value> threadNumbers;
  /// Each is followed by its `Combine`.
  DenseMap<Operation *, Step *> reductions;

  Owners(Scope &scope, const KernelPlan &plan);
};
} // namespace

Owners::Owners(Scope &scope, const KernelPlan &plan) {
  const Group &group = scope.getGroup();
  AffineExpr thread = group.getThreadNumber(plan.getContext()).id;
  bool hasWholeWarps = group.contiguous &&
                       group.size % plan.options.target->warpSize == 0 &&
                       llvm::isPowerOf2_64(group.size);
  forEachStep(scope.body, [&](Step &step) {
    if (step.kind == Step::Kind::Reduce && hasWholeWarps)
      reductions[step.ops.front()] = &step;
    if (!step.inner || !step.inner->getGroup().isSingleThread())
      return;
    const Assignment &assignment = step.inner->assignment;
    scf::ForallOp loop = step.inner->loop->op;
    if (loop.getRank() == 1 && loop.isNormalized() && !assignment.mask &&
        !assignment.strides() && assignment.deals.front().workers.id == thread)
      threadNumbers.insert(loop.getInductionVar(0));
  });
}

/// Whether `use` stays within the row that its first index names.
static bool staysInRow(OpOperand &use, ValueRange indices, MemRefType type) {
  Operation *op = use.getOwner();
  if (!isa<vector::LoadOp, vector::StoreOp>(op))
    return true;
  auto vector =
      cast<VectorType>(isa<vector::LoadOp>(op) ? op->getResult(0).getType()
                                               : op->getOperand(0).getType());
  if (type.getRank() < 2 || vector.getRank() != 1)
    return false;

  std::optional<int64_t> start = getConstantIntValue(indices.back());
  return start && *start + vector.getNumElements() <= type.getShape().back();
}

static bool canSplit(const Storage &storage, const Owners &owners) {
  auto type = dyn_cast<MemRefType>(storage.value.getType());
  int64_t threads = storage.scope->getGroup().size;
  if (type.getRank() == 0 || !type.hasStaticShape() ||
      !type.getLayout().isIdentity() || type.getMemorySpace() ||
      getBufferBytes(type).value_or(0) > kMaxRowBytes * type.getDimSize(0))
    return false;
  return llvm::all_of(storage.value.getUses(), [&](OpOperand &use) {
    if (owners.reductions.contains(use.getOwner()))
      return type.getDimSize(0) == threads;
    std::optional<MutableOperandRange> indices = getIndices(use);
    if (!indices)
      return isa<memref::DeallocOp>(use.getOwner());
    return owners.threadNumbers.contains((*indices)[0].get()) &&
           staysInRow(use, OperandRange(*indices), type);
  });
}

/// Makes `reduce` read no buffer but the slots in which warps leave totals.
static void useShuffles(Step &reduce, const Storage &partials,
                        KernelPlan &plan) {
  Access access = reduce.accesses.front();
  reduce.accesses.clear();
  reduce.shuffles = true;
  Scope &scope = *partials.scope;
  int64_t warps = scope.getGroup().size / plan.options.target->warpSize;
  if (warps == 1)
    return;
  Value total = reduce.ops.front()->getResult(0);
  Step &combine = *std::next(&reduce);
  combine.shuffles = true;
  access.buffer = {
      Buffer::Kind::Distinct, total.getAsOpaquePointer(), total, {}};
  combine.accesses.push_back(access);
  access.writes = true;
  reduce.accesses.push_back(access);
  scope.buffers.insert(total.getAsOpaquePointer());
  plan.storage.push_back({total, /*isBroadcast=*/true, &scope,
                          /*inWorkgroup=*/true, /*isSplit=*/false,
                          MemRefType::get(warps, total.getType()), 0,
                          partials.slice, 0});
}

void heddle::moveToRegisters(Planning &state) {
  KernelPlan &plan = state.plan;
  DenseMap<Scope *, Owners> byScope;
  for (size_t index : llvm::seq(plan.storage.size())) {
    Storage storage = plan.storage[index];
    Scope &scope = *storage.scope;
    if (storage.isBroadcast || !storage.inWorkgroup ||
        !storage.value.getDefiningOp() || scope.getGroup().spansBlocks())
      continue;
    Owners &owners = byScope.try_emplace(&scope, scope, plan).first->second;
    if (!canSplit(storage, owners))
      continue;
    SmallVector<int64_t> shape(storage.bounded.getShape());
    shape.front() = 1;
    storage.bounded = MemRefType::Builder(storage.bounded).setShape(shape);
    storage.inWorkgroup = false;
    storage.isSplit = true;
    plan.storage[index] = storage;
    for (Operation *user : storage.value.getUsers())
      if (Step *step = owners.reductions.lookup(user))
        useShuffles(*step, storage, plan);
  }
}
