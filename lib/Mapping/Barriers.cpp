// Each hazard is an interval of steps that needs a barrier somewhere in it.
// Putting a barrier as late as possible covers such intervals with the fewest.
// Around a loop they are arcs of a circle, so a few places are also tried as
// the first cut.

#include "Planning.h"
#include "TouchSet.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace heddle;

/// An access with more rivals than this counts as a hazard.
static constexpr unsigned kMaxRivals = 256;
static constexpr size_t kMaxCuts = 8;

static bool isBlockScope(const Scope &scope) {
  return scope.loop && scope.loop->mapping.level == Level::Block;
}

namespace {
/// What a step shows to the steps around it.
struct Exposure {
  /// The touches that no barrier of the group parts from its start, or its end.
  std::vector<Touch> head, tail;
  /// The weakest barrier on any path through it.
  Reach through = Reach::Thread;
};

struct Item {
  Step *step;
  Exposure exposure;
  /// For a loop that ends in a barrier, its exposure with that at the start.
  std::optional<Exposure> flipped;
};

/// One way to cover the hazards among some items.
struct Cover {
  std::vector<Sync> before;
  std::vector<bool> flips;

  std::pair<size_t, size_t> getCost() const {
    auto count = [&](Reach reach) {
      return llvm::count_if(
          before, [&](const Sync &sync) { return sync.reach == reach; });
    };
    return {count(Reach::Group), count(Reach::Warp)};
  }
};

/// How the end of a sequence leads back to its start.
struct BackEdge {
  /// The sequential loop, or null if a group only goes on to the next iteration
  /// of a mapped loop, with which it shares nothing but reused buffers.
  Operation *loop = nullptr;
  bool adjacent = false;
};

/// Places the barriers of one scope.
class Placer {
public:
  Placer(Planning &state, Scope &scope, bool acrossBlocks);
  void run();

  /// With `acrossBlocks`, nothing is placed, and this is the result.
  Sync gridHazard;

private:
  Sync::Cause findCause(const Touch &earlier, const Touch &later,
                        const BackEdge &edge) const;
  Sync judge(const Touch &earlier, const Touch &later, int depth,
             const BackEdge &edge, bool solve);
  Sync findHazard(const TouchSet &pending, ArrayRef<Touch> head, int depth,
                  const BackEdge &edge);
  void sweep(ArrayRef<Item> items, Cover &cover, size_t from, size_t to,
             bool isFirstVisit, TouchSet &pending, int depth,
             const BackEdge &edge);
  Cover coverFrom(ArrayRef<Item> items, int depth, std::optional<BackEdge> edge,
                  std::optional<size_t> cut);
  Cover cover(ArrayRef<Item> items, int depth, std::optional<BackEdge> edge);
  void commit(ArrayRef<Item> items, const Cover &cover);
  std::vector<Item> describe(Sequence &sequence);
  void describeLoop(Item &item);
  void describeChoice(Item &item);
  /// Whether one iteration of the scope's loop may reuse another's memory.
  bool hasScratch() const {
    return !scope.buffers.empty() ||
           (state.usesKernelMemory && isBlockScope(scope));
  }

  Planning &state;
  Scope &scope;
  Encounter encounter;
};
} // namespace

Placer::Placer(Planning &state, Scope &scope, bool acrossBlocks)
    : state(state), scope(scope) {
  const KernelPlan &plan = state.plan;
  const Target &target = *plan.options.target;
  const Group &group = scope.getGroup();
  encounter.grid = plan.shape.grid;
  encounter.block = plan.shape.block;
  encounter.acrossBlocks = acrossBlocks;
  bool hasWholeWarps = group.level == Level::Block ||
                       (group.contiguous && group.size % target.warpSize == 0);
  if (hasWholeWarps && !acrossBlocks && target.vendor == Vendor::Nvidia &&
      plan.options.levels != Levels::Blocks)
    encounter.warpSize = target.warpSize;
}

Sync::Cause Placer::findCause(const Touch &earlier, const Touch &later,
                              const BackEdge &edge) const {
  const Buffer &a = earlier.access->buffer, &b = later.access->buffer;
  if (a.identity != b.identity)
    return a.kind == Buffer::Kind::Unknown || b.kind == Buffer::Kind::Unknown
               ? Sync::Cause::Data
               : Sync::Cause::Overlap;
  if (a.value && a.value.getDefiningOp() == earlier.access->op)
    return Sync::Cause::Broadcast;
  bool isRemade =
      earlier.carried && a.value &&
      (!edge.loop ||
       edge.loop->isAncestor(Value(a.value).getParentBlock()->getParentOp()));
  return isRemade || a.value != b.value ? Sync::Cause::Reuse
                                        : Sync::Cause::Data;
}

