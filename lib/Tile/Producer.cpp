#include "Tile/Threads.h"
#include "heddle/Analysis/Access.h"
#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"

using namespace mlir;
using namespace heddle;

using Test = arith::CmpIPredicate;

static constexpr int64_t kProducerRegisters = 40, kRegisterStep = 8;
/// How long a thread may sleep before it tests its mbarrier again.
static constexpr int64_t kSleepNanoseconds = 10'000'000;

/// With a loop between two loads, the producer would come to the second too
/// late.
static bool standTogether(Operation *first, Operation *second) {
  while (first && first != second && !isa<scf::ForOp>(first))
    first = first->getNextNode();
  return first == second;
}

void Producer::findBatches() {
  for (const TileOp &op : llvm::make_second_range(threads.program.ops)) {
    if (!op.isBulkLoad())
      continue;
    if (batches.empty() ||
        !standTogether(batches.back().loads.back()->op, op.op))
      batches.emplace_back();
    Batch &batch = batches.back();
    batch.loads.push_back(&op);
    for (Operation *user : op.uses.front().tile->buffer.getUsers())
      if (user = op.op->getBlock()->findAncestorOpInBlock(*user);
          !batch.last || batch.last->isBeforeInBlock(user))
        batch.last = user;
  }
}

/// Loops that follow one another can go on in one ring.
void Producer::addRing(Batch &batch) {
  const TileProgram &program = threads.program;
  Operation *loop = batch.last->getParentOp();
  Ring wanted{
      loop == program.loop || loop == program.tasks ? 1 : threads.stages, 0};
  for (const TileOp *op : batch.loads) {
    Panels panels = op->box.value().getPanels();
    batch.offsets.push_back(wanted.slotBytes);
    wanted.slotBytes +=
        llvm::alignTo(panels.size * panels.count, Panels::kAlignment);
    threads.copyCounts[op->uses.front().tile] = wanted.slots;
  }
  for (Ring &ring : rings)
    if (ring.slots == wanted.slots && ring.slotBytes == wanted.slotBytes &&
        llvm::none_of(batches, [&](const Batch &other) {
          Operation *around = other.last->getParentOp();
          return other.ring == &ring &&
                 (around->isAncestor(loop) || loop->isAncestor(around));
        })) {
      batch.ring = &ring;
      return;
    }
  int64_t bytes = wanted.slots * wanted.slotBytes;
  wanted.begin =
      threads.shared
          .allocate(MemRefType::get(bytes, threads.builder.getI8Type()), bytes,
                    {}, Panels::kAlignment)
          .begin;
  wanted.firstBarrier =
      rings.empty() ? 0 : rings.back().firstBarrier + 2 * rings.back().slots;
  batch.ring = &rings.emplace_back(wanted);
  threads.registers[&batch.ring->position] = {{}, {threads.shared.getWord(0)}};
}

SmallVector<const Tile *> Producer::findCarried(Operation *op) const {
  llvm::SetVector<const Tile *> positions;
  for (const Batch &batch : batches)
    if (op->isProperAncestor(batch.last))
      positions.insert(&batch.ring->position);
  return llvm::to_vector(positions);
}

Producer::Turn Producer::read(const Ring &ring, Value position) {
  KernelBuilder &builder = threads.builder;
  auto word = [&](int64_t number) { return threads.shared.getWord(number); };
  Value isSecond = builder.createOrFold<arith::CmpIOp>(Test::uge, position,
                                                       word(ring.slots));
  Value back = builder.createOrFold<arith::SubIOp>(position, word(ring.slots)),
        slot = builder.createOrFold<arith::SelectOp>(isSecond, back, position);
  Value isLast = builder.createOrFold<arith::CmpIOp>(Test::eq, position,
                                                     word(2 * ring.slots - 1)),
        following = builder.createOrFold<arith::AddIOp>(position, word(1));
  return {builder.wrap(builder.createOrFold<arith::IndexCastUIOp>(
              builder.getIndexType(), slot)),
          isSecond,
          builder.createOrFold<arith::SelectOp>(isLast, word(0), following)};
}

