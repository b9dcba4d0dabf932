#include "BufferUses.h"
#include "Planning.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <set>

using namespace mlir;
using namespace heddle;

/// Bounds the time that padding and packing take.
static constexpr size_t kMaxSamples = 64, kMaxPacked = 1024;

using AccessesByBuffer = DenseMap<Value, SmallVector<Access *>>;

/// The indices at which each lane of the first warp starts `access`.
static SmallVector<SmallVector<int64_t>> sampleLanes(const Access &access,
                                                     const KernelPlan &plan) {
  MLIRContext *context = plan.getContext();
  const Dim3 &block = plan.shape.block;
  auto constant = [&](int64_t x) { return getAffineConstantExpr(x, context); };
  SmallVector<SmallVector<int64_t>> lanes;
  int64_t unmetAtFirst = 0;
  for (int64_t lane = 0;
       lane < std::min(plan.options.target->warpSize, volume(block)); ++lane) {
    SmallVector<AffineExpr> ids = {constant(lane % block[0]),
                                   constant(lane / block[0] % block[1]),
                                   constant(lane / block[0] / block[1])};
    ids.append(3, constant(0));
    SmallVector<AffineExpr> symbols;
    for (const Variable &variable : access.variables)
      symbols.push_back(variable.definition
                            ? variable.definition.replaceDims(ids)
                            : constant(0));
    SmallVector<int64_t> values =
        access.relation.replaceDimsAndSymbols(ids, symbols, 0, 0)
            .getConstantResults();
    // Unknowns taken as 0 may fail conditions in every lane; those don't count.
    int64_t unmet = llvm::count_if(llvm::drop_begin(values, access.rank),
                                   [](int64_t value) { return value < 0; });
    unmetAtFirst = lane == 0 ? unmet : unmetAtFirst;
    values.truncate(access.rank);
    if (unmet <= unmetAtFirst)
      lanes.push_back(values);
  }
  return lanes;
}

/// The passes over the banks that one warp's access takes.
static size_t countPasses(ArrayRef<SmallVector<int64_t>> lanes, MemRefType type,
                          const Target &target) {
  SmallVector<int64_t> strides = type.getStridesAndOffset().first;
  std::map<int64_t, std::set<int64_t>> wordsByBank;
  size_t passes = 0;
  for (ArrayRef<int64_t> indices : lanes) {
    int64_t element = std::inner_product(indices.begin(), indices.end(),
                                         strides.begin(), int64_t{0});
    int64_t word =
        element * getElementBytes(type.getElementType()) / target.bankBytes;
    std::set<int64_t> &words = wordsByBank[llvm::mod(word, target.banks)];
    words.insert(word);
    passes = std::max(passes, words.size());
  }
  return passes;
}

static void choosePadding(Storage &storage, ArrayRef<Access *> accesses,
                          const KernelPlan &plan) {
  auto type = dyn_cast<MemRefType>(storage.value.getType());
  if (storage.isBroadcast || type.getRank() < 2 || !type.hasStaticShape() ||
      type.getNumElements() == 0 || !type.getLayout().isIdentity() ||
      !canRetype(storage.value, /*changesLayout=*/true))
    return;
  SmallVector<SmallVector<SmallVector<int64_t>>> samples;
  for (const Access *access : accesses.take_front(kMaxSamples))
    if (access->form == Access::Form::Indices)
      samples.push_back(sampleLanes(*access, plan));
  std::pair<size_t, int64_t> best = {SIZE_MAX, 0};
  for (int64_t padding : {0, 1, 2, 4, 8, 16}) {
    storage.padding = padding;
    size_t passes = 0;
    for (const auto &lanes : samples)
      passes +=
          countPasses(lanes, storage.getPaddedType(), *plan.options.target);
    best = std::min(best, {passes, padding});
  }
  storage.padding = best.second;
}

namespace {
/// Places the workgroup buffers of one kernel.
class Layout {
public:
  explicit Layout(KernelPlan &plan);
  LogicalResult run();

private:
  using Span = std::pair<size_t, size_t>;

  Operation *findHolder(Operation *user, Value buffer) const;
  void findLifetimes();
  int64_t placeApart();
  int64_t placeShared();
  int64_t getOccupancy(int64_t bytes) const;
  int64_t place();
  void mergeAccesses();
  LogicalResult checkFit();

  KernelPlan &plan;
  const Target &target;
  SmallVector<Storage *> buffers;
  AccessesByBuffer accesses;
  /// The ops, other than loops, that a group goes through together.
  DenseSet<Operation *> branches;
  DenseMap<const Storage *, Span> lifetimes;
  bool shares = false;
};
} // namespace

