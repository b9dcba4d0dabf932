#include "heddle/Analysis/LoopTree.h"

#include "heddle/Analysis/ConstantBounds.h"
#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;
using namespace heddle;

StringRef heddle::getLevelName(Level level) {
  static constexpr StringLiteral names[] = {"block",  "warpgroup", "warp",
                                            "thread", "lane",      "global"};
  return names[llvm::to_underlying(level)];
}

SmallVector<unsigned, 3> MappedLoop::getFastestFirst() const {
  auto dims = llvm::to_vector<3>(llvm::seq<unsigned>(trips.size()));
  llvm::sort(dims, [&](unsigned a, unsigned b) {
    return mapping.places[a] < mapping.places[b];
  });
  return dims;
}

int64_t heddle::multiplyCounts(ArrayRef<int64_t> counts,
                               ArrayRef<unsigned> dims) {
  std::optional<int64_t> product = 1;
  for (unsigned dim : dims) {
    if (counts[dim] == 0)
      return 0;
    product = product && ShapedType::isStatic(counts[dim])
                  ? llvm::checkedMul(*product, counts[dim])
                  : std::nullopt;
  }
  return product.value_or(ShapedType::kDynamic);
}

bool heddle::isMappedLoop(Operation *op) {
  auto loop = dyn_cast<scf::ForallOp>(op);
  return loop && loop.getMappingAttr() && !loop.getMappingAttr().empty();
}

bool heddle::holdsMappedLoop(Operation *op) {
  return op
      ->walk<WalkOrder::PreOrder>([](Operation *nested) {
        return isMappedLoop(nested) ? WalkResult::interrupt()
                                    : WalkResult::advance();
      })
      .wasInterrupted();
}

static std::optional<Level> getLevel(Attribute attr) {
  return llvm::TypeSwitch<Attribute, std::optional<Level>>(attr)
      .Case([](gpu::GPUBlockMappingAttr) { return Level::Block; })
      .Case([](gpu::GPUWarpgroupMappingAttr) { return Level::Warpgroup; })
      .Case([](gpu::GPUWarpMappingAttr) { return Level::Warp; })
      .Case([](gpu::GPUThreadMappingAttr) { return Level::Thread; })
      .Case([](gpu::GPULaneMappingAttr) { return Level::Lane; })
      .Case([](GlobalMappingAttr) { return Level::Global; })
      .Default(std::nullopt);
}

FailureOr<LoopMapping> heddle::readMapping(scf::ForallOp loop) {
  auto refuse = [&] { return emitError(loop.getLoc()); };
  if (loop.getNumResults() != 0)
    return refuse() << "this loop works on tensors, and only bufferized loops "
                       "can be mapped; bufferize it first";
  if (!isMappedLoop(loop))
    return refuse() << "this loop is missing a mapping; give it one, such as "
                       "{mapping = [#gpu.thread<x>]}, or make it an scf.for";
  LoopMapping mapping;
  for (Attribute attr : loop.getMappingAttr()) {
    if (auto mask = dyn_cast<gpu::GPUMappingMaskAttr>(attr)) {
      mapping.mask = mask.getMask();
      continue;
    }
    std::optional<Level> level = getLevel(attr);
    if (!level)
      return refuse() << "the mapping " << attr
                      << " names no GPU workers; use a block, warpgroup, warp, "
                         "thread, lane or global mapping";
    auto id = cast<DeviceMappingAttrInterface>(attr);
    if (mapping.places.empty()) {
      mapping.level = *level;
      mapping.linear = id.isLinearMapping();
    }
    if (*level != mapping.level)
      return refuse() << "this loop has a mixed mapping, of "
                      << getLevelName(mapping.level) << " and "
                      << getLevelName(*level)
                      << " ids; nest one loop for each level";
    if (id.isLinearMapping() != mapping.linear)
      return refuse() << "this loop has a mixed mapping, of axes and linear "
                         "ids; use only x, y and z, or only linear_dim_*";
    if (llvm::is_contained(mapping.places, id.getRelativeIndex()))
      return refuse() << "the mapping " << attr
                      << " is repeated; give each dimension an id of its own";
    mapping.places.push_back(id.getRelativeIndex());
  }
  return mapping;
}