/// The barrier that must lie between two touches. Without `solve`, the worst.
Sync Placer::judge(const Touch &earlier, const Touch &later, int depth,
                   const BackEdge &edge, bool solve) {
  Sync sync{Reach::Thread,
            earlier.access->op->getLoc(),
            later.access->op->getLoc(),
            earlier.access->buffer.value,
            later.access->buffer.value,
            findCause(earlier, later, edge)};
  bool isUsers =
      (sync.cause == Sync::Cause::Data || sync.cause == Sync::Cause::Overlap) &&
      ((earlier.perThread && later.perThread) ||
       (!state.plan.options.syncAfterDistribute &&
        (earlier.inLoop || later.inLoop)));
  if (isUsers && !encounter.acrossBlocks)
    return sync;

  // A buffer that is made again with other strides has its elements elsewhere.
  if (auto type = dyn_cast_if_present<MemRefType>(
          sync.earlierBuffer ? sync.earlierBuffer.getType() : Type()))
    solve &= sync.cause != Sync::Cause::Reuse || type.getRank() < 2 ||
             ShapedType::isStaticShape(type.getShape().drop_front());

  Encounter here = encounter;
  here.sharedDepth = here.sharedWorkerDepth = depth;
  if (earlier.carried && !edge.loop) {
    here.sharedDepth = 0;
  } else if (earlier.carried) {
    // Both regions of an scf.while lie at the depth of its body.
    here.sharedDepth = here.sharedWorkerDepth = depth - 1;
    here.adjacent = edge.adjacent;
    if (auto loop = dyn_cast<scf::ForOp>(edge.loop))
      here.advancing = loop.getInductionVar();
  }
  sync.reach = solve ? state.solver.solve(*earlier.access, *later.access, here)
               : encounter.acrossBlocks ? Reach::Grid
                                        : Reach::Group;
  if (sync.reach == Reach::Warp && (earlier.synced || later.synced))
    sync.reach = Reach::Thread;
  return sync;
}

Sync Placer::findHazard(const TouchSet &pending, ArrayRef<Touch> head,
                        int depth, const BackEdge &edge) {
  Sync worst;
  Reach enough = encounter.acrossBlocks ? Reach::Grid : Reach::Group;
  // A hazard that no promise about arguments would remove explains it best.
  auto isFinal = [&] {
    return worst.reach == enough && worst.cause != Sync::Cause::Overlap;
  };
  for (const Touch &later : head) {
    unsigned rivals = 0;
    pending.forEachRival(*later.access, [&](const Touch &earlier) {
      Sync sync = judge(earlier, later, depth, edge, ++rivals <= kMaxRivals);
      if (sync.reach > worst.reach ||
          (sync.reach == worst.reach && worst.cause == Sync::Cause::Overlap))
        worst = sync;
      return !isFinal();
    });
    if (isFinal())
      break;
  }
  if (!encounter.acrossBlocks)
    return worst;
  if (worst.reach == Reach::Grid)
    gridHazard = worst;
  return {};
}

static const Exposure &getExposure(ArrayRef<Item> items, const Cover &cover,
                                   size_t index) {
  const Item &item = items[index];
  return cover.flips[index] && item.flipped ? *item.flipped : item.exposure;
}

void Placer::sweep(ArrayRef<Item> items, Cover &cover, size_t from, size_t to,
                   bool isFirstVisit, TouchSet &pending, int depth,
                   const BackEdge &edge) {
  for (size_t index = from; index < to && !gridHazard; ++index) {
    Sync &sync = cover.before[index];
    if (sync.reach != Reach::Group) {
      pending.pass(sync.reach);
      Sync need = findHazard(pending, getExposure(items, cover, index).head,
                             depth, edge);
      if (need && isFirstVisit && items[index].flipped)
        cover.flips[index] = true;
      else if (need.reach > sync.reach)
        sync = need;
    }
    const Exposure &exposure = getExposure(items, cover, index);
    pending.pass(std::max(sync.reach, exposure.through));
    if (isFirstVisit)
      pending.insert(exposure.tail);
  }
}