Layout::Layout(KernelPlan &plan) : plan(plan), target(*plan.options.target) {
  for (Storage &storage : plan.storage)
    if (storage.inWorkgroup)
      buffers.push_back(&storage);
  if (buffers.empty())
    return;
  for (Scope &scope : plan.scopes)
    forEachStep(scope.body, [&](Step &step) {
      if (step.kind == Step::Kind::Control &&
          !isa<LoopLikeOpInterface>(step.ops.front()))
        branches.insert(step.ops.front());
      for (Access &access : step.accesses)
        accesses[access.buffer.value].push_back(&access);
    });
}

/// The op throughout which `user` keeps `buffer` live, or null for all: a loop,
/// or code within which no barrier can stand.
Operation *Layout::findHolder(Operation *user, Value buffer) const {
  Operation *top = buffer.getParentBlock()->findAncestorOpInBlock(*user);
  if (!top)
    return nullptr;
  Operation *holder = user;
  for (Operation *op = user; op != top;) {
    op = op->getParentOp();
    if (!branches.contains(op))
      holder = op;
  }
  return holder;
}

/// Finds the span of the kernel's text over which each buffer holds data.
void Layout::findLifetimes() {
  DenseMap<Operation *, Span> spans;
  size_t position = 0;
  for (Operation *top : plan.getOps())
    top->walk([&](Operation *op, const WalkStage &stage) {
      if (stage.isBeforeAllRegions())
        spans[op].first = position++;
      spans[op].second = position++;
    });
  for (const Storage *storage : buffers) {
    Span life = {0, position};
    if (!storage->isBroadcast && storage->slice.getStaticExtent() == 1) {
      life = {position, 0};
      for (OpOperand *use : findUses(storage->value)) {
        Operation *user = use->getOwner();
        // An address can be used at any time.
        if (isa<memref::ExtractAlignedPointerAsIndexOp,
                UnrealizedConversionCastOp>(user))
          life = {0, position};
        if (isMemoryEffectFree(user) || hasEffect<MemoryEffects::Free>(user))
          continue;
        Span span = spans.lookup_or(findHolder(user, storage->value),
                                    Span(0, position));
        life = {std::min(life.first, span.first),
                std::max(life.second, span.second)};
      }
    }
    lifetimes[storage] = life;
  }
}

int64_t Layout::placeApart() {
  int64_t end = 0;
  for (Storage *storage : buffers) {
    storage->offset = llvm::alignTo(end, storage->getAlignment(target));
    end = storage->offset + storage->getBytes(target);
  }
  return end;
}

/// Puts each buffer, largest first, at the lowest place free for its lifetime.
int64_t Layout::placeShared() {
  if (lifetimes.empty())
    findLifetimes();
  SmallVector<Storage *> order = buffers, placed;
  llvm::sort(order, [&](const Storage *a, const Storage *b) {
    return std::pair(-a->getBytes(target), a) <
           std::pair(-b->getBytes(target), b);
  });
  int64_t end = 0;
  for (Storage *storage : order) {
    int64_t bytes = storage->getBytes(target);
    Span life = lifetimes[storage];
    storage->offset = 0;
    for (const Storage *other : placed) {
      Span otherLife = lifetimes[other];
      bool coexist =
          other->scope != storage->scope ||
          (life.first <= otherLife.second && otherLife.first <= life.second);
      if (coexist && other->offset < storage->offset + bytes)
        storage->offset = llvm::alignTo(
            std::max(storage->offset, other->offset + other->getBytes(target)),
            storage->getAlignment(target));
    }
    placed.insert(llvm::upper_bound(placed, storage,
                                    [](const Storage *a, const Storage *b) {
                                      return a->offset < b->offset;
                                    }),
                  storage);
    end = std::max(end, storage->offset + bytes);
  }
  return end;
}

/// The blocks that a core can hold if each adds `bytes`.
int64_t Layout::getOccupancy(int64_t bytes) const {
  bytes += plan.existingBytes;
  if (bytes > target.maxWorkgroupBytes)
    return 0;
  int64_t threads = llvm::alignTo(volume(plan.shape.block), target.warpSize);
  return std::min({target.blocksPerCore, target.threadsPerCore / threads,
                   target.workgroupBytesPerCore / std::max<int64_t>(bytes, 1)});
}

