#include "Fusion.h"

#include "Buffers.h"
#include "Lanes.h"

using namespace mlir;
using namespace heddle;

DimSet heddle::toSet(ArrayRef<unsigned> dims) {
  DimSet set = 0;
  for (unsigned dim : dims)
    set |= DimSet{1} << dim;
  return set;
}

void heddle::makeFastest(Dims &dims, std::optional<unsigned> dim) {
  if (auto *found = llvm::find(dims, dim); found != dims.end())
    std::rotate(found, found + 1, dims.end());
}

DimSet Ref::getDims() const {
  DimSet set = 0;
  for (unsigned dim = 0; dim < map.getNumDims(); ++dim)
    if (map.isFunctionOfDim(dim))
      set |= toSet(dim);
  return set;
}

std::optional<unsigned> Ref::getDensestDim() const {
  std::optional<unsigned> position = heddle::getDensestDim(buffer);
  if (auto dim = position ? dyn_cast<AffineDimExpr>(map.getResult(*position))
                          : nullptr)
    return dim.getPosition();
  return std::nullopt;
}

static int64_t countUses(AffineMap map, unsigned dim) {
  return llvm::count_if(map.getResults(), [&](AffineExpr result) {
    return result.isFunctionOfDim(dim);
  });
}

bool Ref::isDenseAlong(unsigned dim) const {
  return hasDenseRows(buffer) && countUses(map, dim) == 1 &&
         map.getResults().back() == getAffineDimExpr(dim, map.getContext());
}

Fusion::Traits Fusion::getTraits(Value value) const {
  if (value.getParentBlock() != &body)
    return {};
  if (auto found = traits.find(value); found != traits.end())
    return found->second;
  Traits result;
  auto add = [&](Value input) {
    Traits own = getTraits(input);
    result.dims |= own.dims;
    result.sweeps = std::max(result.sweeps, own.sweeps);
    result.isHarmless &= own.isHarmless;
  };
  if (Operation *op = value.getDefiningOp()) {
    llvm::for_each(getInputs(op), add);
    result.isHarmless &= isPure(op);
  } else if (const auto *found = reductions.find(value);
             found != reductions.end()) {
    add(found->second.term);
    if (found->second.start)
      add(found->second.start);
    result = {toSet(parallelDims), result.sweeps + 1, true};
  } else {
    result.dims = loads.contains(value) ? loads.lookup(value).getDims()
                                        : toSet(indices.lookup(value));
  }
  return traits[value] = result;
}

llvm::SetVector<Value> Fusion::findLeaves(ValueRange values) const {
  llvm::SetVector<Value> seen(llvm::from_range, values), leaves;
  for (size_t next = 0; next < seen.size(); ++next) {
    Value value = seen[next];
    if (!value || value.getParentBlock() != &body)
      continue;
    if (Operation *op = value.getDefiningOp()) {
      seen.insert_range(getInputs(op));
      continue;
    }
    leaves.insert(value);
    if (const auto *found = reductions.find(value); found != reductions.end())
      seen.insert_range(std::array{found->second.start, found->second.term});
  }
  return leaves;
}

void Fusion::prune() {
  llvm::SetVector<Value> live =
      findLeaves(llvm::to_vector(llvm::make_first_range(stores)));
  auto isDead = [&](const auto &entry) { return !live.contains(entry.first); };
  indices.remove_if(isDead);
  loads.remove_if(isDead);
  reductions.remove_if(isDead);
}

/// Makes `inner` stand for `outer` too, if every ref has both side by side.
static bool merge(Fusion &fusion, KernelBuilder &builder, unsigned outer,
                  unsigned inner) {
  if (llvm::any_of(llvm::make_second_range(fusion.indices),
                   [&](unsigned dim) { return dim == outer || dim == inner; }))
    return false;
  SmallVector<std::tuple<Ref *, unsigned, SmallVector<ReassociationIndices>>>
      changes;
  for (auto &[value, ref] :
       llvm::concat<std::pair<Value, Ref>>(fusion.loads, fusion.stores)) {
    if ((ref.getDims() & toSet({outer, inner})) == 0)
      continue;
    std::optional<unsigned> position =
        ref.map.getResultPosition(builder.getAffineDimExpr(outer));
    if (!position || countUses(ref.map, outer) != 1 ||
        countUses(ref.map, inner) != 1 ||
        ref.map.getResultPosition(builder.getAffineDimExpr(inner)) !=
            *position + 1)
      return false;
    SmallVector<ReassociationIndices> groups;
    for (unsigned dim = 0; dim < ref.map.getNumResults(); ++dim)
      (dim == *position + 1 ? groups.back() : groups.emplace_back())
          .push_back(dim);
    if (!memref::CollapseShapeOp::isGuaranteedCollapsible(
            cast<MemRefType>(ref.buffer.getType()), groups))
      return false;
    changes.emplace_back(&ref, *position, groups);
  }
  for (auto &[ref, position, groups] : changes)
    *ref = {memref::CollapseShapeOp::create(builder, ref->buffer, groups),
            ref->map.dropResult(position)};
  fusion.sizes[inner] = fusion.sizes[inner] * fusion.sizes[outer];
  return true;
}

void Fusion::prepare(KernelBuilder &builder) {
  for (const Extent &extent : extents)
    sizes.push_back(builder.wrap(memref::getMixedSize(
        builder, builder.getLoc(), extent.buffer, extent.dim)));
  for (Dims *dims : {&parallelDims, &reductionDims}) {
    makeFastest(*dims, findDensest(*dims));
    for (size_t place = dims->size(); place-- > 1;)
      if (merge(*this, builder, (*dims)[place - 1], (*dims)[place]))
        dims->erase(dims->begin() + place - 1);
  }
  traits.clear();
}

unsigned Fusion::countSweeps() const {
  unsigned sweeps = 0;
  for (const auto &[value, ref] : stores)
    sweeps = std::max(sweeps, getTraits(value).sweeps + isWithinRow(ref));
  return sweeps;
}

SmallVector<Ref> Fusion::getRefs() const {
  auto refs = llvm::to_vector(llvm::make_second_range(stores));
  llvm::append_range(refs, llvm::make_second_range(loads));
  return refs;
}

std::optional<unsigned> Fusion::findDensest(ArrayRef<unsigned> dims) const {
  std::optional<unsigned> best;
  int bestRank = 0;
  for (const Ref &ref : getRefs()) {
    std::optional<unsigned> dim = ref.getDensestDim();
    int rank = llvm::popcount(ref.getDims());
    if (dim && llvm::is_contained(dims, *dim) && rank > bestRank)
      std::tie(best, bestRank) = std::pair(dim, rank);
  }
  return best;
}

int64_t Fusion::countPoints(ArrayRef<unsigned> dims) const {
  return multiplyCounts(
      llvm::map_to_vector(extents, std::mem_fn(&Extent::getStatic)), dims);
}

SmallVector<Index> Fusion::getSizes(ArrayRef<unsigned> dims) const {
  return llvm::map_to_vector(dims, [&](unsigned dim) { return sizes[dim]; });
}
