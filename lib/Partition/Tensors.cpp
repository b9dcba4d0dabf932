// Decides, by cost, which tensors are stored and which are computed where they
// are read. Each op is looked at a fixed number of times.

#include "Consumer.h"
#include "Fusion.h"
#include "Partition.h"
#include "heddle/Analysis/LoopTree.h"
#include "heddle/IR/Heddle.h"
#include "heddle/Schedule/Schedule.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include <deque>

using namespace mlir;
using namespace heddle;
using linalg::GenericOp;

/// These keep a kernel within its registers and parameters.
static constexpr int64_t kMaxOps = 256, kMaxInputs = 24;
/// Work of up to this cost may be done again for each element of a broadcast,
/// and any work in a consumer of up to this many points.
static constexpr int64_t kCheap = 8, kFewPoints = 65536;
/// Work of up to this cost may be done in this many places.
static constexpr int64_t kTrivial = 4;
static constexpr size_t kMaxCopies = 4;

namespace {
struct Budget {
  Consumer consumer;
  int64_t ops = 0;
  llvm::SmallDenseSet<std::pair<Value, AffineMap>> inputs = {};
};

/// One way in which a consumer reads a tensor.
struct Read {
  Budget *reader;
  Indices at;
  /// The operand under whose tests it happens, if any.
  const void *branch;

  bool operator==(const Read &other) const {
    return reader == other.reader && at == other.at && branch == other.branch;
  }
  AffineMap getMap() const {
    return AffineMap::get(reader->consumer.ranges.size(), 0, at,
                          reader->consumer.op->getContext());
  }
};

class BlockFusion {
public:
  explicit BlockFusion(Block &block) : block(block) {}
  void run();

private:
  void trace(Operation *op);
  bool isWorthAbsorbing(Operation *op, ArrayRef<Read> reads) const;
  void addReads(Operation *op, ArrayRef<Source> sources, const Read &outer);
  void decide(Operation *op);
  void moveEpilogues();

  Block &block;
  /// The ops that must read their operands where they stand.
  DenseSet<Operation *> unsteady;
  /// The ops that could share the kernel of a reduction before them.
  DenseSet<Operation *> epilogues;
  DenseMap<Value, SmallVector<Read, 1>> reads;
  /// The uses that need no stored tensor, if it can be looked through.
  DenseSet<OpOperand *> flexible;
  DenseSet<Operation *> absorbed;
  /// From the last to the first.
  std::deque<Budget> consumers;
};
} // namespace

/// In rough instructions for each element. Copies and casts are free.
static int64_t getCost(Operation *op) {
  int64_t cost = 0;
  if (auto generic = dyn_cast<GenericOp>(op))
    generic.getBody()->walk([&](Operation *nested) {
      if (isa<linalg::YieldOp, linalg::IndexOp, CastOpInterface>(nested))
        return;
      if (isa<arith::DivFOp, math::SqrtOp, math::RsqrtOp, tensor::ExtractOp>(
              nested))
        cost += kTrivial + 1;
      else if (isa<LoopLikeOpInterface>(nested) ||
               (isa_and_present<math::MathDialect>(nested->getDialect()) &&
                !isa<math::AbsFOp, math::AbsIOp, math::FmaOp, math::FloorOp>(
                    nested)))
        cost += 2 * kCheap;
      else
        ++cost;
    });
  return cost;
}

static int64_t countOps(Operation *op) {
  int64_t count = 0;
  op->walk([&](Operation *) { ++count; });
  return std::max<int64_t>(count - 2, op->getNumOperands() > 2);
}

static int64_t countAll(ArrayRef<int64_t> sizes) {
  return multiplyCounts(sizes,
                        llvm::to_vector(llvm::seq<unsigned>(sizes.size())));
}

static auto getLongDims(Value tensor) {
  return llvm::filter_to_vector(cast<ShapedType>(tensor.getType()).getShape(),
                                [](int64_t size) { return size != 1; });
}

