// Builds a thread's part of a parallel loop, a run of points at a time. What is
// the same along a run is built once, and its accesses become vectors.

#include "Analysis/Aliasing.h"
#include "Mapping/Planning.h"
#include "Tile/Threads.h"
#include "heddle/Analysis/Access.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace heddle;

/// A loop of more runs than this is not unrolled, if it needs no registers.
static constexpr uint32_t kMaxUnrolled = 4;

namespace {
class RunBuilder {
public:
  RunBuilder(ThreadBuilder &threads, const TileOp &op, const IRMapping &inputs);
  void buildAll();

  /// If set, stores to tiles are left here.
  SmallVector<PendingStore> *deferred = nullptr;
  std::optional<Copy> copy;

private:
  void buildRun(uint32_t first);
  void buildBlock(Block &block);
  void buildAccess(const TileUse &use);
  void buildCopy(const TileUse &use);
  void buildVector(Operation *access);
  void buildBranch(scf::IfOp branch);
  Values get(Value value) const {
    return llvm::map_to_vector(lanes, [&](const IRMapping &lane) {
      return lane.lookupOrDefault(value);
    });
  }
  SmallVector<Index> getIndices(Operation *access);
  uint32_t getElement(const TileUse &use, size_t lane) const {
    return use.access(base ^ layout.registers(lane));
  }

  RunAnalysis runs;
  ThreadBuilder &threads;
  KernelBuilder &builder;
  const TileOp &op;
  scf::ParallelOp loop;
  Layout layout;
  /// The thread's number, below that of the pass of a loop that is not
  /// unrolled.
  Value who;
  /// The first point of the run, but for the part that `who` gives.
  uint32_t base = 0;
  IRMapping outside;
  SmallVector<IRMapping, 0> lanes;
};
} // namespace

std::optional<Copy> Copy::match(const TileProgram &program, const TileOp &op) {
  const TileUse &use = op.uses.front();
  // In panels, elements may have to be moved apart, or rounded.
  if (use.tile->denseDim && (use.tile->denseDim != op.findFastest(use) ||
                             use.tile->getElementType().isF32()))
    return std::nullopt;
  RunAnalysis runs = program.analyze(op, op.run);
  Copy copy;
  Value value = use.op->getOperand(0);
  int64_t bytes = op.run.length * getElementBytes(value.getType());
  while (auto branch = value.getDefiningOp<scf::IfOp>()) {
    Attribute other;
    if (!value.hasOneUse() || branch.getNumResults() != 1 ||
        !op.op->isAncestor(branch) ||
        !matchPattern(branch.elseYield().getOperand(0), m_Constant(&other)) ||
        other != Builder(branch).getZeroAttr(value.getType()))
      return std::nullopt;
    copy.branches.push_back(branch);
    value = branch.thenYield().getOperand(0);
  }
  copy.load = value.getDefiningOp<memref::LoadOp>();
  if (!program.target.hasAsyncCopies || !copy.load || !value.hasOneUse() ||
      !op.op->isAncestor(copy.load) || !value.getType().isIntOrFloat() ||
      bytes < program.target.bankBytes || bytes > program.target.vectorBytes ||
      !runs.isVector(copy.load) || copy.load.getMemRefType().getMemorySpace() ||
      isDefinedIn(findRoot(copy.load.getMemref()), program.kernel))
    return std::nullopt;
  // The copy's address is worked out whether or not it is needed.
  for (Operation *branch : copy.branches)
    for (Operation &nested : branch->getRegion(0).front().without_terminator())
      if (&nested != copy.load && !llvm::is_contained(copy.branches, &nested) &&
          !isSafeWhenIdle(&nested))
        return std::nullopt;
  return llvm::all_of(
             copy.branches,
             [&](Operation *branch) { return branch->isAncestor(copy.load); })
             ? std::optional(copy)
             : std::nullopt;
}

RunBuilder::RunBuilder(ThreadBuilder &threads, const TileOp &op,
                       const IRMapping &inputs)
    : runs(threads.program.analyze(op, op.run)), threads(threads),
      builder(threads.builder), op(op), loop(cast<scf::ParallelOp>(op.op)),
      layout(op.layout.value()), who(threads.thread) {
  for (Value input : getInputs(loop))
    outside.map(input, inputs.lookupOrDefault(input));
}

