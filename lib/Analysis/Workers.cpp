#include "heddle/Analysis/Workers.h"

#include "llvm/ADT/bit.h"

using namespace mlir;
using namespace heddle;

int64_t Coordinate::getStaticExtent() const {
  auto constant = dyn_cast<AffineConstantExpr>(extent);
  return constant ? constant.getValue() : ShapedType::kDynamic;
}

/// A coordinate whose id is folded to 0 where it can be nothing else.
static Coordinate makeCoordinate(AffineExpr id, int64_t extent) {
  MLIRContext *context = id.getContext();
  return {extent == 1 ? getAffineConstantExpr(0, context) : id,
          getAffineConstantExpr(extent, context)};
}

static Coordinate makeUnit(MLIRContext *context) {
  return makeCoordinate(getAffineConstantExpr(0, context), 1);
}

Coordinate heddle::linearize(ArrayRef<Coordinate> axes, MLIRContext *context) {
  Coordinate result = makeUnit(context);
  for (const Coordinate &axis : axes) {
    result.id = result.id + axis.id * result.extent;
    result.extent = result.extent * axis.extent;
  }
  return result;
}

IdBounds heddle::selectFirst(ArrayRef<Coordinate> axes) {
  IdBounds bounds;
  for (const Coordinate &axis : axes)
    if (axis.getStaticExtent() != 1)
      bounds.push_back({axis.id, 1});
  return bounds;
}

Group Group::getLaunch(const LaunchShape &shape, MLIRContext *context) {
  Group group;
  for (unsigned axis = 0; axis < 3; ++axis) {
    group.threads.push_back(
        makeCoordinate(getAffineDimExpr(axis, context), shape.block[axis]));
    AffineExpr block = getAffineDimExpr(3 + axis, context);
    group.units.push_back(
        ShapedType::isDynamic(shape.grid[axis])
            ? Coordinate{block, getAffineSymbolExpr(axis, context)}
            : makeCoordinate(block, shape.grid[axis]));
  }
  group.size = volume(shape.block);
  return group;
}

bool Group::spansBlocks() const {
  return level == Level::Block && !selectFirst(units).empty();
}

IdBounds Group::selectLeader() const {
  IdBounds bounds = selectFirst(units);
  bounds.append(selectFirst(threads));
  return bounds;
}

Coordinate Group::getThreadNumber(MLIRContext *context) const {
  Coordinates axes = threads;
  if (level != Level::Block)
    axes.append(units);
  return linearize(axes, context);
}

bool Assignment::strides() const {
  return llvm::any_of(
      deals, [](const Deal &deal) { return deal.fit == Fit::Strided; });
}

namespace {
/// Builds the assignment of one loop.
struct Dealer {
  const MappedLoop &loop;
  const Group &outer;
  const LaunchShape &shape;
  MLIRContext *context = loop.op.getContext();
  Level level = loop.mapping.level;
  Assignment result = {};
  /// The workers on offer, and whether each axis goes to one dimension.
  Coordinates space = {};
  bool flat = loop.mapping.isFlat();
  /// The axis of `space` for each dimension, unless `flat`.
  SmallVector<int64_t, 3> axes = loop.mapping.places;

  void split(Coordinate whole, ArrayRef<int64_t> basis);
  void useBasis(Coordinate whole, ArrayRef<int64_t> basis);
  LogicalResult findWarps();
  LogicalResult findSpace();
  LogicalResult applyMask(Coordinate &workers);
  void deal(Coordinate workers, ArrayRef<unsigned> dims);
  void formInnerGroup(bool confine);
  FailureOr<Assignment> run(bool confine);
};
} // namespace

/// Makes `space` the digits of `whole` in `basis`; ids past the basis idle.
void Dealer::split(Coordinate whole, ArrayRef<int64_t> basis) {
  int64_t total = llvm::product_of(basis), stride = 1;
  if (total < whole.getStaticExtent())
    result.active.push_back({whole.id, total});
  for (int64_t extent : basis) {
    AffineExpr digit = whole.id.floorDiv(stride);
    stride *= extent;
    space.push_back(
        makeCoordinate(stride == total ? digit : digit % extent, extent));
  }
}

/// Splits by a basis of the user's, in which each linear place is an axis.
void Dealer::useBasis(Coordinate whole, ArrayRef<int64_t> basis) {
  split(whole, basis);
  flat = false;
}

LogicalResult Dealer::findWarps() {
  Coordinate thread = linearize(outer.threads, context);
  int64_t size = level == Level::Warp ? shape.warpSize : shape.warpgroupSize;
  int64_t threads = thread.getStaticExtent();
  if (threads < size)
    return emitError(loop.op.getLoc())
           << "this loop has no workers: a " << getLevelName(level) << " is "
           << size << " threads, and the block has " << threads
           << "; make block_dims larger";
  result.inner.threads = {
      makeCoordinate(threads == size ? thread.id : thread.id % size, size)};
  if (threads % size != 0)
    result.active.push_back({thread.id, threads / size * size});
  Coordinate warp = makeCoordinate(thread.id.floorDiv(size), threads / size);
  Coordinate x = outer.threads.front();
  if (level == Level::Warp && outer.level == Level::Block &&
      !shape.warpBasis.empty() && !loop.mapping.mask) {
    useBasis(warp, shape.warpBasis);
  } else if (!flat && x.getStaticExtent() % size == 0) {
    space = outer.threads;
    space[0] = makeCoordinate(x.id.floorDiv(size), x.getStaticExtent() / size);
    result.inner.threads = {
        makeCoordinate(x.getStaticExtent() == size ? x.id : x.id % size, size)};
  } else {
    space = {warp};
  }
  return success();
}