void Producer::wait(Index barrier, Value parity) {
  KernelBuilder &builder = threads.builder;
  Values numbers = builder.toValues({kSleepNanoseconds, barrier});
  nvgpu::MBarrierTryWaitParityOp::create(builder, barriers, parity, numbers[0],
                                         numbers[1]);
}

void Producer::await(Operation *statement) {
  KernelBuilder &builder = threads.builder;
  for (const Batch &batch : batches) {
    if (batch.loads.front()->op != statement)
      continue;
    const Ring &ring = *batch.ring;
    Turn turn = read(ring, threads.registers[&ring.position].values.front());
    wait(turn.slot + ring.firstBarrier, turn.parity);
    for (auto [op, offset] : llvm::zip(batch.loads, batch.offsets)) {
      const Tile &tile = *op->uses.front().tile;
      int64_t bytes = getElementBytes(tile.getElementType());
      SharedTile &place = threads.places[&tile];
      place.view = threads.shared.getView(
          MemRefType::get((ring.slots * ring.slotBytes - offset) / bytes,
                          tile.getElementType()),
          ring.begin + offset);
      place.start = builder.createOrFold<arith::IndexCastUIOp>(
          builder.getI32Type(),
          builder.toValue(turn.slot * (ring.slotBytes / bytes)));
    }
  }
}

/// One lane speaks for each warp.
void Producer::release(Operation *statement) {
  KernelBuilder &builder = threads.builder;
  SharedMemory &shared = threads.shared;
  for (const Batch &batch : batches) {
    if (batch.last != statement)
      continue;
    const Ring &ring = *batch.ring;
    Value &position = threads.registers[&ring.position].values.front();
    Turn turn = read(ring, position);
    NVVM::SyncWarpOp::create(builder, shared.getWord(-1));
    Value lane = arith::AndIOp::create(
        builder, threads.thread, shared.getWord(builder.target.warpSize - 1));
    builder.when(
        arith::CmpIOp::create(builder, Test::eq, lane, shared.getWord(0)), [&] {
          nvgpu::MBarrierArriveOp::create(
              builder, builder.getType<nvgpu::MBarrierTokenType>(), barriers,
              builder.toValue(turn.slot + (ring.firstBarrier + ring.slots)));
        });
    position = turn.next;
  }
}

void Producer::load(const Batch &batch, const IRMapping &values,
                    Value &position) {
  KernelBuilder &builder = threads.builder;
  const Ring &ring = *batch.ring;
  Turn turn = read(ring, position);
  position = turn.next;
  // The phase before an mbarrier's first counts as complete.
  Index full = turn.slot + ring.firstBarrier;
  wait(full + ring.slots,
       builder.createOrFold<arith::XOrIOp>(
           turn.parity, arith::ConstantIntOp::create(builder, 1, 1)));
  int64_t bytes = 0;
  for (const TileOp *op : batch.loads)
    bytes +=
        op->box.value().getPanels().size * op->box.value().getPanels().count;
  Values numbers = builder.toValues({bytes, full});
  nvgpu::MBarrierArriveExpectTxOp::create(builder, barriers, numbers[0],
                                          numbers[1], nullptr);
  for (auto [number, op] : llvm::enumerate(batch.loads)) {
    Value map = batch.maps[number];
    int64_t offset = batch.offsets[number];
    builder.setLoc(op->op->getLoc());
    op->box.value().forEachPanel(
        builder, threads.program, values,
        [&](ValueRange coordinates, int64_t panel) {
          Value target = threads.shared.getView(
              cast<nvgpu::TensorMapDescriptorType>(map.getType()).getTensor(),
              turn.slot * ring.slotBytes + (ring.begin + offset + panel));
          nvgpu::TmaAsyncLoadOp::create(builder, target, barriers, map,
                                        coordinates, numbers[1], nullptr,
                                        nullptr);
        });
  }
}

