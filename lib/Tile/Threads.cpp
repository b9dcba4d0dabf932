#include "Tile/Threads.h"
#include "Analysis/Aliasing.h"

#include "heddle/Analysis/Access.h"
#include "heddle/Analysis/Effects.h"
#include "heddle/IR/Heddle.h"
#include "heddle/Mapping/Report.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace heddle;

using Kind = TileOp::Kind;

SmallVector<Footprint> ThreadBuilder::getFootprints(Operation *op) const {
  SmallVector<Footprint> footprints;
  op->walk([&](MemoryEffectOpInterface nested) {
    SmallVector<MemoryEffects::EffectInstance> effects;
    nested.getEffects(effects);
    for (const MemoryEffects::EffectInstance &effect : effects) {
      bool writes = isa<MemoryEffects::Write>(effect.getEffect());
      if (!effect.getValue() ||
          !(writes || isa<MemoryEffects::Read>(effect.getEffect())))
        continue;
      Value root = findRoot(effect.getValue());
      Footprint one = scratch.contains(root)
                          ? scratch.at(root).getFootprint(writes)
                          : Footprint{root, 0, 0, writes};
      if (!program.byBuffer.contains(root) &&
          !llvm::is_contained(footprints, one))
        footprints.push_back(one);
    }
  });
  return footprints;
}

/// What one access of `op` takes, and whether that may be a matrix.
static std::pair<Layout, bool> describeAccess(const TileOp &op,
                                              const TileUse &use) {
  if (op.kind != Kind::Loop)
    return {op.getLayout(use), op.matrixBytes != 0 && !use.writes};
  Layout run = op.layout.value();
  run.registers.images.truncate(llvm::Log2_64(op.run.length));
  return {run.then(use.access), false};
}

void ThreadBuilder::allocateHome(Tile &tile, int64_t copies) {
  copyCounts[&tile] = copies;
  if (Type element = tile.getElementType(); tile.denseDim) {
    places[&tile] = shared.allocate(
        Panels(tile.shape, *tile.denseDim, getElementBytes(element)), element,
        copies);
    places[&tile].rounds = element.isF32();
    return;
  }
  SmallVector<std::pair<Layout, bool>> accesses;
  unsigned dim = 0;
  for (const TileOp &op : llvm::make_second_range(program.ops))
    for (const TileUse &use : op.uses)
      if (use.tile == &tile) {
        dim = accesses.empty() ? op.findFastest(use) : dim;
        accesses.push_back(describeAccess(op, use));
      }
  places[&tile] =
      shared.allocate(tile.shape, tile.getElementType(), dim, accesses, copies);
}

Fragment ThreadBuilder::read(const TileOp &op, const TileUse &use,
                             uint32_t base) {
  if (op.staysInRegisters(use))
    return registers.at(use.tile);
  auto [layout, mayUseMatrices] = describeAccess(op, use);
  return shared.load(places.at(use.tile), layout, thread, base, mayUseMatrices);
}

void ThreadBuilder::write(const TileOp &op, const TileUse &use,
                          Fragment fragment) {
  if (op.staysInRegisters(use)) {
    Fragment &own = registers[use.tile];
    for (auto [number, value] : llvm::enumerate(own.values))
      value = fragment[own.registers(number)];
    return;
  }
  // The threads that share an element must all have read it.
  Layout layout = op.getLayout(use);
  const SharedTile &place = places.at(use.tile);
  if (layout.getSpareBits() != 0)
    fences.buildBarrier();
  builder.when(shared.isOwner(layout),
               [&] { shared.store(place, layout.threads, thread, fragment); });
}

/// Whether `op` leaves nothing of what `tile` held, and needs none of it.
static bool overwrites(const TileOp &op, const Tile *tile) {
  return op.isExact() && llvm::all_of(op.uses, [&](const TileUse &use) {
           return use.tile != tile || use.writes;
         });
}

Value ThreadBuilder::isFirstThread() {
  return arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, thread,
                               shared.getWord(0));
}