/// Covers `items`, with a barrier of the group before `cut` if that is given.
Cover Placer::coverFrom(ArrayRef<Item> items, int depth,
                        std::optional<BackEdge> edge,
                        std::optional<size_t> cut) {
  Cover cover{std::vector<Sync>(items.size()),
              std::vector<bool>(items.size(), false)};
  TouchSet pending(depth);
  sweep(items, cover, cut.value_or(0), items.size(), true, pending, depth, {});
  if (!edge)
    return cover;

  edge->adjacent = cut || cover.getCost().first != 0 ||
                   llvm::any_of(items, [](const Item &item) {
                     return item.exposure.through == Reach::Group;
                   });
  TouchSet carried(depth);
  for (Touch touch : pending.get()) {
    touch.carried = true;
    const Buffer &buffer = touch.access->buffer;
    if (edge->loop || scope.buffers.contains(buffer.identity) ||
        (buffer.kind == Buffer::Kind::Unknown && hasScratch()) ||
        (buffer.value && isKernelMemory(buffer.value.getType()) &&
         isBlockScope(scope)))
      carried.insert(touch);
  }
  sweep(items, cover, 0, cut.value_or(items.size()), cut.has_value(), carried,
        depth, *edge);
  if (!cut)
    return cover;
  // The cut is only of use if some hazard really ends at or after it.
  for (size_t index = *cut; index < items.size(); ++index) {
    Sync need = findHazard(carried, getExposure(items, cover, index).head,
                           depth, *edge);
    if (need.reach == Reach::Group) {
      cover.before[*cut] = need;
      return cover;
    }
  }
  return {};
}

Cover Placer::cover(ArrayRef<Item> items, int depth,
                    std::optional<BackEdge> edge) {
  Cover best = coverFrom(items, depth, edge, std::nullopt);
  if (!edge || best.getCost().first < 2)
    return best;
  // A cut saves at most one barrier, and lies before the second one.
  auto isFull = [](const Sync &sync) { return sync.reach == Reach::Group; };
  auto first = llvm::find_if(best.before, isFull);
  size_t second =
      std::find_if(first + 1, best.before.end(), isFull) - best.before.begin();
  for (size_t cut = second + 1, tries = 0; cut-- > 0 && tries < kMaxCuts;
       ++tries) {
    Cover other = coverFrom(items, depth, edge, cut);
    if (!other.before.empty() && other.getCost() < best.getCost())
      return other;
  }
  return best;
}

void Placer::commit(ArrayRef<Item> items, const Cover &cover) {
  for (auto [item, sync, flips] : llvm::zip(items, cover.before, cover.flips)) {
    item.step->before = sync;
    if (!flips)
      continue;
    Sequence &body = item.step->regions.front();
    body.steps.front().before = std::exchange(body.atEnd, {});
  }
}

/// The exposure of the first `count` items under `cover`.
static Exposure summarize(ArrayRef<Item> items, const Cover &cover, int depth,
                          size_t count) {
  Exposure all;
  TouchSet head(depth), tail(depth);
  for (size_t index = 0; index < count; ++index) {
    const Exposure &exposure = getExposure(items, cover, index);
    all.through = std::max(all.through, cover.before[index].reach);
    if (all.through != Reach::Group)
      for (Touch touch : exposure.head) {
        touch.synced |= all.through == Reach::Warp;
        head.insert(touch);
      }
    all.through = std::max(all.through, exposure.through);
    tail.pass(std::max(cover.before[index].reach, exposure.through));
    tail.insert(exposure.tail);
  }
  all.head = head.get();
  all.tail = tail.get();
  return all;
}

/// The trip count of `op`, if it is an scf.for with constant bounds.
static std::optional<int64_t> getTrips(Operation *op) {
  auto loop = dyn_cast<scf::ForOp>(op);
  std::optional<APInt> trips = loop ? loop.getStaticTripCount() : std::nullopt;
  return trips ? trips->trySExtValue() : std::nullopt;
}

