#include "Grouping.h"

#include "Buffers.h"
#include "Sizes.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace heddle;
using linalg::LinalgOp;

/// Keeps sets of dimensions within their bits, with one to spare for slices.
static constexpr unsigned kMaxDims = 63;

static bool isBuffer(const OpOperand &operand) {
  return isa<MemRefType>(operand.get().getType());
}

static auto getBuffers(LinalgOp op) {
  return llvm::make_filter_range(op->getOpOperands(), isBuffer);
}

/// The buffers that the body of `op` reads by itself.
static Values getBodyReads(LinalgOp op) {
  Values buffers;
  op.getBlock()->walk([&](MemoryEffectOpInterface nested) {
    SmallVector<MemoryEffects::EffectInstance> effects;
    nested.getEffects(effects);
    for (const MemoryEffects::EffectInstance &effect : effects)
      if (isa_and_present<MemRefType>(
              effect.getValue() ? effect.getValue().getType() : Type()))
        buffers.push_back(effect.getValue());
  });
  return buffers;
}

/// The loops of `op` of one kind, without those of a single iteration.
static Dims getLoops(LinalgOp op, bool reducing) {
  Dims loops;
  for (auto [loop, size, kind] :
       llvm::enumerate(op.getStaticLoopRanges(), op.getIteratorTypesArray()))
    if (size != 1 && (kind == utils::IteratorType::reduction) == reducing)
      loops.push_back(loop);
  return loops;
}

/// The op through which `accumulator` alone reaches the result in its place.
static Operation *findCombiner(LinalgOp op, OpOperand &output) {
  BlockArgument accumulator = op.getMatchingBlockArgument(&output);
  Operation *combiner =
      op.getMatchingYieldValue(&output)->get().getDefiningOp();
  bool matches = combiner && accumulator.hasOneUse() && combiner->hasOneUse() &&
                 *accumulator.user_begin() == combiner &&
                 Combiner::match(combiner);
  return matches ? combiner : nullptr;
}

bool heddle::conflictsWithItself(LinalgOp op) {
  for (OpOperand &output : op.getDpsInitsMutable()) {
    AffineMap map = op.getMatchingIndexingMap(&output);
    for (unsigned loop : getLoops(op, /*reducing=*/false))
      if (!map.getResultPosition(getAffineDimExpr(loop, op.getContext())))
        return true;
    for (OpOperand &other : getBuffers(op))
      if (findOverlap(output.get(), other.get()) == Overlap::Likely &&
          (other.get() != output.get() ||
           op.getMatchingIndexingMap(&other) != map))
        return true;
    for (Value buffer : getBodyReads(op))
      if (findOverlap(output.get(), buffer) == Overlap::Likely)
        return true;
  }
  return false;
}

bool heddle::isFusable(LinalgOp op) {
  if (op.getNumLoops() > kMaxDims || conflictsWithItself(op) ||
      !llvm::all_of(*op.getBlock(), [](Operation &x) { return onlyReads(&x); }))
    return false;
  DimSet reducing = toSet(getLoops(op, /*reducing=*/true));
  return llvm::all_of(op.getDpsInitsMutable(), [&](OpOperand &output) {
    Ref ref{output.get(), op.getMatchingIndexingMap(&output)};
    return ref.map.isProjectedPermutation(/*allowZeroInResults=*/true) &&
           (reducing == 0 ||
            ((ref.getDims() & reducing) == 0 && findCombiner(op, output) &&
             llvm::count(op->getOperands(), output.get()) == 1));
  });
}

static Fusion::Extent getExtent(LinalgOp op, unsigned loop) {
  SmallVector<std::pair<Value, unsigned>> places;
  op.mapIterationSpaceDimToAllOperandDims(loop, places);
  for (auto [buffer, dim] : places)
    if (Fusion::Extent extent{buffer, dim};
        ShapedType::isStatic(extent.getStatic()))
      return extent;
  return {places.front().first, places.front().second};
}

OpGroup::OpGroup(LinalgOp anchor) {
  Member &member = members.emplace_back(Member{anchor, {}});
  member.loops.assign(anchor.getNumLoops(),
                      getAffineConstantExpr(0, anchor.getContext()));
  for (bool reducing : {false, true})
    for (unsigned loop : getLoops(anchor, reducing)) {
      (reducing ? reductionDims : parallelDims).push_back(extents.size());
      member.loops[loop] =
          getAffineDimExpr(extents.size(), anchor.getContext());
      extents.push_back(getExtent(anchor, loop));
    }
}