/// Waits until the outboxes have been read.
void ThreadBuilder::awaitBulkStores() {
  builder.when(isFirstThread(), [&] {
    NVVM::CpAsyncBulkWaitGroupOp::create(builder, 0, builder.getUnitAttr());
  });
}

void ThreadBuilder::buildBulkStore(const TileOp &op) {
  if (program.tasks) {
    awaitBulkStores();
    fences.buildBarrier();
  }
  buildLoop(*this, op, values);
  fences.buildBarrier();
  builder.when(isFirstThread(), [&] {
    const Box &box = op.box.value();
    Value map = box.buildMap(builder, program);
    box.forEachPanel(
        builder, program, values, [&](ValueRange coordinates, int64_t panel) {
          Value source = shared.getView(
              cast<nvgpu::TensorMapDescriptorType>(map.getType()).getTensor(),
              outboxes.at(&op).begin + panel);
          nvgpu::TmaAsyncStoreOp::create(builder, source, map, coordinates,
                                         nullptr);
        });
    NVVM::CpAsyncBulkCommitGroupOp::create(builder);
  });
}

void ThreadBuilder::buildOp(const TileOp &op) {
  // The tiles in registers whose layout the op cannot use, and which it
  // changes.
  llvm::MapVector<Tile *, bool> passing;
  SmallVector<Footprint> footprints = getFootprints(op.op);
  for (const TileUse &use : op.uses) {
    if (op.staysInRegisters(use))
      continue;
    Tile &tile = *use.tile;
    if (tile.layout && !passing.contains(&tile)) {
      const Layout &own = *tile.layout;
      SharedTile place = places[&tile] =
          shared.allocate(tile.shape, tile.getElementType(), std::nullopt,
                          {{own, false}, describeAccess(op, use)});
      tile.reason = "the op at " + describeLocation(op.op->getLoc()) +
                    " needs another layout";
      if (!overwrites(op, &tile)) {
        fences.prepare(place.getFootprint(/*writes=*/true));
        builder.when(shared.isOwner(own), [&] {
          shared.store(place, own.threads, thread, registers.at(&tile));
        });
      }
    }
    if (tile.layout)
      passing[&tile] |= use.writes;
    footprints.push_back(places.at(&tile).getFootprint(use.writes));
  }
  fences.prepare(footprints);

  if (op.kind == Kind::Product)
    buildProduct(*this, op);
  else if (op.kind == Kind::Reduction)
    buildReduction(*this, op);
  else if (op.box)
    buildBulkStore(op);
  else
    buildLoop(*this, op, values);
  // A barrier within the op may have hidden these.
  fences.record(footprints);

  for (auto [tile, isChanged] : passing) {
    SharedTile place = places.at(tile);
    if (isChanged) {
      fences.prepare(place.getFootprint(/*writes=*/false));
      Fragment loaded = shared.load(place, tile->layout.value(), thread),
               &own = registers[tile];
      for (auto [number, value] : llvm::enumerate(own.values))
        value = loaded[own.registers(number)];
    }
    shared.release(place);
    places.erase(tile);
  }
}

SmallVector<const Tile *> ThreadBuilder::findCarried(Operation *op) const {
  llvm::SetVector<const Tile *> tiles(llvm::from_range,
                                      producer.findCarried(op));
  for (const auto &[nested, work] : program.ops)
    for (const TileUse &use : work.uses)
      if (use.writes && use.tile->layout && op->isAncestor(nested) &&
          !isDefinedIn(use.tile->buffer, op))
        tiles.insert(use.tile);
  return llvm::to_vector(tiles);
}

Values ThreadBuilder::collect(ValueRange scalars,
                              ArrayRef<const Tile *> tiles) {
  Values all(scalars);
  for (const Tile *tile : tiles)
    all.append(registers.at(tile).values);
  return all;
}

void ThreadBuilder::restore(ValueRange all, ValueRange scalars,
                            ArrayRef<const Tile *> tiles) {
  auto next = all.begin();
  for (Value scalar : scalars)
    values.map(scalar, *next++);
  for (const Tile *tile : tiles)
    for (Value &value : registers[tile].values)
      value = *next++;
}