SmallVector<Index> RunBuilder::getIndices(Operation *access) {
  return llvm::map_to_vector(
      access->getOperands().drop_front(isa<memref::StoreOp>(access) ? 2 : 1),
      [&](Value index) {
        return builder.wrap(lanes.front().lookupOrDefault(index));
      });
}

void RunBuilder::buildCopy(const TileUse &use) {
  Values conditions;
  for (Operation *branch : copy.value().branches)
    conditions.push_back(get(branch->getOperand(0)).front());
  Value count;
  if (Value isInside = heddle::buildAll(builder, conditions))
    count = arith::SelectOp::create(
        builder, isInside, builder.toValue(op.run.length), builder.toValue(0));
  const SharedTile &place = threads.places.at(use.tile);
  memref::LoadOp load = copy.value().load;
  bool isWhole = op.run.length * getElementBytes(load.getType()) ==
                 builder.target.vectorBytes;
  Value to = builder.toValue(threads.shared.locate(
      place, layout.threads.then(use.access), who, getElement(use, 0)));
  nvgpu::DeviceAsyncCopyOp::create(
      builder, builder.getType<nvgpu::DeviceAsyncTokenType>(), place.view, to,
      get(load.getMemref()).front(), builder.toValues(getIndices(load)),
      builder.getIndexAttr(op.run.length), count,
      isWhole ? builder.getUnitAttr() : nullptr);
}

void RunBuilder::buildAccess(const TileUse &use) {
  if (copy)
    return buildCopy(use);
  Layout run = layout;
  run.registers.images.truncate(llvm::Log2_64(op.run.length));
  run = run.then(use.access);
  Fragment own{run.registers, Values(run.registers.size()), getElement(use, 0)};
  bool isKept = op.staysInRegisters(use);
  if (!isKept && !use.writes)
    own = threads.shared.load(threads.places.at(use.tile), run, who, own.base);
  Fragment &fragment = isKept ? threads.registers[use.tile] : own;
  for (auto [number, lane] : llvm::enumerate(lanes)) {
    Value &element = fragment[getElement(use, number)];
    if (use.writes)
      element = lane.lookupOrDefault(use.op->getOperand(0));
    else
      lane.map(use.op->getResult(0), element);
  }
  if (deferred)
    deferred->push_back({run.threads, own});
  else if (!isKept && use.writes)
    threads.shared.store(threads.places.at(use.tile), run.threads, who, own);
}

void RunBuilder::buildVector(Operation *access) {
  Value buffer = get(getAccessed(access)).front();
  if (isa<memref::StoreOp>(access))
    return storeLanes(builder, Lanes::apart(get(access->getOperand(0))), buffer,
                      getIndices(access), op.run.length);
  Lanes loaded = loadLanes(builder, buffer, getIndices(access), op.run.length);
  for (auto [number, lane] : llvm::enumerate(lanes))
    lane.map(access->getResult(0),
             loaded.get(builder, static_cast<int64_t>(number)));
}

void RunBuilder::buildBranch(scf::IfOp branch) {
  SmallVector<Type> types;
  for (Type type : branch.getResultTypes())
    types.append(lanes.size(), type);
  auto own =
      scf::IfOp::create(builder, types, get(branch.getCondition()).front(),
                        /*addThenBlock=*/true, branch.elseBlock() != nullptr);
  for (auto [from, to] : llvm::zip(branch->getRegions(), own->getRegions())) {
    if (from.empty())
      continue;
    builder.setInsertionPointToEnd(&to.front());
    buildBlock(from.front());
    Values results;
    for (Value result : from.front().getTerminator()->getOperands())
      results.append(get(result));
    scf::YieldOp::create(builder, results);
  }
  builder.setInsertionPointAfter(own);
  auto next = own.result_begin();
  for (Value result : branch.getResults())
    for (IRMapping &lane : lanes)
      lane.map(result, *next++);
}