LogicalResult Dealer::findSpace() {
  if (outer.confined)
    return success();
  if (level == Level::Global) {
    for (auto [block, thread] : llvm::zip(outer.units, outer.threads))
      space.push_back(linearize({thread, block}, context));
    if (flat)
      space = {linearize(outer.threads, context),
               linearize(outer.units, context)};
    return success();
  }
  if (level == outer.level) {
    space = outer.units;
    result.inner.threads = outer.threads;
    return success();
  }
  // A finer loop runs once, so only one of the coarser units takes part.
  result.active = selectFirst(outer.units);
  if (level == Level::Warpgroup || level == Level::Warp)
    return findWarps();
  Coordinate thread = linearize(outer.threads, context);
  if (level == Level::Lane)
    split(thread, std::min(shape.warpSize, thread.getStaticExtent()));
  else if (loop.mapping.linear && outer.level == Level::Block &&
           !shape.linearBasis.empty() && !loop.mapping.mask)
    useBasis(thread, shape.linearBasis);
  else
    space = outer.threads;
  return success();
}

LogicalResult Dealer::applyMask(Coordinate &workers) {
  uint64_t mask = *loop.mapping.mask;
  int64_t available = workers.getStaticExtent();
  if (ShapedType::isDynamic(available))
    return emitError(loop.op.getLoc())
           << "a mask needs a grid of known size; give grid_dims";
  mask &= llvm::maskTrailingOnes<uint64_t>(std::min<int64_t>(available, 64));
  if (mask == 0)
    return emitError(loop.op.getLoc())
           << "this loop has no workers: its mask selects none of the "
           << available << " that the launch has at " << getLevelName(level)
           << " level; change the mask or make the launch larger";
  if (llvm::bit_width(mask) < available)
    result.active.push_back({workers.id, llvm::bit_width(mask)});
  if (!llvm::isMask_64(mask))
    result.mask = mask;
  workers.extent = getAffineConstantExpr(llvm::popcount(mask), context);
  return success();
}

void Dealer::deal(Coordinate workers, ArrayRef<unsigned> dims) {
  Deal deal{workers, llvm::to_vector<3>(dims), multiplyCounts(loop.trips, dims),
            Fit::Strided};
  int64_t count = workers.getStaticExtent();
  int64_t most = multiplyCounts(loop.maxTrips, dims);
  if (ShapedType::isStatic(count) && ShapedType::isStatic(most) &&
      most <= count)
    deal.fit = deal.trips == count ? Fit::Exact : Fit::Guarded;
  result.deals.push_back(deal);
}

/// Whether a loop inside `loop`, of the same level, can use `axis`.
static bool isWantedInside(const MappedLoop &loop, int64_t axis) {
  return llvm::any_of(loop.children, [&](const MappedLoop *child) {
    return child->mapping.level == loop.mapping.level &&
           (child->mapping.isFlat() ||
            llvm::is_contained(child->mapping.places, axis) ||
            isWantedInside(*child, axis));
  });
}

/// Keeps the axes left in `space` for inner loops, or idles all but their
/// first position.
void Dealer::formInnerGroup(bool confine) {
  Group &inner = result.inner;
  inner.level = level;
  inner.confined = outer.confined || (confine && level != Level::Block);
  inner.contiguous = outer.contiguous;
  if (inner.confined) {
    result.active.append(selectFirst(inner.threads));
    inner.threads.clear();
  }
  bool gap = false;
  for (auto [axis, coordinate] : llvm::enumerate(space)) {
    bool taken = flat || llvm::is_contained(axes, axis);
    bool kept = !taken && !confine && isWantedInside(loop, axis);
    if (!taken && !kept)
      result.active.append(selectFirst(coordinate));
    inner.units.push_back(kept ? coordinate : makeUnit(context));
    if (coordinate.getStaticExtent() == 1 || level == Level::Block)
      continue;
    inner.contiguous &= !(kept && gap);
    gap |= !kept;
  }
  inner.size = inner.getThreadNumber(context).getStaticExtent();
}

FailureOr<Assignment> Dealer::run(bool confine) {
  if (failed(findSpace()))
    return failure();
  SmallVector<unsigned, 3> dims = loop.getFastestFirst();
  if (flat) {
    Coordinate workers = linearize(space, context);
    if (loop.mapping.mask && !outer.confined && failed(applyMask(workers)))
      return failure();
    deal(workers, dims);
  } else {
    for (unsigned dim : dims)
      deal(axes[dim] < static_cast<int64_t>(space.size()) ? space[axes[dim]]
                                                          : makeUnit(context),
           dim);
  }
  formInnerGroup(confine);
  return std::move(result);
}

FailureOr<Assignment> heddle::assignWorkers(const MappedLoop &loop,
                                            const Group &outer,
                                            const LaunchShape &shape,
                                            bool confine) {
  return Dealer{loop, outer, shape}.run(confine);
}

bool Deal::dividesEvenly() const {
  int64_t count = workers.getStaticExtent();
  return ShapedType::isStatic(count) && ShapedType::isStatic(trips) &&
         trips % count == 0;
}