/// Whether `read` comes back to elements, as a broadcast or a window does.
static bool isRepeated(const Read &read, Value tensor) {
  ArrayRef<int64_t> ranges = read.reader->consumer.ranges;
  int64_t points = countAll(ranges), elements = countAll(getLongDims(tensor));
  if (ShapedType::isStatic(points) && ShapedType::isStatic(elements))
    return points > elements && (!read.branch || points > 2 * elements);
  return ranges.size() > getLongDims(tensor).size();
}

/// Whether `op` makes narrower floats of wider ones.
static bool isNarrowing(Operation *op) {
  auto getWidth = [](Value value) {
    auto type = dyn_cast<FloatType>(getElementTypeOrSelf(value));
    return type ? type.getWidth() : 0;
  };
  unsigned width = getWidth(op->getResult(0));
  return width != 0 && llvm::any_of(op->getOperands(), [&](Value input) {
           return isa<TensorType>(input.getType()) && getWidth(input) > width;
         });
}

void BlockFusion::trace(Operation *op) {
  Derivation kind = getDerivation(op);
  bool keepsShape = isa<GenericOp>(op) || (kind == Derivation::View &&
                                           getLongDims(op->getOperand(0)) ==
                                               getLongDims(op->getResult(0)));
  for (Value input : getInputs(op)) {
    Operation *producer = input.getDefiningOp();
    if (!producer || !isa<TensorType>(input.getType()))
      continue;
    if (standsForBuffer(input))
      unsteady.insert(op);
    auto reduction = dyn_cast<GenericOp>(producer);
    if (keepsShape && (epilogues.contains(producer) ||
                       (reduction && reduction.getNumReductionLoops() != 0)))
      epilogues.insert(op);
  }
}

bool BlockFusion::isWorthAbsorbing(Operation *op, ArrayRef<Read> all) const {
  Value result = op->getResult(0);
  int64_t cost = getCost(op);
  // An update of a stored tensor touches less in place.
  if (auto insertion = dyn_cast<tensor::InsertSliceOp>(op)) {
    Operation *base = insertion.getDest().getDefiningOp();
    while (auto earlier = dyn_cast_if_present<tensor::InsertSliceOp>(base))
      base = earlier.getDest().getDefiningOp();
    if (!isa_and_present<GenericOp>(base) || base->getNumOperands() > 2)
      return false;
  }
  // Left to its readers, it would have the reduction store the wider floats.
  if (epilogues.contains(op) && isNarrowing(op))
    return false;
  if (cost != 0 && all.size() > 1) {
    auto isLarge = [&](Value input) {
      return isa<TensorType>(input.getType()) &&
             getLongDims(input).size() >=
                 std::max<size_t>(getLongDims(result).size(), 1);
    };
    if (cost > kTrivial || all.size() > kMaxCopies || epilogues.contains(op) ||
        llvm::count_if(cast<GenericOp>(op).getInputs(), isLarge) > 1)
      return false;
  }
  return llvm::all_of(all, [&](const Read &read) {
    const Budget &reader = *read.reader;
    int64_t points = countAll(reader.consumer.ranges);
    if (reader.ops + countOps(op) > kMaxOps ||
        (op->getNumOperands() > 2 &&
         reader.inputs.size() + op->getNumOperands() - 2 > kMaxInputs))
      return false;
    return cost == 0 || !isRepeated(read, result) ||
           (!epilogues.contains(op) &&
            (cost <= kCheap || (points >= 0 && points <= kFewPoints)));
  });
}

void BlockFusion::addReads(Operation *op, ArrayRef<Source> sources,
                           const Read &outer) {
  auto generic = dyn_cast<GenericOp>(op);
  for (auto [number, source] : llvm::enumerate(sources)) {
    if (!isa<TensorType>(source.tensor.getType()))
      continue;
    OpOperand &use = op->getOpOperand(number);
    flexible.insert(&use);
    if (generic && generic.getBody()->getArgument(number).use_empty())
      continue;
    Read read{outer.reader, source.at,
              getDerivation(op) == Derivation::Pieces ? &use : outer.branch};
    if (outer.reader->inputs.insert({source.tensor, read.getMap()}).second ||
        !llvm::is_contained(reads[source.tensor], read))
      reads[source.tensor].push_back(read);
  }
}

