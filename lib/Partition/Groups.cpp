// Decides which consecutive linalg ops share a kernel.

#include "Grouping.h"
#include "Structure.h"
#include "heddle/IR/Heddle.h"

using namespace mlir;
using namespace heddle;
using linalg::LinalgOp;

/// These bound the time that grouping takes, and the registers and parameters
/// of a kernel.
static constexpr size_t kMaxMembers = 32, kMaxBodyOps = 512, kMaxBuffers = 48;

static bool reduces(Operation *op) {
  return cast<LinalgOp>(op).getNumReductionLoops() != 0;
}

static bool isWithinLimits(ArrayRef<Operation *> ops) {
  size_t bodyOps = 0;
  DenseSet<Value> operands;
  llvm::SmallDenseSet<Attribute> configs;
  for (Operation *op : ops) {
    bodyOps += cast<LinalgOp>(op).getBlock()->getOperations().size();
    operands.insert_range(op->getOperands());
    if (Attribute config = op->getAttr(kConfigAttrName))
      configs.insert(config);
  }
  return ops.size() <= kMaxMembers && bodyOps <= kMaxBodyOps &&
         operands.size() <= kMaxBuffers && configs.size() <= 1;
}

/// The ops at the front of `ops` that join a group together. A reduction brings
/// those that set its outputs up, which no other kernel should store.
static size_t countUnit(ArrayRef<Operation *> ops) {
  ArrayRef<Operation *> near = ops.take_front(kMaxMembers);
  const auto *reduction = llvm::find_if(near, reduces);
  bool isSetUp =
      reduction != near.end() &&
      std::all_of(near.begin(), reduction, [&](Operation *op) {
        return llvm::is_contained(cast<LinalgOp>(*reduction).getDpsInits(),
                                  cast<LinalgOp>(op).getDpsInits().front());
      });
  return isSetUp ? reduction - near.begin() + 1 : 1;
}

/// Grows a group from `ops[anchor]`, and returns where it starts in `ops`.
static size_t grow(OpGroup &group, ArrayRef<Operation *> ops, size_t anchor) {
  Fusion alone;
  group.fuse(alone);
  Structure structure = classify(alone);
  size_t first = anchor, end = anchor + 1;
  auto absorb = [&](size_t from, size_t to) {
    OpGroup grown = group;
    if (!isWithinLimits(ops.slice(from, to - from)) ||
        (from < first && !grown.add(cast<LinalgOp>(ops[from]), true)))
      return false;
    for (Operation *op : ops.slice(end, to - end))
      if (!grown.add(cast<LinalgOp>(op), /*isBefore=*/false))
        return false;
    Fusion fusion;
    grown.fuse(fusion);
    if (!keepsStructure(structure, fusion))
      return false;
    std::tie(group, first, end) = std::tie(grown, from, to);
    return true;
  };
  while (first != 0 && absorb(first - 1, end))
    ;
  while (end != ops.size() &&
         absorb(first, end + countUnit(ops.drop_front(end))))
    ;
  return first;
}

std::vector<OpGroup> heddle::findGroups(ArrayRef<Operation *> ops) {
  std::vector<OpGroup> groups;
  for (bool hasReduction = true; !ops.empty();) {
    // A reduction decides the shape of its kernel, so groups grow from those.
    size_t anchor =
        hasReduction ? llvm::find_if(ops, reduces) - ops.begin() : 0;
    if (anchor == ops.size())
      std::tie(hasReduction, anchor) = std::pair(false, 0);
    OpGroup group(cast<LinalgOp>(ops[anchor]));
    size_t first = grow(group, ops, anchor);
    llvm::append_range(groups, findGroups(ops.take_front(first)));
    ops = ops.drop_front(first + group.getOps().size());
    groups.push_back(std::move(group));
  }
  return groups;
}