Ref OpGroup::getRef(const Member &member, OpOperand &operand) const {
  return {operand.get(),
          member.op.getMatchingIndexingMap(&operand).replaceDimsAndSymbols(
              member.loops, {}, extents.size(), 0)};
}

/// Gives loops the dimensions by which the group indexes the same buffers.
void OpGroup::matchByBuffers(Member &member) const {
  // What is written must match, so it goes first.
  for (bool written : {true, false})
    for (OpOperand &own : getBuffers(member.op))
      for (const Member &other : members)
        for (OpOperand &theirs : getBuffers(other.op)) {
          if (own.get() != theirs.get() ||
              written !=
                  (member.op.isDpsInit(&own) || other.op.isDpsInit(&theirs)))
            continue;
          for (auto [mine, known] :
               llvm::zip(member.op.getMatchingIndexingMap(&own).getResults(),
                         getRef(other, theirs).map.getResults()))
            if (auto loop = dyn_cast<AffineDimExpr>(mine);
                loop && isa<AffineDimExpr>(known) &&
                !member.loops[loop.getPosition()] &&
                !llvm::is_contained(member.loops, known))
              member.loops[loop.getPosition()] = known;
        }
}

/// Gives each loop that is left the first free dimension of the same size.
bool OpGroup::matchBySizes(Member &member) const {
  DenseMap<AffineExpr, DenseSet<SizeKey>> keys;
  for (const Member &other : members)
    for (OpOperand &operand : getBuffers(other.op))
      for (auto [dim, expr] :
           llvm::enumerate(getRef(other, operand).map.getResults()))
        keys[expr].insert(getSizeKey(operand.get(), dim));
  for (auto [loop, expr] : llvm::enumerate(member.loops)) {
    SmallVector<std::pair<Value, unsigned>> places;
    member.op.mapIterationSpaceDimToAllOperandDims(loop, places);
    for (unsigned dim = 0; !expr && dim < extents.size(); ++dim) {
      AffineExpr free = getAffineDimExpr(dim, member.op.getContext());
      if (!llvm::is_contained(member.loops, free) &&
          llvm::any_of(places, [&](const auto &place) {
            return keys[free].contains(getSizeKey(place.first, place.second));
          }))
        expr = free;
    }
    if (!expr)
      return false;
  }
  return true;
}

/// Whether `member` works on each row, or on each point, or reduces each row.
bool OpGroup::fits(const Member &member) const {
  auto getCovered = [&](bool reducing) {
    DimSet set = 0;
    for (unsigned loop : getLoops(member.op, reducing))
      set |= toSet(cast<AffineDimExpr>(member.loops[loop]).getPosition());
    return set;
  };
  DimSet parallel = getCovered(false), reduced = getCovered(true);
  DimSet rows = toSet(parallelDims), columns = toSet(reductionDims);
  return reduced == 0 ? parallel == rows || parallel == (rows | columns)
                      : parallel == rows && reduced == columns;
}

/// Whether each element that is written is touched for one point or row alone.
bool OpGroup::staysWithinPoints() const {
  for (const Member &writer : members)
    for (OpOperand &output : writer.op.getDpsInitsMutable())
      for (const Member &other : members) {
        if (&other == &writer)
          continue;
        for (OpOperand &operand : getBuffers(other.op))
          if (operand.get() == output.get()
                  ? getRef(other, operand).map != getRef(writer, output).map
                  : findOverlap(operand.get(), output.get()) != Overlap::None)
            return false;
        for (Value buffer : getBodyReads(other.op))
          if (findOverlap(buffer, output.get()) != Overlap::None)
            return false;
      }
  return true;
}

