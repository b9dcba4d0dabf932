#include "Planning.h"
#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/bit.h"

using namespace mlir;
using namespace heddle;

static constexpr Dim3 kOnes = {1, 1, 1};
/// Threads in a block when no trip count says how many.
static constexpr int64_t kDefaultThreads = 256;
/// Blocks for a loop whose trip count the host cannot know.
static constexpr int64_t kStridingBlocks = 256;

Dim3 heddle::getStaticSizes(gpu::KernelDim3 sizes) {
  auto get = [](Value size) {
    return getConstantIntValue(size).value_or(ShapedType::kDynamic);
  };
  return {get(sizes.x), get(sizes.y), get(sizes.z)};
}

/// Where to report a problem with the sizes: the first loop that they are for.
static Location blame(const KernelPlan &plan, bool forGrid) {
  for (const MappedLoop &loop : plan.loops.getLoops())
    if ((loop.mapping.level == Level::Block) == forGrid)
      return loop.op.getLoc();
  return plan.getLoc();
}

static LogicalResult checkPositive(Location loc, StringRef name,
                                   ArrayRef<int64_t> sizes, size_t most) {
  if (sizes.size() > most)
    return emitError(loc) << name << " has " << sizes.size()
                          << " entries; give at most " << most;
  if (llvm::any_of(sizes, [](int64_t size) { return size < 1; }))
    return emitError(loc) << name << " is [" << sizes
                          << "]; every size must be at least 1";
  return success();
}

/// Pads `given` to three sizes, and refuses those that pass `limits`.
static FailureOr<Dim3> checkSizes(Location loc, StringRef name,
                                  ArrayRef<int64_t> given, const Dim3 &limits,
                                  const Target &target) {
  if (failed(checkPositive(loc, name, given, 3)))
    return failure();
  Dim3 sizes = kOnes;
  llvm::copy(given, sizes.begin());
  for (auto [axis, size, limit] : llvm::zip(StringRef("xyz"), sizes, limits))
    if (size > limit)
      return emitError(loc)
             << name << " asks for " << size << " along " << Twine(axis)
             << ", and " << target.name << " allows " << limit
             << "; ask for fewer, and loops will stride";
  return sizes;
}

/// How many workers must exist for a masked loop to get `trips` of them.
static int64_t coverMask(uint64_t mask, int64_t trips) {
  for (int64_t kept = 1;
       mask != 0 && (ShapedType::isDynamic(trips) || kept < trips) &&
       !llvm::has_single_bit(mask);
       ++kept)
    mask &= mask - 1;
  return mask == 0 ? 1 : llvm::countr_zero(mask) + 1;
}

/// Calls `visit` with each axis that `loop` uses and its dimensions there. A
/// flat loop takes the first axis that loops around it leave.
static void
forEachAxis(const MappedLoop &loop,
            function_ref<void(unsigned, ArrayRef<unsigned>)> visit) {
  if (!loop.mapping.isFlat()) {
    for (unsigned dim : loop.getFastestFirst())
      visit(loop.mapping.places[dim], dim);
    return;
  }
  unsigned taken = 0;
  for (const MappedLoop *outer = loop.parent;
       outer && outer->mapping.level == loop.mapping.level;
       outer = outer->parent)
    for (int64_t axis : outer->mapping.places)
      taken |= 1U << axis;
  if (unsigned axis = llvm::countr_one(taken); axis < 3)
    visit(axis, loop.getFastestFirst());
}

/// Spreads the default number of threads over the axes of a global loop.
static void demandGlobal(const MappedLoop &loop, const Target &target,
                         Dim3 &block) {
  int64_t rest = kDefaultThreads;
  unsigned last = loop.getFastestFirst().back();
  forEachAxis(loop, [&](unsigned axis, ArrayRef<unsigned> dims) {
    int64_t trips = multiplyCounts(loop.maxTrips, dims);
    int64_t want = dims.back() == last ? rest
                   : ShapedType::isDynamic(trips)
                       ? target.warpSize
                       : llvm::PowerOf2Ceil(std::max<int64_t>(trips, 1));
    want = std::min({want, rest, target.maxBlock[axis]});
    block[axis] = std::max(block[axis], want);
    rest /= want;
  });
}