void BlockFusion::decide(Operation *op) {
  Derivation kind = getDerivation(op);
  auto generic = dyn_cast<GenericOp>(op);
  if (kind != Derivation::Opaque && !op->hasAttr(kConfigAttrName)) {
    Value result = op->getResult(0);
    SmallVector<Read, 1> own = reads.lookup(result);
    bool isNeeded = llvm::any_of(result.getUses(), [&](OpOperand &use) {
      return !flexible.contains(&use);
    });
    // With a loop of unknown size, nothing would keep a read within a slice.
    bool canLookThrough =
        isa<GenericOp, tensor::ExpandShapeOp, tensor::CollapseShapeOp>(op) ||
        llvm::none_of(own, [](const Read &read) {
          return ShapedType::isDynamicShape(read.reader->consumer.ranges);
        });
    // A view costs nothing, and so may stay for other uses. So may a fill.
    bool isFree =
        kind == Derivation::View ||
        (generic && generic.getNumDpsInputs() == 0 && getCost(op) == 0);
    if (canLookThrough && (isFree || !isNeeded) &&
        (kind == Derivation::View ||
         (!unsteady.contains(op) && isWorthAbsorbing(op, own)))) {
      absorbed.insert(op);
      if (generic && own.size() > 1)
        markRounded(generic);
      for (const Read &read : own) {
        read.reader->ops += kind == Derivation::View ? 0 : countOps(op);
        read.reader->inputs.erase({result, read.getMap()});
        addReads(op, findSources(op, read.at, read.reader->consumer.ranges),
                 read);
      }
      for (OpOperand &use : op->getOpOperands())
        if (isNeeded)
          flexible.erase(&use);
        else
          flexible.insert(&use);
      return;
    }
  }
  bool isConsumer =
      generic ? generic.hasPureTensorSemantics() &&
                    !llvm::is_contained(generic.getStaticLoopRanges(), 0)
              : isa<tensor::ConcatOp, tensor::PadOp>(op) &&
                    kind == Derivation::Pieces;
  if (!isConsumer)
    return;
  Budget &budget = consumers.emplace_back(Budget{Consumer(op), countOps(op)});
  addReads(op, budget.consumer.getSources(), {&budget, {}, nullptr});
}

/// Kernels are made of consecutive ops, so each epilogue goes right after the
/// last op that it needs.
void BlockFusion::moveEpilogues() {
  DenseMap<Operation *, std::pair<size_t, size_t>> places;
  SmallVector<Operation *> order =
      llvm::to_vector(llvm::make_pointer_range(block));
  for (auto [index, op] : llvm::enumerate(order)) {
    bool moves = op->getNumOperands() == 0
                     ? isa<tensor::EmptyOp>(op)
                     : epilogues.contains(op) && !unsteady.contains(op) &&
                           getDerivation(op) == Derivation::Computed;
    size_t place = moves ? 0 : index + 1;
    if (moves)
      for (Value input : getInputs(op))
        place = std::max(place, places.lookup(input.getDefiningOp()).first);
    places[op] = {place, index};
  }
  llvm::sort(order,
             [&](Operation *a, Operation *b) { return places[a] < places[b]; });
  for (Operation *op : order)
    op->moveBefore(&block, block.end());
}

void BlockFusion::run() {
  for (Operation &op : block)
    trace(&op);
  for (Operation &op : llvm::reverse(block))
    decide(&op);
  // From the last, since an op that is looked through must be as it was.
  for (const Budget &budget : consumers) {
    Operation *old = budget.consumer.op;
    bool isEpilogue = epilogues.erase(old), isUnsteady = unsteady.erase(old);
    Operation *rebuilt = budget.consumer.rebuild(absorbed);
    epilogues.erase(rebuilt);
    if (isEpilogue && !isUnsteady)
      epilogues.insert(rebuilt);
  }
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
  moveEpilogues();
}

void heddle::fuseTensorOps(Operation *root) {
  normalizeTensorOps(root);
  // Inner blocks first, since an op that is left unused goes with its blocks.
  SmallVector<Block *> blocks = findHostBlocks(root);
  for (Block *block : llvm::reverse(blocks))
    BlockFusion(*block).run();
}