std::optional<OpGroup> OpGroup::with(LinalgOp op) const {
  Member member{op, {}};
  for (int64_t size : op.getStaticLoopRanges())
    member.loops.push_back(size == 1 ? getAffineConstantExpr(0, op.getContext())
                                     : AffineExpr());
  matchByBuffers(member);
  if (!matchBySizes(member) || !fits(member))
    return std::nullopt;
  OpGroup grown = *this;
  grown.members.insert(op->isBeforeInBlock(members.front().op)
                           ? grown.members.begin()
                           : grown.members.end(),
                       member);
  return grown.staysWithinPoints() ? std::optional(grown) : std::nullopt;
}

/// Whether nothing but the group can see what it leaves in `buffer`.
bool OpGroup::isTemporary(Value buffer) const {
  return buffer.getDefiningOp<memref::AllocOp>() &&
         llvm::all_of(buffer.getUsers(), [&](Operation *user) {
           return isa<memref::DimOp, memref::DeallocOp>(user) ||
                  llvm::any_of(members, [&](const Member &member) {
                    return member.op == user;
                  });
         });
}

std::unique_ptr<Fusion> OpGroup::fuse() const {
  auto fusion = std::make_unique<Fusion>();
  fusion->extents = extents;
  fusion->parallelDims = parallelDims;
  fusion->reductionDims = reductionDims;
  OpBuilder builder(members.front().op.getContext());
  builder.setInsertionPointToEnd(&fusion->body);
  llvm::MapVector<std::pair<Value, AffineMap>, Value> contents;
  llvm::SetVector<std::pair<Value, AffineMap>> written;

  for (const Member &member : members) {
    LinalgOp op = member.op;
    auto addLeaf = [&](Type type) -> Value {
      return fusion->body.addArgument(type, op.getLoc());
    };
    IRMapping mapping;
    for (OpOperand *operand : op.getOpOperandsMatchingBBargs()) {
      BlockArgument argument = op.getMatchingBlockArgument(operand);
      if (!isBuffer(*operand)) {
        mapping.map(argument, operand->get());
        continue;
      }
      Ref ref = getRef(member, *operand);
      Value &content = contents[{ref.buffer, ref.map}];
      if (!content)
        fusion->loads[content = addLeaf(argument.getType())] = ref;
      mapping.map(argument, content);
    }
    for (Operation &nested : op.getBlock()->without_terminator())
      builder.clone(nested, mapping);
    bool reduces = !getLoops(op, /*reducing=*/true).empty();
    for (OpOperand &output : op.getDpsInitsMutable()) {
      Ref ref = getRef(member, output);
      Value &content = contents[{ref.buffer, ref.map}];
      Value result =
          mapping.lookupOrDefault(op.getMatchingYieldValue(&output)->get());
      if (reduces) {
        Operation *combiner = result.getDefiningOp();
        Value term =
            combiner->getOperand(1 - op.getMatchingBlockArgument(&output)
                                         .use_begin()
                                         ->getOperandNumber());
        result = addLeaf(result.getType());
        fusion->reductions[result] = {*Combiner::match(combiner), content,
                                      term};
      }
      content = result;
      written.insert({ref.buffer, ref.map});
    }
    // What is left of a `linalg.index` is a leaf, or a constant.
    fusion->body.walk([&](linalg::IndexOp index) {
      Value replacement;
      if (auto dim = dyn_cast<AffineDimExpr>(member.loops[index.getDim()])) {
        fusion->indices[replacement = addLeaf(index.getType())] =
            dim.getPosition();
      } else {
        OpBuilder before(index);
        replacement = arith::ConstantIndexOp::create(before, op.getLoc(), 0);
      }
      index.replaceAllUsesWith(replacement);
      for (auto &[key, content] : contents)
        if (content == index)
          content = replacement;
      for (auto &[result, reduction] : fusion->reductions)
        if (reduction.term == index)
          reduction.term = replacement;
      index.erase();
    });
  }

  // A temporary whose old content is read may carry it around a host loop.
  auto store = [&](function_ref<bool(Value)> isNeeded) {
    fusion->stores.clear();
    for (auto [buffer, map] : written)
      if (isNeeded(buffer))
        fusion->stores.push_back({contents[{buffer, map}], {buffer, map}});
  };
  store([](Value) { return true; });
  fusion->prune();
  store([&](Value buffer) {
    return !isTemporary(buffer) ||
           llvm::any_of(fusion->loads, [&](const auto &load) {
             return load.second.buffer == buffer;
           });
  });
  fusion->prune();
  return fusion;
}