/// Raises `block` to the threads that `loop` can use.
static void demandThreads(const MappedLoop &loop, const LaunchShape &shape,
                          const Target &target, Dim3 &block) {
  Level level = loop.mapping.level;
  if (level == Level::Global)
    return demandGlobal(loop, target, block);
  // Inside a warp or a warpgroup, the threads are there already.
  for (const MappedLoop *outer = loop.parent; outer; outer = outer->parent)
    if (outer->mapping.level != Level::Block && outer->mapping.level != level)
      return;
  int64_t unit = level == Level::Warp        ? shape.warpSize
                 : level == Level::Warpgroup ? shape.warpgroupSize
                                             : 1;
  block[0] = std::max(block[0], unit);
  bool alone = loop.mapping.isFlat() ||
               (loop.trips.size() == 1 && loop.children.empty() &&
                (!loop.parent || loop.parent->mapping.level != level));
  forEachAxis(loop, [&](unsigned axis, ArrayRef<unsigned> dims) {
    int64_t workers = multiplyCounts(loop.maxTrips, dims);
    if (loop.mapping.mask)
      workers = coverMask(*loop.mapping.mask, workers);
    else if (ShapedType::isDynamic(workers))
      workers = (alone       ? kDefaultThreads
                 : axis == 0 ? shape.warpSize
                             : kDefaultThreads / target.warpSize) /
                unit;
    if (level == Level::Lane)
      workers = axis == 0 ? std::min(workers, shape.warpSize) : 1;
    workers = std::min(workers, target.maxThreads);
    block[axis] = std::max(block[axis], workers * (axis == 0 ? unit : 1));
  });
}

static Dim3 inferBlock(const KernelPlan &plan) {
  const Target &target = *plan.options.target;
  const LaunchShape &shape = plan.shape;
  Dim3 block = kOnes;
  for (const MappedLoop &loop : plan.loops.getLoops())
    if (loop.mapping.level != Level::Block &&
        !loop.op->hasAttr(kAnyBlockAttrName))
      demandThreads(loop, shape, target, block);
  int64_t rest = target.maxThreads;
  for (auto [size, limit] : llvm::zip(block, target.maxBlock)) {
    size = std::min({size, limit, rest});
    rest /= size;
  }
  int64_t least = llvm::product_of(shape.linearBasis);
  if (!shape.warpBasis.empty())
    least = std::max(least, llvm::product_of(shape.warpBasis) * shape.warpSize);
  if (volume(block) < least)
    block = {std::min(least, target.maxThreads), 1, 1};
  return block;
}

static LogicalResult readBases(KernelPlan &plan, Location loc) {
  const MappingOptions &options = plan.options;
  const Target &target = *options.target;
  LaunchShape &shape = plan.shape;
  shape.warpSize = options.warpSize.value_or(target.warpSize);
  if (shape.warpSize < 1 || shape.warpSize > target.maxThreads)
    return emitError(loc) << "warp_size is " << shape.warpSize
                          << "; it must be from 1 to " << target.maxThreads
                          << ", and is " << target.warpSize << " on "
                          << target.name;
  shape.warpgroupSize = shape.warpSize * target.warpsPerWarpgroup;
  shape.warpBasis = options.warpDims;
  shape.linearBasis = options.linearDims;
  for (auto [name, basis] : {std::pair("warp_dims", &shape.warpBasis),
                             std::pair("linear_dims", &shape.linearBasis)}) {
    if (failed(checkPositive(loc, name, *basis, 10)))
      return failure();
    int64_t total = multiplyCounts(
        *basis, llvm::to_vector(llvm::seq<unsigned>(basis->size())));
    if (ShapedType::isDynamic(total) || total > target.maxThreads)
      return emitError(loc) << name << " is larger than any block of "
                            << target.name << "; make the basis smaller";
  }
  return success();
}

static LogicalResult checkBlock(const KernelPlan &plan, Location loc) {
  const Target &target = *plan.options.target;
  const LaunchShape &shape = plan.shape;
  int64_t threads = volume(shape.block);
  if (threads > target.maxThreads)
    return emitError(loc) << "block_dims asks for " << threads
                          << " threads, and " << target.name << " allows "
                          << target.maxThreads
                          << "; ask for fewer, and loops will stride";
  auto checkBasis = [&](StringRef name, ArrayRef<int64_t> basis,
                        int64_t available, StringRef what) -> LogicalResult {
    if (basis.empty() || llvm::product_of(basis) <= available)
      return success();
    return emitError(loc) << name << " describes " << llvm::product_of(basis)
                          << " " << what << ", and the block has " << available
                          << "; make the basis smaller or block_dims larger";
  };
  return success(
      succeeded(checkBasis("warp_dims", shape.warpBasis,
                           threads / shape.warpSize, "whole warps")) &&
      succeeded(
          checkBasis("linear_dims", shape.linearBasis, threads, "threads")));
}

LogicalResult heddle::chooseBlock(Planning &state) {
  KernelPlan &plan = state.plan;
  const Target &target = *plan.options.target;
  Location loc = blame(plan, /*forGrid=*/false);
  if (failed(readBases(plan, loc)))
    return failure();
  Dim3 existing = plan.launch
                      ? getStaticSizes(plan.launch.getBlockSizeOperandValues())
                      : kOnes;
  bool isDynamic = ShapedType::isDynamicShape(existing);
  state.perThread = existing != kOnes;
  if (plan.options.levels == Levels::Blocks) {
    plan.shape.block = isDynamic ? target.maxBlock : existing;
    plan.blockReason = "threads are not mapped yet";
    return success();
  }

  ArrayRef<int64_t> given = plan.options.blockDims;
  plan.blockReason = "block_dims gives it";
  if (given.empty() && state.perThread && !isDynamic) {
    given = existing;
    plan.blockReason = "the launch gives it";
  }
  if (given.empty()) {
    plan.shape.block = inferBlock(plan);
    plan.blockReason = "the most threads that a loop can use along each axis, "
                       "within the target's limits";
  } else {
    std::optional<Dim3> sizes =
        checkSizes(loc, "block_dims", given, target.maxBlock, target);
    if (!sizes)
      return failure();
    plan.shape.block = *sizes;
  }
  plan.setsBlock = plan.shape.block != existing;
  return checkBlock(plan, loc);
}