void ThreadBuilder::buildFor(scf::ForOp loop) {
  SmallVector<const Tile *> tiles = findCarried(loop);
  Pipeline pipeline(*this, loop);
  Values operands = llvm::map_to_vector(loop.getOperands(), [&](Value value) {
    return values.lookupOrDefault(value);
  });
  Values initial = collect(
      ValueRange(operands).drop_front(loop.getNumControlOperands()), tiles);
  initial.append(pipeline.initial);
  auto own = scf::ForOp::create(
      builder, operands[0], operands[1], operands[2], initial,
      [](OpBuilder &, Location, Value, ValueRange) {}, loop.getUnsignedCmp());
  builder.setInsertionPointToEnd(own.getBody());
  values.map(loop.getInductionVar(), own.getInductionVar());
  restore(own.getRegionIterArgs(), loop.getRegionIterArgs(), tiles);
  Values next;
  fences.inRegion(/*repeats=*/true, [&] {
    pipeline.beginIteration(
        own.getInductionVar(),
        own.getRegionIterArgs().take_back(pipeline.initial.size()));
    Values scalars = buildBlock(*loop.getBody(), pipeline.fetches);
    next = collect(scalars, tiles);
    next.append(pipeline.endIteration());
  });
  scf::YieldOp::create(builder, next);
  builder.setInsertionPointAfter(own);
  restore(own.getResults(), loop.getResults(), tiles);
  pipeline.finish();
}

void ThreadBuilder::buildIf(scf::IfOp branch) {
  SmallVector<const Tile *> tiles = findCarried(branch);
  Values before = collect({}, tiles);
  SmallVector<Type> types(branch.getResultTypes());
  llvm::append_range(types, ValueRange(before).getTypes());
  auto own = scf::IfOp::create(builder, types,
                               values.lookupOrDefault(branch.getCondition()),
                               /*addThenBlock=*/true, /*addElseBlock=*/true);
  for (auto [from, to] : llvm::zip(branch->getRegions(), own->getRegions())) {
    builder.setInsertionPointToEnd(&to.front());
    restore(before, {}, tiles);
    Values scalars;
    if (Region &region = from; !region.empty())
      fences.inRegion(/*repeats=*/false,
                      [&] { scalars = buildBlock(region.front()); });
    scf::YieldOp::create(builder, collect(scalars, tiles));
  }
  builder.setInsertionPointAfter(own);
  restore(own.getResults(), branch.getResults(), tiles);
}

void ThreadBuilder::buildAllocation(Operation *op) {
  Value buffer = op->getResult(0);
  if (const Tile *tile = program.byBuffer.lookup(buffer)) {
    if (tile->layout)
      registers[tile] = {
          tile->layout->registers,
          Values(tile->layout->registers.size(),
                 arith::ConstantOp::create(
                     builder, builder.getZeroAttr(tile->getElementType())))};
    return;
  }
  auto type = cast<MemRefType>(buffer.getType());
  Values sizes = llvm::map_to_vector(op->getOperands(), [&](Value size) {
    return values.lookupOrDefault(size);
  });
  Value view = (scratch[buffer] =
                    shared.allocate(type, boundBytes(buffer).value(), sizes))
                   .view;
  values.map(buffer, view.getType() == type ? view
                                            : memref::MemorySpaceCastOp::create(
                                                  builder, type, view));
}

