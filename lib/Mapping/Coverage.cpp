// Two proofs: the write names what the read names, or, where all bounds are
// constant, a list of the elements.

#include "Coverage.h"
#include "Analysis/Evaluation.h"
#include "BufferUses.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "llvm/ADT/BitVector.h"

using namespace mlir;
using namespace heddle;

static constexpr int64_t kMaxSteps = 1 << 20;

namespace {
/// A part of a buffer, whose sizes are those of the last dimensions.
struct Box {
  Value buffer;
  SmallVector<OpFoldResult> offsets, sizes;
};

/// Lists the elements of `root` that an op touches in the loops around it.
struct Lister {
  Value root;
  llvm::BitVector elements;
  DenseMap<Value, int64_t> indices = DenseMap<Value, int64_t>();
  int64_t steps = 0;

  std::optional<int64_t> get(OpFoldResult value);
  bool addElement(Value buffer, ArrayRef<int64_t> at);
  bool addBox(const Box &box);
  bool add(const Box &box, ArrayRef<Value> variables,
           ArrayRef<std::array<OpFoldResult, 3>> bounds);
};
} // namespace

/// The part of its buffer that `use` touches, all of it if it writes.
static std::optional<Box> findBox(OpOperand &use, bool writes) {
  Operation *op = use.getOwner();
  auto type = dyn_cast<MemRefType>(use.get().getType());
  if (!type)
    return std::nullopt;
  Builder builder(op);
  Box box{use.get(),
          {},
          SmallVector<OpFoldResult>(type.getRank(), builder.getIndexAttr(1))};
  auto at = [&](ValueRange indices, ArrayRef<int64_t> shape) {
    box.offsets = getAsOpFoldResult(indices);
    for (auto [size, length] :
         llvm::zip(llvm::reverse(box.sizes), llvm::reverse(shape)))
      size = builder.getIndexAttr(length);
    return box;
  };
  if (std::optional<MutableOperandRange> indices = getIndices(use)) {
    auto vector = dyn_cast<VectorType>(writes ? op->getOperand(0).getType()
                                              : op->getResult(0).getType());
    return at(OperandRange(*indices), vector && vector != type.getElementType()
                                          ? vector.getShape()
                                          : ArrayRef<int64_t>());
  }
  if (auto transfer = dyn_cast<VectorTransferOpInterface>(op);
      transfer && !transfer.getMask() &&
      !isa<vector::MaskOp>(op->getParentOp()) &&
      transfer.getPermutationMap().isMinorIdentity() &&
      !transfer.hasOutOfBoundsDim())
    return at(transfer.getIndices(), transfer.getVectorType().getShape());
  auto work = dyn_cast<linalg::LinalgOp>(op);
  if (writes && !isa<memref::CopyOp>(op) &&
      !(work && work.getMatchingIndexingMap(&use).isPermutation()))
    return std::nullopt;
  // No offsets stand for the whole.
  return Box{use.get(), {}, {}};
}

static bool isViewOf(Value view, Value buffer) {
  while (view != buffer) {
    auto part = view.getDefiningOp<memref::SubViewOp>();
    if (!part)
      return false;
    view = part.getSource();
  }
  return true;
}

static Value findSource(Value view) {
  while (auto part = view.getDefiningOp<memref::SubViewOp>())
    view = part.getSource();
  return view;
}

std::optional<int64_t> Lister::get(OpFoldResult value) {
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return constant;
  if (auto found = indices.find(cast<Value>(value)); found != indices.end())
    return found->second;
  auto result = dyn_cast<OpResult>(cast<Value>(value));
  if (!result || ++steps > kMaxSteps)
    return std::nullopt;
  SmallVector<int64_t> operands;
  for (Value operand : result.getOwner()->getOperands()) {
    std::optional<int64_t> known = get(operand);
    if (!known)
      return std::nullopt;
    operands.push_back(*known);
  }
  return evaluate(result, operands);
}

bool Lister::addElement(Value buffer, ArrayRef<int64_t> at) {
  if (buffer == root) {
    int64_t number = 0;
    for (auto [index, size] :
         llvm::zip(at, cast<MemRefType>(root.getType()).getShape()))
      number = number * size + index;
    if (number < 0 || number >= elements.size())
      return false;
    elements.set(number);
    return true;
  }
  auto view = buffer.getDefiningOp<memref::SubViewOp>();
  llvm::SmallBitVector dropped = view.getDroppedDims();
  SmallVector<int64_t> outer;
  for (auto [dim, offset, stride] :
       llvm::enumerate(view.getMixedOffsets(), view.getMixedStrides())) {
    std::optional<int64_t> start = get(offset), step = get(stride);
    if (!start || !step)
      return false;
    outer.push_back(*start + (dropped[dim] ? 0 : *step * at.consume_front()));
  }
  return addElement(view.getSource(), outer);
}