static LogicalResult countTrips(MappedLoop &loop) {
  AffineExpr low, high;
  bindSymbols(loop.op.getContext(), low, high);
  for (auto [lb, ub, step] :
       llvm::zip(loop.op.getMixedLowerBound(), loop.op.getMixedUpperBound(),
                 loop.op.getMixedStep())) {
    std::optional<int64_t> stride = getConstantIntValue(step);
    if (stride && *stride <= 0)
      return emitError(loop.op.getLoc())
             << "this loop has step " << *stride << "; steps must be positive";
    auto count = [&](int64_t span) {
      return span <= 0 ? 0 : llvm::divideCeilSigned(span, stride.value_or(1));
    };
    int64_t most = ShapedType::kDynamic;
    std::optional<int64_t> first = getConstantIntValue(lb);
    std::optional<int64_t> last = getConstantIntValue(ub);
    if (first && last) {
      if (std::optional<int64_t> span = llvm::checkedSub(*last, *first))
        most = count(*span);
    } else if (std::optional<int64_t> span = findConstantBound(
                   presburger::BoundType::UB, AffineMap::get(0, 2, high - low),
                   {lb, ub})) {
      most = count(*span);
    }
    bool exact = (first && last && stride) || most == 0;
    loop.trips.push_back(exact ? most : ShapedType::kDynamic);
    loop.maxTrips.push_back(most);
  }
  return success();
}

/// Refuses a loop for which the loops around it leave no workers.
static LogicalResult checkNesting(const MappedLoop &loop) {
  const MappedLoop *parent = loop.parent;
  if (!parent)
    return success();
  Level level = loop.mapping.level, outer = parent->mapping.level;
  auto refuse = [&](const MappedLoop *around, const Twine &reason) {
    InFlightDiagnostic error = emitError(loop.op.getLoc())
                               << "this " << getLevelName(level)
                               << " loop cannot be inside a "
                               << getLevelName(outer) << " loop: " << reason;
    error.attachNote(around->op.getLoc()) << "the loop around it";
    return failure();
  };
  if (level == Level::Global || outer == Level::Global)
    return refuse(parent, "a global loop takes every thread of the grid; use "
                          "block and thread loops, or make one an scf.for");
  if (level < outer || (level == Level::Lane && outer == Level::Thread))
    return refuse(parent, "levels nest from blocks to warpgroups, warps, and "
                          "threads or lanes; reorder the mappings");
  for (; parent && parent->mapping.level == level; parent = parent->parent) {
    auto isTaken = [&](int64_t axis) {
      return llvm::is_contained(parent->mapping.places, axis);
    };
    if (parent->mapping.isFlat() ||
        (!loop.mapping.linear && llvm::any_of(loop.mapping.places, isTaken)))
      return refuse(parent, "that loop already takes its workers; give each "
                            "an axis of its own, or make one an scf.for");
  }
  return success();
}

/// Whether `op` is a loop over blocks, or holds one.
static bool holdsBlockLoop(Operation *op) {
  return op
      ->walk([](scf::ForallOp loop) {
        bool found =
            isMappedLoop(loop) &&
            llvm::any_of(
                loop.getMappingAttr(),
                llvm::IsaPred<gpu::GPUBlockMappingAttr, GlobalMappingAttr>);
        return found ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

LogicalResult LoopTree::add(Operation *op, MappedLoop *parent, Levels levels) {
  if (isa<gpu::LaunchOp, gpu::LaunchFuncOp>(op))
    return emitError(op->getLoc())
           << "a kernel cannot launch another; make the loop around this "
              "launch an scf.for";
  if (auto forall = dyn_cast<scf::ForallOp>(op)) {
    if (levels == Levels::Blocks && parent && !holdsBlockLoop(op)) {
      leftLoops = true;
      return success();
    }
    // One thread can only run an unmapped loop in order.
    bool inOrder = parent && parent->mapping.level >= Level::Thread &&
                   !holdsMappedLoop(op) && op->getNumResults() == 0;
    if (!inOrder) {
      FailureOr<LoopMapping> mapping = readMapping(forall);
      if (failed(mapping))
        return failure();
      if (levels == Levels::Blocks && !holdsBlockLoop(op)) {
        leftLoops = true;
        return success();
      }
      if (levels != Levels::All && mapping->level == Level::Global)
        return emitError(op->getLoc())
               << "a global loop needs blocks and threads mapped together; "
                  "use transform.heddle.map_forall";
      if (levels == Levels::Threads && mapping->level == Level::Block)
        return emitError(op->getLoc())
               << "this block loop must be mapped before threads are; use "
                  "map_forall_to_blocks first, or map_forall";
      MappedLoop &loop = *loops.emplace_back(std::make_unique<MappedLoop>());
      loop.op = forall;
      loop.mapping = *mapping;
      loop.parent = parent;
      (parent ? parent->children : roots).push_back(&loop);
      byOp[op] = &loop;
      if (failed(countTrips(loop)) || failed(checkNesting(loop)))
        return failure();
      parent = &loop;
    }
  }
  for (Region &region : op->getRegions())
    for (Operation &nested : region.getOps())
      if (failed(add(&nested, parent, levels)))
        return failure();
  return success();
}

FailureOr<LoopTree> LoopTree::build(ArrayRef<Operation *> ops, Levels levels) {
  LoopTree tree;
  for (Operation *op : ops)
    if (failed(tree.add(op, nullptr, levels)))
      return failure();
  return tree;
}