Values ThreadBuilder::buildBlock(Block &block,
                                 ArrayRef<const TileOp *> skipped) {
  // A tile takes shared memory from the first statement that uses it to the
  // last.
  DenseMap<Operation *, SmallVector<Tile *>> firsts, lasts;
  for (Operation &op : block) {
    Tile *tile =
        isAllocation(&op) ? program.byBuffer.lookup(op.getResult(0)) : nullptr;
    if (!tile || tile->layout || places.contains(tile) || op.use_empty())
      continue;
    auto users = llvm::map_to_vector(op.getUsers(), [&](Operation *user) {
      return block.findAncestorOpInBlock(*user);
    });
    auto [first, last] = std::minmax_element(
        users.begin(), users.end(),
        [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
    firsts[*first].push_back(tile);
    lasts[*last].push_back(tile);
  }

  for (Operation &op : block.without_terminator()) {
    // What is being built comes first in the block loop.
    if (Operation *own = thread.getDefiningOp()->getParentOp();
        own->getBlock() == &block && !own->isBeforeInBlock(&op))
      continue;
    builder.setLoc(op.getLoc());
    for (Tile *tile : firsts.lookup(&op))
      allocateHome(*tile, 1);
    producer.await(&op);
    if (const auto *found = program.ops.find(&op); found != program.ops.end()) {
      if (!llvm::is_contained(skipped, &found->second) &&
          !found->second.isBulkLoad())
        buildOp(found->second);
    } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
      buildFor(loop);
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      buildIf(branch);
    } else if (isAllocation(&op)) {
      buildAllocation(&op);
    } else {
      fences.prepare(getFootprints(&op));
      builder.clone(op, values);
    }
    producer.release(&op);
    for (Tile *tile : lasts.lookup(&op))
      shared.release(places.at(tile));
  }
  for (Operation &op : block)
    if (isAllocation(&op) && scratch.contains(op.getResult(0)))
      shared.release(scratch.at(op.getResult(0)));
  return llvm::map_to_vector(
      block.getTerminator()->getOperands(),
      [&](Value value) { return values.lookupOrDefault(value); });
}

void ThreadBuilder::build() {
  if (program.hasWarpgroups())
    warpgroup =
        gpu::ShuffleOp::create(
            builder, arith::ShRUIOp::create(builder, thread, shared.getWord(7)),
            0, builder.target.warpSize, gpu::ShuffleMode::IDX)
            .getShuffleResult();
  for (const TileOp &op : llvm::make_second_range(program.ops))
    if (op.box && !op.isBulkLoad())
      outboxes[&op] = shared.allocate(op.box->getPanels(),
                                      getElementTypeOrSelf(op.box->buffer));
  producer.build([&] {
    buildBlock(*program.loop.getBody());
    if (outboxes.empty())
      return;
    awaitBulkStores();
    // On a smaller grid, the block comes here again.
    fences.buildBarrier();
  });
}

int64_t heddle::buildThreads(const TileProgram &program, int64_t stages) {
  KernelBuilder builder(&program.loop.getBody()->front(), program.target);
  builder.setLoc(program.loop.getLoc());
  auto getArenaType = [&](int64_t bytes) {
    return MemRefType::get(
        bytes, builder.getI8Type(), AffineMap(),
        builder.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Workgroup));
  };
  auto arena = memref::AllocOp::create(
      builder, getArenaType(1),
      builder.getI64IntegerAttr(program.target.vectorBytes));
  int64_t bytes = 0;
  builder.forall(
      Level::Thread, program.threads + program.countProducers(),
      [&](Index number) {
        auto loop = cast<scf::ForallOp>(builder.getBlock()->getParentOp());
        // Whatever the block's shape.
        loop.setMappingAttr(
            builder.getArrayAttr(builder.getAttr<gpu::GPUThreadMappingAttr>(
                gpu::MappingId::LinearDim0)));
        ThreadBuilder threads(program, stages, builder, arena,
                              arith::IndexCastUIOp::create(
                                  builder, builder.getI32Type(), number.value));
        threads.build();
        loop->setAttr(kEachThreadAttrName, threads.describeTiles());
        bytes = threads.shared.getPeak();
      });
  // The mbarriers are static, and padded to the alignment of the rest. That
  // must be dynamic if there is no room for both.
  int64_t beside = program.countProducers() != 0 ? Panels::kAlignment : 0,
          most = program.target.maxStaticWorkgroupBytes;
  if (bytes <= most && bytes + beside > most)
    bytes = most + beside;
  arena.getResult().setType(getArenaType(bytes));
  return bytes + beside;
}