bool Lister::addBox(const Box &box) {
  SmallVector<OpFoldResult> lengths = box.sizes;
  if (auto view = box.buffer.getDefiningOp<memref::SubViewOp>();
      view && box.offsets.empty()) {
    for (auto [dim, size] : llvm::enumerate(view.getMixedSizes()))
      if (!view.getDroppedDims()[dim])
        lengths.push_back(size);
  } else if (box.offsets.empty()) {
    elements.set();
    return true;
  }
  SmallVector<int64_t> starts, sizes;
  for (auto [dim, length] : llvm::enumerate(lengths)) {
    std::optional<int64_t> size = get(length),
                           start =
                               box.offsets.empty() ? 0 : get(box.offsets[dim]);
    if (!size || !start)
      return false;
    starts.push_back(*start);
    sizes.push_back(std::max<int64_t>(*size, 0));
  }
  for (int64_t number = 0; number < llvm::product_of(sizes); ++number) {
    SmallVector<int64_t> at = starts;
    int64_t rest = number;
    for (auto [index, size] : llvm::zip(at, sizes))
      index += std::exchange(rest, rest / size) % size;
    if (++steps > kMaxSteps || !addElement(box.buffer, at))
      return false;
  }
  return true;
}

bool Lister::add(const Box &box, ArrayRef<Value> variables,
                 ArrayRef<std::array<OpFoldResult, 3>> bounds) {
  if (variables.empty())
    return addBox(box);
  std::optional<int64_t> first = get(bounds[0][0]), end = get(bounds[0][1]),
                         step = get(bounds[0][2]);
  if (!first || !end || !step || *step < 1)
    return false;
  bool isKnown = true;
  for (int64_t index = *first; isKnown && index < *end; index += *step) {
    indices[variables[0]] = index;
    isKnown = ++steps < kMaxSteps &&
              add(box, variables.drop_front(), bounds.drop_front());
  }
  indices.erase(variables[0]);
  return isKnown;
}

/// What `box` covers over all passes of the loops between `op` and `block`.
static std::optional<llvm::BitVector>
listElements(const Box &box, Operation *op, Block *block, bool writes) {
  Value root = findSource(box.buffer);
  auto type = cast<MemRefType>(root.getType());
  if (!type.hasStaticShape() || type.getNumElements() > kMaxSteps)
    return std::nullopt;
  SmallVector<Value> variables;
  SmallVector<std::array<OpFoldResult, 3>> bounds;
  for (; op->getBlock() != block; op = op->getParentOp()) {
    auto loop = dyn_cast<LoopLikeOpInterface>(op->getParentOp());
    if (!loop) {
      // A branch makes a read smaller, and a write unsure.
      if (writes)
        return std::nullopt;
      continue;
    }
    auto ivs = loop.getLoopInductionVars();
    auto lbs = loop.getLoopLowerBounds(), ubs = loop.getLoopUpperBounds(),
         steps = loop.getLoopSteps();
    if (!ivs || !lbs || !ubs || !steps)
      return std::nullopt;
    for (auto [iv, lb, ub, step] : llvm::zip(*ivs, *lbs, *ubs, *steps)) {
      variables.insert(variables.begin(), iv);
      bounds.insert(bounds.begin(), {lb, ub, step});
    }
  }
  Lister lister{root, llvm::BitVector(type.getNumElements())};
  return lister.add(box, variables, bounds) ? std::optional(lister.elements)
                                            : std::nullopt;
}

bool heddle::isCovered(OpOperand &read, ArrayRef<OpOperand *> writes) {
  std::optional<Box> wanted = findBox(read, /*writes=*/false);
  if (!wanted)
    return false;
  Value root = findSource(read.get());
  llvm::BitVector written;
  for (OpOperand *write : writes) {
    Operation *earlier = write->getOwner();
    while (!earlier->getBlock()->findAncestorOpInBlock(*read.getOwner()))
      earlier = earlier->getParentOp();
    Block *block = earlier->getBlock();
    std::optional<Box> box = findBox(*write, /*writes=*/true);
    if (!box || !earlier->isBeforeInBlock(
                    block->findAncestorOpInBlock(*read.getOwner())))
      continue;
    if (earlier == write->getOwner() &&
        (box->offsets.empty()
             ? isViewOf(read.get(), box->buffer)
             : box->buffer == read.get() && box->offsets == wanted->offsets &&
                   box->sizes == wanted->sizes))
      return true;
    std::optional<llvm::BitVector> elements =
        findSource(box->buffer) == root
            ? listElements(*box, write->getOwner(), block, /*writes=*/true)
            : std::nullopt;
    if (!elements)
      continue;
    written |= *elements;
    std::optional<llvm::BitVector> needed =
        listElements(*wanted, read.getOwner(), block, /*writes=*/false);
    if (written.all() || (needed && !needed->test(written)))
      return true;
  }
  return false;
}
