#include "Grouping.h"

#include "Analysis/Aliasing.h"
#include "Sizes.h"
#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"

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

Operation *heddle::findCombiner(LinalgOp op, OpOperand &output) {
  BlockArgument accumulator = op.getMatchingBlockArgument(&output);
  Operation *combiner =
      op.getMatchingYieldValue(&output)->get().getDefiningOp();
  if (!combiner || combiner->getBlock() != op.getBlock() ||
      !Combiner::match(combiner) ||
      llvm::count(combiner->getOperands(), accumulator) != 1)
    return nullptr;
  llvm::SetVector<Value> sources;
  sources.insert(combiner->getOperand(combiner->getOperand(0) == accumulator));
  for (size_t next = 0; next < sources.size(); ++next)
    if (Operation *source = sources[next].getDefiningOp();
        source && source->getBlock() == op.getBlock())
      sources.insert_range(getInputs(source));
  bool isFree = llvm::none_of(op.getRegionOutputArgs(), [&](Value argument) {
    return sources.contains(argument);
  });
  return isFree ? combiner : nullptr;
}

/// Whether `map` gives each value of `loop` elements of its own.
static bool tellsApart(AffineMap map, unsigned loop) {
  return llvm::any_of(map.getResults(), [&](AffineExpr index) {
    // What is left without the loop's term must be a constant.
    AffineExpr dim = getAffineDimExpr(loop, map.getContext());
    auto at = [&](int64_t value) {
      return dyn_cast<AffineConstantExpr>(
          index.replace(dim, getAffineConstantExpr(value, map.getContext())));
    };
    AffineConstantExpr first = at(0), second = at(1);
    return first && second && first != second &&
           index ==
               dim * (second.getValue() - first.getValue()) + first.getValue();
  });
}