void RunBuilder::buildBlock(Block &block) {
  for (Operation &nested : block.without_terminator()) {
    builder.setLoc(nested.getLoc());
    const TileUse *use = llvm::find_if(
        op.uses, [&](const TileUse &one) { return one.op == &nested; });
    if (use != op.uses.end()) {
      buildAccess(*use);
    } else if (op.box && &nested == op.box->access) {
      BitMap run = layout.registers;
      run.images.truncate(llvm::Log2_64(op.run.length));
      threads.shared.store(threads.outboxes.at(&op), layout.threads, who,
                           {run, get(nested.getOperand(0)), base});
    } else if (op.box && nested.isAncestor(op.box->access)) {
      // A box has only conditions that hold for whole runs.
      buildBranch(cast<scf::IfOp>(nested));
    } else if (copy && (&nested == copy->load ||
                        llvm::is_contained(copy->branches, &nested))) {
      if (&nested != copy->load)
        buildBlock(nested.getRegion(0).front());
    } else if (lanes.size() == 1 || (nested.getNumResults() != 0 &&
                                     runs.isStill(nested.getResult(0)))) {
      Operation *once = builder.clone(nested, lanes.front());
      for (IRMapping &lane : lanes)
        lane.map(nested.getResults(), once->getResults());
    } else if (runs.isVector(&nested)) {
      buildVector(&nested);
    } else if (auto branch = dyn_cast<scf::IfOp>(nested);
               branch && runs.isStill(branch.getCondition())) {
      buildBranch(branch);
    } else {
      for (IRMapping &lane : lanes)
        builder.clone(nested, lane);
    }
  }
}

void RunBuilder::buildRun(uint32_t first) {
  base = layout.registers(first);
  lanes.assign(op.run.length, outside);
  bool isShared = op.writesMemory();
  SmallVector<Value *> changed;
  for (const TileUse &use : op.uses) {
    isShared |= use.writes && !op.staysInRegisters(use);
    for (size_t lane = 0;
         use.writes && op.staysInRegisters(use) && lane < lanes.size(); ++lane)
      changed.push_back(&threads.registers[use.tile][getElement(use, lane)]);
  }
  Values conditions = {isShared ? threads.shared.isOwner(layout) : nullptr};
  for (auto [dim, iv, end] :
       llvm::enumerate(loop.getBody()->getArguments(), loop.getUpperBound())) {
    BitMap along = op.shape.extract(dim);
    Value own = threads.shared.apply(layout.threads.then(along), who);
    Index index = builder.wrap(builder.createOrFold<arith::IndexCastUIOp>(
                      builder.getIndexType(), own)) +
                  along(base);
    Value start = builder.toValue(index);
    for (auto [number, lane] : llvm::enumerate(lanes))
      lane.map(iv, dim == op.run.dim
                       ? builder.toValue(index + static_cast<int64_t>(number))
                       : start);
    if (getConstantIntValue(end) != op.shape.sizes[dim])
      conditions.push_back(arith::CmpIOp::create(
          builder, arith::CmpIPredicate::slt, start, get(end).front()));
  }
  auto getChanged = [&] {
    return llvm::map_to_vector(changed,
                               [](const Value *value) { return *value; });
  };
  Values results = builder.when(heddle::buildAll(builder, conditions),
                                Values(getChanged()), [&] {
                                  buildBlock(*loop.getBody());
                                  return Values(getChanged());
                                });
  for (auto [value, result] : llvm::zip(changed, results))
    *value = result;
}

void RunBuilder::buildAll() {
  auto length = static_cast<uint32_t>(op.run.length);
  uint32_t count = layout.registers.size() / length;
  if (deferred || count <= kMaxUnrolled ||
      llvm::any_of(op.uses, [&](const TileUse &use) {
        return op.staysInRegisters(use);
      })) {
    for (uint32_t number = 0; number < count; ++number)
      buildRun(number * length);
    return;
  }
  size_t kept = llvm::Log2_32(length * kMaxUnrolled);
  llvm::append_range(layout.threads.images,
                     llvm::drop_begin(layout.registers.images, kept));
  int64_t size = threads.program.threads;
  builder.loop(0, size * count / kMaxUnrolled, size, [&](Index pass) {
    who = arith::OrIOp::create(builder, threads.thread,
                               arith::IndexCastUIOp::create(
                                   builder, builder.getI32Type(), pass.value));
    for (uint32_t number = 0; number < kMaxUnrolled; ++number)
      buildRun(number * length);
  });
}

void heddle::buildLoop(ThreadBuilder &threads, const TileOp &op,
                       const IRMapping &inputs) {
  RunBuilder(threads, op, inputs).buildAll();
}

SmallVector<PendingStore> heddle::startFetch(ThreadBuilder &threads,
                                             const TileOp &op,
                                             const IRMapping &inputs) {
  SmallVector<PendingStore> stores;
  RunBuilder run(threads, op, inputs);
  run.deferred = &stores;
  run.copy = Copy::match(threads.program, op);
  run.buildAll();
  return stores;
}