/// Whether the host can compute the trip counts of `loop` at `dims`.
static bool isKnownOnHost(const KernelPlan &plan, const MappedLoop &loop,
                          ArrayRef<unsigned> dims) {
  Region &kernel =
      plan.wrapped ? plan.wrapped.getRegion() : *plan.block->getParent();
  return llvm::all_of(dims, [&](unsigned dim) {
    return llvm::all_of(std::array{loop.op.getMixedLowerBound()[dim],
                                   loop.op.getMixedUpperBound()[dim],
                                   loop.op.getMixedStep()[dim]},
                        [&](OpFoldResult bound) {
                          return getConstantIntValue(bound) ||
                                 !kernel.isAncestor(
                                     cast<Value>(bound).getParentRegion());
                        });
  });
}

static void inferGrid(Planning &state) {
  KernelPlan &plan = state.plan;
  bool anyMask =
      llvm::any_of(plan.loops.getLoops(), [](const MappedLoop &loop) {
        return loop.mapping.mask && (loop.mapping.level == Level::Block ||
                                     loop.mapping.level == Level::Global);
      });
  int64_t spare = kStridingBlocks;
  SmallVector<const MappedLoop *> pending(plan.loops.getRoots());
  while (!pending.empty()) {
    const MappedLoop &loop = *pending.pop_back_val();
    bool isGlobal = loop.mapping.level == Level::Global;
    if (loop.mapping.level != Level::Block && !isGlobal)
      continue;
    if (!state.confined.contains(&loop))
      pending.append(loop.children);
    forEachAxis(loop, [&](unsigned axis, ArrayRef<unsigned> dims) {
      int64_t perBlock = !isGlobal               ? 1
                         : loop.mapping.isFlat() ? volume(plan.shape.block)
                                                 : plan.shape.block[axis];
      int64_t workers = multiplyCounts(loop.maxTrips, dims);
      if (loop.mapping.mask)
        workers = coverMask(*loop.mapping.mask, workers);
      // A mask needs to know how many blocks there are.
      if (ShapedType::isDynamic(multiplyCounts(loop.trips, dims)) && !anyMask &&
          isKnownOnHost(plan, loop, dims)) {
        plan.gridDemands[axis].push_back(
            {&loop, llvm::to_vector<3>(dims), perBlock});
        return;
      }
      int64_t blocks = ShapedType::isDynamic(workers)
                           ? std::exchange(spare, 1)
                           : llvm::divideCeilSigned(workers, perBlock);
      plan.gridFloor[axis] = std::clamp(blocks, plan.gridFloor[axis],
                                        plan.options.target->maxGrid[axis]);
    });
  }
  for (unsigned axis = 0; axis < 3; ++axis)
    plan.shape.grid[axis] = plan.gridDemands[axis].empty()
                                ? plan.gridFloor[axis]
                                : ShapedType::kDynamic;
}

LogicalResult heddle::chooseGrid(Planning &state) {
  KernelPlan &plan = state.plan;
  const Target &target = *plan.options.target;
  plan.shape.grid = plan.gridFloor = kOnes;
  plan.gridDemands = {};
  bool hasBlockLoop =
      llvm::any_of(plan.loops.getRoots(), [](const MappedLoop *loop) {
        return loop->mapping.level == Level::Block ||
               loop->mapping.level == Level::Global;
      });
  if (!plan.options.gridDims.empty()) {
    std::optional<Dim3> sizes =
        checkSizes(blame(plan, /*forGrid=*/true), "grid_dims",
                   plan.options.gridDims, target.maxGrid, target);
    if (!sizes)
      return failure();
    plan.shape.grid = *sizes;
    plan.setsGrid = true;
    plan.gridReason = "grid_dims gives it";
    return success();
  }
  Dim3 existing = plan.launch
                      ? getStaticSizes(plan.launch.getGridSizeOperandValues())
                      : kOnes;
  plan.gridReason = plan.launch ? "the launch gives it" : "no loop uses blocks";
  if (!hasBlockLoop)
    return success();
  if (existing != kOnes) {
    plan.shape.grid = existing;
    return success();
  }
  plan.setsGrid = true;
  if (state.singleBlock) {
    plan.gridReason = "more blocks would have to wait for one another";
    return success();
  }
  inferGrid(state);
  plan.gridReason = "enough blocks for the loop's iterations, within the "
                    "target's limits";
  return success();
}