bool heddle::conflictsWithItself(LinalgOp op) {
  for (OpOperand &output : op.getDpsInitsMutable()) {
    AffineMap map = op.getMatchingIndexingMap(&output);
    for (unsigned loop : getLoops(op, /*reducing=*/false))
      if (!tellsApart(map, loop))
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
  Dims loops = getLoops(op, /*reducing=*/true);
  bool hasTotal = false, isScan = false;
  for (OpOperand &output : op.getDpsInitsMutable()) {
    Ref ref{output.get(), op.getMatchingIndexingMap(&output)};
    if (loops.empty())
      continue;
    if (llvm::count(op->getOperands(), output.get()) != 1)
      return false;
    if ((ref.getDims() & toSet(loops)) != 0) {
      isScan = true;
      if (!llvm::all_of(
              loops, [&](unsigned loop) { return tellsApart(ref.map, loop); }))
        return false;
    } else if (!(hasTotal = findCombiner(op, output))) {
      return false;
    }
  }
  // The order of a scan's points must be that of one loop.
  return loops.empty() || (hasTotal && (!isScan || loops.size() == 1));
}

/// The dimensions of buffers that `loop` indexes directly.
static SmallVector<std::pair<Value, unsigned>> findPlaces(LinalgOp op,
                                                          unsigned loop) {
  SmallVector<std::pair<Value, unsigned>> places;
  for (OpOperand &operand : getBuffers(op))
    if (std::optional<unsigned> dim =
            op.getMatchingIndexingMap(&operand).getResultPosition(
                getAffineDimExpr(loop, op.getContext())))
      places.emplace_back(operand.get(), *dim);
  return places;
}

static Fusion::Extent getExtent(LinalgOp op, unsigned loop) {
  auto places = findPlaces(op, loop);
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
    auto places = findPlaces(member.op, loop);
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

/// Whether `other` touches each element that `writer` writes for the same point
/// or row, or not at all.
bool OpGroup::staysWithinPoints(const Member &writer,
                                const Member &other) const {
  Values reads = getBodyReads(other.op);
  for (OpOperand &output : writer.op.getDpsInitsMutable()) {
    for (OpOperand &operand : getBuffers(other.op))
      if (operand.get() == output.get()
              ? getRef(other, operand).map != getRef(writer, output).map
              : findOverlap(operand.get(), output.get()) != Overlap::None)
        return false;
    for (Value buffer : reads)
      if (findOverlap(buffer, output.get()) != Overlap::None)
        return false;
  }
  return true;
}

bool OpGroup::add(LinalgOp op, bool isBefore) {
  Member member{op, {}};
  for (int64_t size : op.getStaticLoopRanges())
    member.loops.push_back(size == 1 ? getAffineConstantExpr(0, op.getContext())
                                     : AffineExpr());
  matchByBuffers(member);
  if (!matchBySizes(member) || !fits(member) ||
      !llvm::all_of(members, [&](const Member &other) {
        return staysWithinPoints(member, other) &&
               staysWithinPoints(other, member);
      }))
    return false;
  members.insert(isBefore ? members.begin() : members.end(), member);
  return true;
}

SmallVector<Operation *> OpGroup::getOps() const {
  return llvm::map_to_vector(
      members, [](const Member &member) { return member.op.getOperation(); });
}

Location OpGroup::getLoc() const {
  for (const Member &member : members)
    if (member.op.getNumReductionLoops() != 0)
      return member.op.getLoc();
  return members.back().op.getLoc();
}

bool heddle::isOnlyUsedBy(Value buffer, ArrayRef<Operation *> ops) {
  return buffer.getDefiningOp<memref::AllocOp>() &&
         llvm::all_of(buffer.getUsers(), [&](Operation *user) {
           return isa<memref::DimOp, memref::DeallocOp>(user) ||
                  llvm::is_contained(ops, user);
         });
}

void OpGroup::fuse(Fusion &fusion) const {
  fusion.extents = extents;
  fusion.parallelDims = parallelDims;
  fusion.reductionDims = reductionDims;
  OpBuilder builder(members.front().op.getContext());
  builder.setInsertionPointToEnd(&fusion.body);
  llvm::MapVector<std::pair<Value, AffineMap>, Value> contents;
  llvm::SetVector<std::pair<Value, AffineMap>> written;

  for (const Member &member : members) {
    LinalgOp op = member.op;
    auto addLeaf = [&](Type type) -> Value {
      return fusion.body.addArgument(type, op.getLoc());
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
        fusion.loads[content = addLeaf(argument.getType())] = ref;
      mapping.map(argument, content);
    }
    auto reduces = [&](OpOperand &output) {
      return !getLoops(op, /*reducing=*/true).empty() &&
             !fusion.isWithinRow(getRef(member, output));
    };
    for (OpOperand &output : op.getDpsInitsMutable())
      if (Value total = op.getMatchingBlockArgument(&output); reduces(output))
        mapping.map(total, addLeaf(total.getType()));
    for (Operation &nested : op.getBlock()->without_terminator())
      builder.clone(nested, mapping);
    for (OpOperand &output : op.getDpsInitsMutable()) {
      Ref ref = getRef(member, output);
      Value &content = contents[{ref.buffer, ref.map}];
      Value result =
          mapping.lookupOrDefault(op.getMatchingYieldValue(&output)->get());
      if (reduces(output)) {
        Operation *combiner = result.getDefiningOp();
        Value before = mapping.lookup(op.getMatchingBlockArgument(&output));
        result = fusion.running[before] = addLeaf(result.getType());
        fusion.reductions[result] = {
            *Combiner::match(combiner), content,
            combiner->getOperand(combiner->getOperand(0) == before)};
      }
      content = result;
      written.insert({ref.buffer, ref.map});
    }
    // What is left of a `linalg.index` is a leaf, or a constant.
    fusion.body.walk([&](linalg::IndexOp index) {
      Value replacement;
      if (auto dim = dyn_cast<AffineDimExpr>(member.loops[index.getDim()])) {
        fusion.indices[replacement = addLeaf(index.getType())] =
            dim.getPosition();
      } else {
        OpBuilder before(index);
        replacement = arith::ConstantIndexOp::create(before, op.getLoc(), 0);
      }
      index.replaceAllUsesWith(replacement);
      for (auto &[key, content] : contents)
        if (content == index)
          content = replacement;
      for (auto &[result, reduction] : fusion.reductions)
        if (reduction.term == index)
          reduction.term = replacement;
      index.erase();
    });
  }

  // A temporary whose old content is read may carry it around a host loop.
  auto store = [&](function_ref<bool(Value)> isNeeded) {
    fusion.stores.clear();
    for (auto [buffer, map] : written)
      if (isNeeded(buffer))
        fusion.stores.push_back({contents[{buffer, map}], {buffer, map}});
  };
  store([](Value) { return true; });
  fusion.prune();
  store([&](Value buffer) {
    return !isOnlyUsedBy(buffer, getOps()) ||
           llvm::any_of(fusion.loads, [&](const auto &load) {
             return load.second.buffer == buffer;
           });
  });
  fusion.prune();
  // Each sweep that needs a product may compute it again.
  for (auto product : fusion.body.getOps<arith::MulFOp>())
    if (product->getResult(0).getNumUses() +
            llvm::count(llvm::make_first_range(fusion.stores),
                        product.getResult()) >
        1)
      product->setAttr(kRoundedAttrName, builder.getUnitAttr());
}
