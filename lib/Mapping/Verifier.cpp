#include "Verifier.h"
#include "IR/Contract.h"
#include "ThreadValues.h"
#include "heddle/Analysis/Access.h"
#include "heddle/Analysis/Effects.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace heddle;

bool heddle::isMadeByMapping(Operation *op) {
  auto name = dyn_cast<NameLoc>(op->getLoc());
  return name && name.getName() == kMappingLocName;
}

namespace {
struct Verifier {
  gpu::LaunchOp launch;
  int64_t threads, warpSize;
  ThreadValues values;
  /// Paths that were proved, by their innermost block and their team.
  DenseSet<std::tuple<Block *, Team, Value>> proved = {};

  std::optional<SmallVector<AffineExpr>> getPath(Operation *op, int64_t thread,
                                                 bool &isExcluded);
  std::optional<uint64_t> getLanes(Operation *op, int64_t thread);
  LogicalResult verify(Operation *op, Team team);
};
} // namespace

/// What the control flow of mapping around `op` comes to in `thread`; nothing
/// if it is certain to keep the thread out. `isExcluded` says that the author's
/// does.
std::optional<SmallVector<AffineExpr>>
Verifier::getPath(Operation *op, int64_t thread, bool &isExcluded) {
  SmallVector<AffineExpr> path;
  bool isKeptOut = false;
  for (Operation *parent = op->getParentOp(); parent != launch;
       op = std::exchange(parent, parent->getParentOp())) {
    AffineExpr decides;
    if (auto branch = dyn_cast<scf::IfOp>(parent))
      decides = values.get(branch.getCondition(), thread);
    else if (auto loop = dyn_cast<scf::ForOp>(parent))
      decides = values.getTrips(loop, thread);
    else
      continue;
    bool skips =
        isa<AffineConstantExpr>(decides) &&
        (decides == 0) == (op->getParentRegion()->getRegionNumber() == 0);
    (isMadeByMapping(parent) ? isKeptOut : isExcluded) |= skips;
    if (isMadeByMapping(parent))
      path.push_back(decides);
  }
  return isKeptOut ? std::nullopt : std::optional(path);
}

/// The operand that narrows the team of `op` to some lanes, or null.
static Value getNarrowing(Operation *op) {
  auto shuffle = dyn_cast<gpu::ShuffleOp>(op);
  return shuffle ? shuffle.getWidth() : getLaneMask(op);
}

/// The lanes that `thread` waits for, unless only its author can know.
std::optional<uint64_t> Verifier::getLanes(Operation *op, int64_t thread) {
  if (auto rotate = dyn_cast<gpu::RotateOp>(op))
    return llvm::maskTrailingOnes<uint64_t>(std::min(rotate.getWidth(), 64U));
  Value narrowing = getNarrowing(op);
  if (!narrowing)
    return UINT64_MAX;
  auto known = dyn_cast<AffineConstantExpr>(values.get(narrowing, thread));
  if (!known)
    return std::nullopt;
  return isa<gpu::ShuffleOp>(op)
             ? llvm::maskTrailingOnes<uint64_t>(
                   std::clamp<int64_t>(known.getValue(), 0, 64))
             : known.getValue();
}

LogicalResult Verifier::verify(Operation *op, Team team) {
  bool isUnderMapping = false;
  for (Operation *parent = op; parent != launch; parent = parent->getParentOp())
    isUnderMapping |= isMadeByMapping(parent);
  if (!isUnderMapping ||
      (!isa<gpu::RotateOp>(op) &&
       !proved.insert({op->getBlock(), team, getNarrowing(op)}).second))
    return success();
  std::vector<std::optional<SmallVector<AffineExpr>>> paths;
  SmallVector<int64_t> arriving;
  for (int64_t thread = 0; thread < threads; ++thread) {
    bool isExcluded = false;
    if (paths.emplace_back(getPath(op, thread, isExcluded)) && !isExcluded)
      arriving.push_back(thread);
  }
  int64_t size = team == Team::Warp        ? warpSize
                 : team == Team::Warpgroup ? 4 * warpSize
                                           : threads;
  DenseSet<std::pair<int64_t, uint64_t>> teams;
  for (int64_t thread : arriving) {
    std::optional<uint64_t> lanes = getLanes(op, thread);
    int64_t first = thread - thread % size;
    if (!lanes || !(*lanes >> thread % warpSize & 1) ||
        !teams.insert({first, *lanes}).second)
      continue;
    for (int64_t other = first; other < std::min(first + size, threads);
         ++other)
      if ((*lanes >> other % warpSize & 1) && paths[other] != paths[thread])
        return emitError(op->getLoc())
               << "'" << op->getName() << "' needs its whole "
               << (team == Team::Warp        ? "warp"
                   : team == Team::Warpgroup ? "warpgroup"
                                             : "block")
               << ", and the mapping may send thread " << thread
               << " here without thread " << other
               << "; give the thread loops around it a static trip count "
                  "that is a multiple of "
               << size << ", and let no later step of the schedule create it";
  }
  return success();
}

static LogicalResult verifyTeams(gpu::LaunchOp launch, const Target &target,
                                 EffectAnalysis &effects) {
  gpu::KernelDim3 sizes = launch.getBlockSizeOperandValues();
  Dim3 block = {};
  // Mapping takes a size that it cannot know to be any, so a full warp stands
  // for it.
  for (auto [size, value] :
       llvm::zip(block, std::array{sizes.x, sizes.y, sizes.z}))
    size = std::clamp<int64_t>(
        getConstantIntValue(value).value_or(target.warpSize), 1,
        target.maxThreads);
  Verifier verifier{launch, std::min(volume(block), target.maxThreads),
                    target.warpSize,
                    ThreadValues(launch, block, target.warpSize)};
  WalkResult result = launch.getBody().walk([&](Operation *op) -> WalkResult {
    Team team = getContract(op).team;
    if (effects.getCallee(op))
      team = effects.get(op).blockWide ? Team::Block : team;
    return team < Team::Warp ? success() : verifier.verify(op, team);
  });
  return failure(result.wasInterrupted());
}

static LogicalResult verifyFit(gpu::LaunchOp launch, const Target &target) {
  int64_t fixed = 0, dynamic = 0;
  for (Value buffer : launch.getWorkgroupAttributions())
    fixed += llvm::alignTo(
        getBufferBytes(cast<MemRefType>(buffer.getType())).value_or(0),
        target.vectorBytes);
  if (Value size = launch.getDynamicSharedMemorySize())
    dynamic = getConstantIntValue(size).value_or(0);
  if (fixed == 0 || dynamic == 0 || fixed + dynamic <= target.maxWorkgroupBytes)
    return success();
  return emitError(launch.getLoc())
         << "this kernel needs " << fixed + dynamic
         << " bytes of workgroup memory (" << fixed << " static and " << dynamic
         << " dynamic), and " << target.name << " has "
         << target.maxWorkgroupBytes << "; use smaller buffers";
}

LogicalResult heddle::verifyKernels(Operation *root, const Target &target) {
  EffectAnalysis effects;
  WalkResult result = root->walk([&](gpu::LaunchOp launch) -> WalkResult {
    return success(succeeded(verifyFit(launch, target)) &&
                   succeeded(verifyTeams(launch, target, effects)));
  });
  return failure(result.wasInterrupted());
}