/// Shares bytes only for a gain, since sharing can cost barriers.
int64_t Layout::place() {
  int64_t apart = placeApart();
  shares = false;
  if (getOccupancy(apart) == getOccupancy(0) || buffers.size() > kMaxPacked)
    return apart;
  int64_t shared = placeShared();
  shares = getOccupancy(shared) > getOccupancy(apart) ||
           (getOccupancy(apart) == 0 && shared < apart);
  return shares ? shared : placeApart();
}

/// Restates the accesses to buffers that share bytes in terms of those bytes.
void Layout::mergeAccesses() {
  for (Storage *storage : buffers) {
    auto overlaps = [&](const Storage *other) {
      return other != storage &&
             other->offset < storage->offset + storage->getBytes(target) &&
             storage->offset < other->offset + other->getBytes(target);
    };
    if (llvm::none_of(buffers, overlaps))
      continue;
    storage->scope->buffers.insert(storage->scope);
    for (Access *access : accesses[storage->value]) {
      if (storage->value.getType() != storage->bounded)
        access->form = Access::Form::Whole;
      // The padded type is static, so this cannot fail.
      (void)access->convertToBytes(storage->getPaddedType(), storage->offset);
      access->buffer.identity = storage->scope;
      access->buffer.promise = {};
    }
  }
}

LogicalResult Layout::checkFit() {
  int64_t total = plan.existingBytes + plan.addedBytes;
  if (total <= target.maxWorkgroupBytes)
    return success();
  const Scope *owner = buffers.empty() ? nullptr : buffers.front()->scope;
  InFlightDiagnostic error =
      emitError(owner && owner->loop ? owner->loop->op.getLoc() : plan.getLoc())
      << "this kernel needs " << total << " bytes of workgroup memory, and "
      << target.name << " has " << target.maxWorkgroupBytes
      << "; use smaller tiles, or allocate outside the loops";
  for (const Storage *storage : buffers)
    error.attachNote(storage->value.getLoc())
        << "this buffer takes " << storage->getBytes(target) << " bytes";
  if (plan.existingBytes != 0)
    error.attachNote(plan.getLoc())
        << "the launch's own buffers take " << plan.existingBytes << " bytes";
  return failure();
}

LogicalResult Layout::run() {
  for (Storage *storage : buffers)
    choosePadding(*storage, accesses[storage->value], plan);
  plan.addedBytes = place();
  if (getOccupancy(plan.addedBytes) == 0) {
    for (Storage *storage : buffers)
      storage->padding = 0;
    plan.addedBytes = place();
  }
  if (failed(checkFit()))
    return failure();
  if (shares)
    mergeAccesses();

  bool isLarge =
      plan.existingBytes + plan.addedBytes > target.maxStaticWorkgroupBytes;
  bool isAlone = buffers.size() == 1 && plan.existingBytes == 0;
  // An attribution is one copy, of a static shape, with no gaps.
  auto needsView = [&](const Storage *storage) {
    Operation *op = storage->value.getDefiningOp();
    return storage->slice.getStaticExtent() != 1 ||
           (!storage->isBroadcast &&
            (storage->value.getType() != storage->bounded ||
             !storage->bounded.getLayout().isIdentity() ||
             (!isAlone && op && op->hasAttr("alignment"))));
  };
  plan.usesArena = !buffers.empty() &&
                   (shares || isLarge || llvm::any_of(buffers, needsView));
  // An attribution cannot state its alignment, so a static arena must be alone.
  plan.usesDynamicMemory =
      plan.usesArena && (isLarge || plan.existingBytes != 0);
  if (plan.usesDynamicMemory && plan.launch)
    if (Value size = plan.launch.getDynamicSharedMemorySize();
        size && !getConstantIntValue(size))
      return emitError(plan.getLoc())
             << "the buffers of these loops go after the launch's dynamic "
                "shared memory; make its size a constant";
  return success();
}

LogicalResult heddle::layOutWorkgroup(Planning &state) {
  KernelPlan &plan = state.plan;
  plan.existingBytes = 0;
  if (plan.launch) {
    auto add = [&](int64_t bytes) {
      plan.existingBytes +=
          llvm::alignTo(bytes, plan.options.target->vectorBytes);
    };
    for (Value buffer : plan.launch.getWorkgroupAttributions())
      add(getBufferBytes(cast<MemRefType>(buffer.getType())).value_or(0));
    if (Value size = plan.launch.getDynamicSharedMemorySize())
      add(getConstantIntValue(size).value_or(0));
  }
  return Layout(plan).run();
}