void Placer::describeLoop(Item &item) {
  Step &step = *item.step;
  Operation *op = step.ops.front();
  std::vector<Item> items;
  for (Sequence &region : step.regions)
    llvm::append_range(items, describe(region));
  Sequence &body = step.regions.front();
  std::optional<int64_t> trips = getTrips(op);
  Cover chosen = cover(items, body.depth,
                       trips == 1 ? std::nullopt : std::optional(BackEdge{op}));
  Exposure all = summarize(items, chosen, body.depth, items.size());

  if (step.regions.size() > 1) {
    // An scf.while is left from the end of its first region.
    Exposure first = summarize(items, chosen, body.depth, body.steps.size());
    llvm::append_range(all.tail, first.tail);
    all.through = first.through;
  } else if (trips.value_or(0) < 1) {
    all.through = Reach::Thread;
  }
  item.exposure = all;
  // A barrier for the back edge can stand at either end of the body.
  if (step.regions.size() == 1 && !items.empty() &&
      chosen.before.front().reach == Reach::Group) {
    item.flipped = all;
    body.atEnd = std::exchange(chosen.before.front(), {});
    item.exposure.head =
        summarize(items, chosen, body.depth, items.size()).head;
    item.exposure.tail.clear();
  }
  commit(items, chosen);
}

void Placer::describeChoice(Item &item) {
  Step &step = *item.step;
  Operation *op = step.ops.front();
  bool takesOne =
      step.regions.size() == op->getNumRegions() || isOnceRegion(op);
  item.exposure.through = takesOne ? Reach::Group : Reach::Thread;
  for (Sequence &region : step.regions) {
    std::vector<Item> items = describe(region);
    Cover chosen = cover(items, region.depth, std::nullopt);
    commit(items, chosen);
    Exposure one = summarize(items, chosen, region.depth, items.size());
    llvm::append_range(item.exposure.head, one.head);
    llvm::append_range(item.exposure.tail, one.tail);
    item.exposure.through = std::min(item.exposure.through, one.through);
  }
}

/// Adds all that `scope` touches, except in the buffers that it makes.
static void collectLoop(const Scope &scope, TouchSet &touches,
                        SmallVectorImpl<const Scope *> &owners) {
  owners.push_back(&scope);
  forEachStep(scope.body, [&](const Step &step) {
    if (step.inner)
      collectLoop(*step.inner, touches, owners);
    for (const Access &access : step.accesses)
      if (llvm::none_of(owners, [&](const Scope *owner) {
            return owner->buffers.contains(access.buffer.identity);
          }))
        touches.insert(Touch{&access, /*inLoop=*/true});
  });
  owners.pop_back();
}

std::vector<Item> Placer::describe(Sequence &sequence) {
  std::vector<Item> items;
  for (Step &step : sequence.steps) {
    Item &item = items.emplace_back(Item{&step, {}, {}});
    if (step.kind == Step::Kind::Control) {
      if (isa<LoopLikeOpInterface>(step.ops.front()))
        describeLoop(item);
      else
        describeChoice(item);
      continue;
    }
    TouchSet touches(sequence.depth);
    SmallVector<const Scope *> owners;
    if (step.inner)
      collectLoop(*step.inner, touches, owners);
    for (const Access &access : step.accesses)
      touches.insert(Touch{&access, false, sequence.perThread});
    item.exposure.head = item.exposure.tail = touches.get();
    if (encounter.acrossBlocks)
      continue;
    item.exposure.through = step.orders;
    if (step.inner && state.plan.options.keepBarriers &&
        step.inner->loop->mapping.level != Level::Block) {
      Location loc = step.ops.front()->getLoc();
      step.after = {Reach::Group, loc, loc, {}, {}, Sync::Cause::Requested};
      item.exposure.through = Reach::Group;
      item.exposure.tail.clear();
    }
  }
  return items;
}

void Placer::run() {
  // One loop alone has nothing to wait for, however much it touches.
  std::vector<Step> &steps = scope.body.steps;
  if (!state.plan.options.keepBarriers && !hasScratch() &&
      llvm::count_if(steps,
                     [](const Step &step) {
                       return step.inner || !step.accesses.empty();
                     }) < 2 &&
      llvm::all_of(steps,
                   [](const Step &step) { return step.regions.empty(); }))
    return;
  std::vector<Item> items = describe(scope.body);
  bool reuses = scope.repeats && !encounter.acrossBlocks;
  commit(items, cover(items, scope.body.depth,
                      reuses ? std::optional(BackEdge()) : std::nullopt));
}

Sync heddle::findGridHazard(Planning &state, Scope &scope) {
  Placer placer(state, scope, /*acrossBlocks=*/true);
  placer.run();
  return placer.gridHazard;
}

void heddle::placeBarriers(Planning &state) {
  for (Scope &scope : state.plan.scopes)
    if (scope.getGroup().size > 1)
      Placer(state, scope, /*acrossBlocks=*/false).run();
}
