#include "Fusion.h"

#include "Analysis/Aliasing.h"
#include "heddle/Analysis/LoopTree.h"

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

/// The dimension by which `expr` advances in steps of one.
static std::optional<unsigned> findUnitDim(AffineExpr expr) {
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return dim.getPosition();
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary || (expr.getKind() != AffineExprKind::Add &&
                  expr.getKind() != AffineExprKind::Mod))
    return std::nullopt;
  // A window's position comes before the offset within it, and is the longer.
  std::optional<unsigned> left = findUnitDim(binary.getLHS());
  return left ? left : findUnitDim(binary.getRHS());
}

std::optional<unsigned> Ref::getDensestDim() const {
  std::optional<unsigned> position = heddle::getDensestDim(buffer);
  return position ? findUnitDim(map.getResult(*position)) : std::nullopt;
}

namespace {
/// How an index moves over an aligned run of points: not at all, or up by one
/// from a multiple of the run's length, or in some other way.
enum class Motion : uint8_t { Still, Ramp, Other };
} // namespace

static Motion getMotion(AffineExpr expr, unsigned dim, int64_t lanes) {
  if (!expr.isFunctionOfDim(dim))
    return Motion::Still;
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return Motion::Ramp;
  AffineExpr moving = binary.getLHS(), other = binary.getRHS();
  if (expr.getKind() == AffineExprKind::Add &&
      getMotion(moving, dim, lanes) == Motion::Still)
    std::swap(moving, other);
  Motion motion = getMotion(moving, dim, lanes);
  if (getMotion(other, dim, lanes) != Motion::Still || motion == Motion::Other)
    return Motion::Other;
  if (motion == Motion::Still)
    return motion;
  if (other.getLargestKnownDivisor() % lanes != 0)
    return Motion::Other;
  switch (expr.getKind()) {
  case AffineExprKind::Add:
  case AffineExprKind::Mod:
    return Motion::Ramp;
  case AffineExprKind::FloorDiv:
    return Motion::Still;
  default:
    return Motion::Other;
  }
}

bool Ref::isDenseAlong(unsigned dim, int64_t lanes) const {
  ArrayRef<AffineExpr> indices = map.getResults();
  return hasDenseRows(buffer) &&
         getMotion(indices.back(), dim, lanes) == Motion::Ramp &&
         llvm::all_of(indices.drop_back(), [&](AffineExpr index) {
           return getMotion(index, dim, lanes) == Motion::Still;
         });
}

Values heddle::getInputs(Operation *op) {
  llvm::SetVector<Value> inputs(llvm::from_range, op->getOperands());
  // MLIR's own search needs all blocks to be in ops, and a fusion's is in none.
  if (op->getNumRegions() != 0)
    op->walk([&](Operation *nested) {
      for (Value operand : nested->getOperands())
        if (Operation *owner = operand.getParentBlock()->getParentOp();
            !owner || !op->isAncestor(owner))
          inputs.insert(operand);
    });
  return llvm::to_vector(inputs);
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
  } else if (Value total = running.lookup(value)) {
    result = {toSet(parallelDims) | toSet(reductionDims),
              getTraits(total).sweeps - 1, true};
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
    seen.insert(running.lookup(value));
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
  running.remove_if(isDead);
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

SmallVector<Ref> Fusion::getRefs(Value value) const {
  SmallVector<Ref> refs;
  for (Value leaf : findLeaves(value))
    if (loads.contains(leaf))
      refs.push_back(loads.lookup(leaf));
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