/// `positions` are those of all rings.
Values Producer::produce(Block &block, IRMapping values, Values positions) {
  KernelBuilder &builder = threads.builder;
  for (Operation &op : block) {
    builder.setLoc(op.getLoc());
    for (const Batch &batch : batches)
      for (auto [ring, position] : llvm::zip(rings, positions))
        if (batch.loads.front()->op == &op && batch.ring == &ring)
          load(batch, values, position);
    auto loop = dyn_cast<scf::ForOp>(op);
    if (!loop || findCarried(loop).empty())
      continue;
    auto bounds =
        llvm::map_to_vector(op.getOperands().take_front(3), [&](Value bound) {
          return builder.wrap(foresee(builder, bound, threads.program, values));
        });
    positions =
        builder.loop(bounds[0], bounds[1], bounds[2], positions,
                     [&](Index iv, ValueRange carried) {
                       IRMapping inner = values;
                       inner.map(loop.getInductionVar(), builder.toValue(iv));
                       return produce(*loop.getBody(), inner, carried);
                     });
  }
  return positions;
}

void Producer::build(function_ref<void()> consume) {
  findBatches();
  if (batches.empty())
    return consume();
  KernelBuilder &builder = threads.builder;
  const TileProgram &program = threads.program;
  const Target &target = builder.target;
  SharedMemory &shared = threads.shared;
  for (Batch &batch : batches) {
    addRing(batch);
    for (const TileOp *op : batch.loads) {
      const Tile &tile = *op->uses.front().tile;
      batch.maps.push_back(op->box.value().buildMap(builder, program));
      // No thread writes it, so it has no footprint.
      threads.places[&tile].offsets =
          Panels(tile.shape, tile.denseDim.value(),
                 getElementBytes(tile.getElementType()))
              .offsets;
    }
  }
  int64_t count = rings.back().firstBarrier + 2 * rings.back().slots;
  barriers = nvgpu::MBarrierCreateOp::create(
      builder,
      builder.getType<nvgpu::MBarrierGroupType>(
          builder.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Workgroup),
          count));
  Value isProducer = arith::CmpIOp::create(builder, Test::eq, threads.thread,
                                           shared.getWord(program.threads));
  builder.when(isProducer, [&] {
    for (const Ring &ring : rings)
      for (int64_t number = 0; number < 2 * ring.slots; ++number) {
        Values numbers = builder.toValues(
            {number < ring.slots ? 1 : program.threads / target.warpSize,
             ring.firstBarrier + number});
        nvgpu::MBarrierInitOp::create(builder, barriers, numbers[0], numbers[1],
                                      nullptr);
      }
    NVVM::FenceMbarrierInitOp::create(builder);
  });
  gpu::BarrierOp::create(builder);

  // The block starts with all the core's registers, evenly dealt.
  int64_t warpgroup = target.warpSize * target.warpsPerWarpgroup,
          all = program.threads + warpgroup;
  int64_t spare =
      llvm::alignDown(target.registersPerCore / all, kRegisterStep) * all -
      kProducerRegisters * warpgroup;
  bool deals = program.countProducers() == warpgroup;
  if (deals)
    program.loop->setAttr(kMinBlocksAttrName, builder.getI32IntegerAttr(1));
  builder.when(
      arith::CmpIOp::create(builder, Test::ult, threads.warpgroup,
                            shared.getWord(program.threads / warpgroup)),
      [&] {
        if (deals)
          NVVM::SetMaxRegisterOp::create(
              builder, llvm::alignDown(spare / program.threads, kRegisterStep),
              NVVM::SetMaxRegisterAction::increase);
        consume();
      },
      [&] {
        if (deals)
          NVVM::SetMaxRegisterOp::create(builder, kProducerRegisters,
                                         NVVM::SetMaxRegisterAction::decrease);
        builder.when(isProducer, [&] {
          produce(*program.loop.getBody(), {},
                  Values(rings.size(), shared.getWord(0)));
        });
      });

  // On a smaller grid, the block comes here again.
  builder.setLoc(program.loop.getLoc());
  gpu::BarrierOp::create(builder);
  builder.when(isProducer, [&] {
    for (int64_t number = 0; number < count; ++number) {
      Value address = nvgpu::MBarrierGetOp::create(
          builder, builder.getI64Type(), barriers, builder.toValue(number));
      NVVM::MBarrierInvalOp::create(
          builder,
          LLVM::IntToPtrOp::create(
              builder, builder.getType<LLVM::LLVMPointerType>(3), address)
              .getResult());
    }
  });
}
