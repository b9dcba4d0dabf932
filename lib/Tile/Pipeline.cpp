// With `n` stages, an iteration waits for its own tiles, passes a barrier, and
// starts to fetch those of the iteration `n - 1` ahead, into the slot that the
// last one used. A fetch that cannot be asynchronous waits in registers until
// the iteration ends.

#include "Tile/Threads.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace heddle;

/// The ops of `loop` that `op` needs, in order, if they follow from its
/// induction variable alone.
static std::optional<SmallVector<Operation *>>
findSlice(Operation *op, Value tile, scf::ForOp loop) {
  DenseSet<Value> needed(llvm::from_range, getInputs(op));
  needed.erase(tile);
  SmallVector<Operation *> slice;
  for (Operation *earlier = op->getPrevNode(); earlier;
       earlier = earlier->getPrevNode()) {
    if (llvm::none_of(earlier->getResults(),
                      [&](Value result) { return needed.contains(result); }))
      continue;
    if (!isMemoryEffectFree(earlier) || earlier->getNumRegions() != 0)
      return std::nullopt;
    needed.insert_range(earlier->getOperands());
    slice.insert(slice.begin(), earlier);
  }
  if (llvm::any_of(loop.getRegionIterArgs(),
                   [&](Value carried) { return needed.contains(carried); }))
    return std::nullopt;
  return slice;
}

/// Whether `op` only fills a tile of one iteration of `loop`, from memory that
/// the loop leaves alone.
static bool isFetch(const TileOp &op, scf::ForOp loop,
                    const ThreadBuilder &threads) {
  return op.op->getParentOp() == loop && !op.box &&
         threads.program.onlyFills(op) &&
         op.layout.value().getSpareBits() == 0 &&
         findSlice(op.op, op.uses.front().tile->buffer, loop) &&
         !conflict(threads.getFootprints(op.op), threads.getFootprints(loop));
}

Pipeline::Pipeline(ThreadBuilder &threads, scf::ForOp loop)
    : threads(threads), builder(threads.builder), loop(loop) {
  if (threads.stages < 2 || !loop.getInductionVar().getType().isIndex() ||
      loop.getUnsignedCmp() || loop == threads.program.tasks)
    return;
  for (const TileOp &op : llvm::make_second_range(threads.program.ops))
    if (isFetch(op, loop, threads)) {
      fetches.push_back(&op);
      isAsync |= Copy::match(threads.program, op).has_value();
    }
  if (fetches.empty())
    return;
  stages = isAsync ? threads.stages : 2;
  for (const TileOp *fetch : fetches) {
    Tile *tile = fetch->uses.front().tile;
    threads.allocateHome(*tile, stages);
    writes.push_back(threads.places.at(tile).getFootprint(/*writes=*/true));
    reads.append(threads.getFootprints(fetch->op));
  }
  threads.fences.prepare(
      llvm::to_vector(llvm::concat<Footprint>(reads, writes)));
  for (int64_t stage = 0; stage < stages - 1; ++stage)
    complete(start(threads.values.lookupOrDefault(loop.getLowerBound()), stage,
                   threads.shared.getWord(stage)));
  initial = {threads.shared.getWord(0), threads.shared.getWord(stages - 1)};
}

void Pipeline::select(Value slot) {
  for (const TileOp *fetch : fetches) {
    const Tile *tile = fetch->uses.front().tile;
    threads.places[tile].start = builder.createOrFold<arith::MulIOp>(
        slot, threads.shared.getWord(tile->shape.countPoints()));
  }
}

Pipeline::Fetched Pipeline::start(Value iv, int64_t ahead, Value slot) {
  auto get = [&](Value value) { return threads.values.lookupOrDefault(value); };
  iv = builder.toValue(builder.wrap(iv) +
                       builder.wrap(get(loop.getStep())) * ahead);
  Value exists = builder.createOrFold<arith::CmpIOp>(
      arith::CmpIPredicate::slt, iv, get(loop.getUpperBound()));
  Fetched fetched{slot, {}};
  select(slot);

  Values zeros;
  for (const TileOp *fetch : fetches)
    if (!Copy::match(threads.program, *fetch))
      zeros.append(
          fetch->layout.value().registers.size(),
          arith::ConstantOp::create(
              builder,
              builder.getZeroAttr(fetch->uses.front().tile->getElementType())));
  auto forEachValue = [&](function_ref<void(Value &)> visit) {
    for (auto &stores : fetched.stores)
      for (PendingStore &store : stores)
        llvm::for_each(store.fragment.values, visit);
  };
  Values loaded = builder.when(exists, zeros, [&] {
    for (const TileOp *fetch : fetches) {
      IRMapping inputs = threads.values;
      inputs.map(loop.getInductionVar(), iv);
      SmallVector<Operation *> slice =
          findSlice(fetch->op, fetch->uses.front().tile->buffer, loop).value();
      for (Operation *op : slice)
        builder.clone(*op, inputs);
      fetched.stores.push_back(startFetch(threads, *fetch, inputs));
    }
    Values all;
    forEachValue([&](Value value) { all.push_back(value); });
    return all;
  });
  const Value *result = loaded.begin();
  forEachValue([&](Value &value) { value = *result++; });
  // Even an empty group counts, which keeps the number to wait for constant.
  if (isAsync)
    NVVM::CpAsyncCommitGroupOp::create(builder);
  return fetched;
}

void Pipeline::complete(const Fetched &fetched) {
  select(fetched.slot);
  // Past the end, zeros go to a slot that nothing reads.
  for (auto [fetch, stores] : llvm::zip(fetches, fetched.stores))
    for (const PendingStore &store : stores)
      threads.shared.store(threads.places.at(fetch->uses.front().tile),
                           store.threads, threads.thread, store.fragment);
}

void Pipeline::beginIteration(Value iv, ValueRange carried) {
  if (fetches.empty())
    return;
  if (isAsync)
    NVVM::CpAsyncWaitGroupOp::create(builder, stages - 2);
  threads.fences.buildBarrier();
  next = start(iv, stages - 1, carried[1]);
  select(current = carried[0]);
}

Values Pipeline::endIteration() {
  if (fetches.empty())
    return {};
  complete(next);
  SharedMemory &shared = threads.shared;
  Value isLast = arith::CmpIOp::create(builder, arith::CmpIPredicate::eq,
                                       current, shared.getWord(stages - 1));
  Value following = arith::AddIOp::create(builder, current, shared.getWord(1));
  return {
      arith::SelectOp::create(builder, isLast, shared.getWord(0), following),
      current};
}

void Pipeline::finish() {
  if (isAsync)
    NVVM::CpAsyncWaitGroupOp::create(builder, 0);
  threads.fences.record(reads);
  threads.fences.record(writes);
  for (const TileOp *fetch : fetches)
    threads.shared.release(threads.places.at(fetch->uses.front().tile));
}
