// Products fix their layouts, and accesses to memory prefer coalesced ones.
// From those, layouts spread through the tiles that ops share.

#include "Analysis/Aliasing.h"
#include "Schedule/Emit/Nest.h"
#include "Tile/Program.h"
#include "heddle/Analysis/Access.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace heddle;

using Kind = TileOp::Kind;

namespace {
/// What a loop loads from or stores to buffers that are no tiles.
struct Traffic {
  Traffic(const TileOp &op, const TileProgram &program);
  using Oracle = std::function<bool(Value, int64_t)>;
  int64_t countVectors(int64_t length, const Oracle &isKnown) const;
  /// The longest run, of up to `most`, that splits no vector access.
  int64_t chooseLength(int64_t most, const Oracle &isKnown) const;
  Oracle getOracle() const { return getOracle(program.facts); }
  static Oracle getOracle(const Facts &facts) {
    return [&facts](Value value, int64_t factor) {
      return facts.lookup(value) >= factor;
    };
  }
  /// The longest run that leaves each thread one.
  int64_t getShare() const {
    return std::max<int64_t>(op.shape.countPoints() / program.threads, 1);
  }

  const TileOp &op;
  const TileProgram &program;
  scf::ParallelOp loop;
  SmallVector<Operation *> accesses;
  /// The dimension along which they are dense, and the bytes of the elements
  /// that decide a vector's length.
  unsigned dim = 0;
  int64_t bytes = 1;
  bool stores = false;
};
} // namespace

Traffic::Traffic(const TileOp &op, const TileProgram &program)
    : op(op), program(program), loop(dyn_cast<scf::ParallelOp>(op.op)) {
  if (!loop)
    return;
  loop.walk([&](Operation *nested) {
    if (Value buffer = getAccessed(nested);
        buffer && !program.byBuffer.contains(buffer) &&
        !(op.box && nested == op.box->access))
      accesses.push_back(nested);
  });
  stores = llvm::any_of(accesses, llvm::IsaPred<memref::StoreOp>);
  SmallVector<int64_t> scores(op.shape.sizes.size());
  for (Operation *access : accesses) {
    Value buffer = getAccessed(access);
    OperandRange indices = access->getOperands().take_back(
        cast<MemRefType>(buffer.getType()).getRank());
    std::optional<unsigned> densest = getDensestDim(buffer);
    bool decides = stores == isa<memref::StoreOp>(access);
    for (auto [score, iv] : llvm::zip(scores, loop.getBody()->getArguments()))
      if (densest && followsFrom(indices[*densest], iv))
        score += (decides ? 16 : 1) * static_cast<int64_t>(indices.size());
    if (decides)
      bytes = std::max(bytes, getElementBytes(getElementTypeOrSelf(buffer)));
  }
  for (auto [other, score] : llvm::enumerate(scores))
    if (op.shape.sizes[dim] == 1 ||
        (score >= scores[dim] && op.shape.sizes[other] > 1))
      dim = other;
  if (op.box) {
    dim = op.box->getDense();
    bytes =
        std::max(bytes, getElementBytes(getElementTypeOrSelf(op.box->buffer)));
  }
}

int64_t Traffic::countVectors(int64_t length, const Oracle &isKnown) const {
  RunAnalysis runs(loop, {dim, length}, program.kernel, program.target,
                   isKnown);
  return llvm::count_if(
      accesses, [&](Operation *access) { return runs.isVector(access); });
}

int64_t Traffic::chooseLength(int64_t most, const Oracle &isKnown) const {
  int64_t length = std::min({most, op.shape.sizes[dim], program.vector,
                             program.target.vectorBytes / bytes});
  int64_t possible = length > 1 ? countVectors(2, isKnown) : 0;
  // An outbox takes vectors in any case.
  if (possible == 0)
    return op.box ? length : 1;
  while (countVectors(length, isKnown) < possible)
    length /= 2;
  return length;
}

Facts heddle::findUsefulFacts(const TileProgram &program) {
  Facts all;
  for (const TileOp &op : llvm::make_second_range(program.ops)) {
    Traffic traffic(op, program);
    if (traffic.accesses.empty())
      continue;
    int64_t length = traffic.chooseLength(traffic.getShare(),
                                          [](Value, int64_t) { return true; });
    Facts asked;
    int64_t vectors =
        traffic.countVectors(length, [&](Value value, int64_t factor) {
          asked[value] = std::max(asked[value], factor);
          return true;
        });
    // Each fact that is assumed is one more way to miss the fast version.
    for (auto &[value, factor] : asked) {
      int64_t wanted = std::exchange(factor, 0);
      if (traffic.countVectors(length, Traffic::getOracle(asked)) < vectors)
        all[value] = std::max(all[value], factor = wanted);
    }
  }
  return all;
}

/// Whether `layout` would access memory nearly as well as a loop's own.
static bool suits(const Layout &layout, const Traffic &traffic, bool isFrugal) {
  if (traffic.accesses.empty() || isFrugal)
    return true;
  const Target &target = traffic.program.target;
  BitMap along = traffic.op.shape.embed(traffic.dim);
  Layout warp = layout;
  llvm::append_range(warp.registers.images,
                     ArrayRef(layout.threads.images)
                         .take_front(llvm::Log2_64(target.warpSize)));
  if (warp.countRun(along) <
      std::min<int64_t>(along.size(), target.sectorBytes / traffic.bytes))
    return false;
  return !traffic.stores ||
         layout.countRun(along) >=
             traffic.chooseLength(traffic.getShare(), traffic.getOracle());
}

/// The layout of a tile that has an element for each point of `op`.
static std::optional<Layout> adopt(const TileOp &op, const TileProgram &program,
                                   bool isFrugal) {
  for (const TileUse &use : op.uses) {
    if (!use.tile->layout ||
        use.tile->shape.countBits() != op.shape.countBits())
      continue;
    BitMap back = BitMap::identity(op.shape.countBits());
    for (uint32_t &image : back.images)
      image = use.access.invert(image).value();
    if (Layout layout = use.tile->layout->then(back);
        suits(layout, Traffic(op, program), isFrugal))
      return layout;
  }
  return std::nullopt;
}

static void assign(TileOp &op, const Layout &layout) {
  op.layout = layout;
  for (const TileUse &use : op.uses)
    if (!use.tile->layout && (op.kind != Kind::Product || use.writes))
      use.tile->layout = op.getLayout(use);
}

/// Whether `use` can be in panels that are dense along the sum, as any but one
/// of 16 bits must, and rounded there if it is for tf32.
static bool suitsPanels(const TileOp &op, const TileUse &use,
                        const TileProgram &program) {
  if (op.matrixBytes == 2)
    return true;
  return llvm::all_of(
      llvm::make_second_range(program.ops), [&](const TileOp &other) {
        return llvm::all_of(other.uses, [&](const TileUse &rival) {
          return rival.tile != use.tile || &rival == &use ||
                 (other.kind == Kind::Loop &&
                  (rival.writes || op.matrixBytes == 1));
        });
      });
}

static bool placeForWarpgroups(TileOp &op, const TileProgram &program) {
  if (op.matrixBytes == 0 || !program.target.hasWarpgroupInstructions)
    return false;
  std::optional<Layout> layout =
      repeatForWarpgroups(op.shape, program.threads / program.target.warpSize);
  op.isForWarpgroups = layout && suitsPanels(op, op.uses[0], program) &&
                       suitsPanels(op, op.uses[1], program);
  if (op.isForWarpgroups)
    assign(op, *layout);
  else if (op.uses[0].tile->getElementType().isFloat(8))
    op.matrixBytes = 0;
  return op.isForWarpgroups;
}

static void placeProducts(TileProgram &program) {
  auto ops = llvm::make_second_range(program.ops);
  // Then a row's total, or the next product, needs no other warp's part.
  bool isChain = llvm::count_if(ops, [](const TileOp &op) {
                   return op.kind != Kind::Loop;
                 }) > 1;
  int64_t warps = program.threads / program.target.warpSize;
  for (TileOp &op : ops)
    if (op.kind == Kind::Product && !placeForWarpgroups(op, program))
      assign(op,
             op.matrixBytes != 0
                 ? repeatInstruction(op.shape, warps,
                                     isChain && op.shape.sizes[0] >= 16 * warps)
                 : spreadSums(op.shape, program.threads,
                              isChain &&
                                  op.shape.sizes[0] * 8 >= program.threads));
}

/// Gives the op that has most to gain a layout of its own. False if none is
/// left.
static bool placeSeed(TileProgram &program) {
  TileOp *best = nullptr;
  auto rank = [&](const TileOp &op) {
    return std::pair(op.shape.countBits(),
                     !Traffic(op, program).accesses.empty());
  };
  for (TileOp &op : llvm::make_second_range(program.ops))
    if (!op.layout && (!best || rank(op) > rank(*best)))
      best = &op;
  if (!best)
    return false;
  Traffic traffic(*best, program);
  bool isFree = traffic.accesses.empty();
  assign(*best, coalesce(best->shape,
                         isFree ? best->shape.sizes.size() - 1 : traffic.dim,
                         isFree ? 1
                                : traffic.chooseLength(traffic.getShare(),
                                                       traffic.getOracle()),
                         program.threads));
  return true;
}

static void chooseRun(TileOp &op, const TileProgram &program) {
  Traffic traffic(op, program);
  Layout &layout = op.layout.value();
  auto countRun = [&](unsigned dim) {
    return layout.countRun(op.shape.embed(dim));
  };
  if (!traffic.accesses.empty() || op.box) {
    op.run = {traffic.dim,
              traffic.chooseLength(countRun(traffic.dim), traffic.getOracle())};
  } else {
    for (unsigned dim = 0; dim < op.shape.sizes.size(); ++dim)
      if (countRun(dim) >= op.run.length)
        op.run = {dim, std::min(countRun(dim), program.target.vectorBytes)};
    while (!program.analyze(op, op.run).isWhole())
      op.run.length /= 2;
  }
  layout.putFirst(op.shape.embed(op.run.dim), op.run.length);
}

/// Whether the registers that serve one instruction also serve those after it.
static bool holdsAllSteps(const TileOp &op, const TileUse &use) {
  BitMap steps = op.shape.embed(2).then(use.access);
  steps.images.erase(
      steps.images.begin(),
      steps.images.begin() +
          llvm::Log2_64(Instruction(op.shape, op.matrixBytes).depth));
  return use.tile->layout.value().registers.covers(steps);
}

/// Panels follow the op that fills them, where `wgmma` can transpose.
static unsigned chooseDenseDim(const TileOp &product, const TileUse &use,
                               const TileProgram &program) {
  for (const TileOp &op : llvm::make_second_range(program.ops))
    for (const TileUse &first : op.uses)
      if (first.tile == use.tile && product.matrixBytes == 2 &&
          use.tile->shape.sizes[op.findFastest(first)] > 1)
        return op.findFastest(first);
  return product.findFastest(use);
}

bool heddle::placeTiles(TileProgram &program, bool isFrugal,
                        bool usesBulkCopies) {
  auto ops = llvm::make_second_range(program.ops);
  placeProducts(program);
  if (usesBulkCopies && !isFrugal && program.hasWarpgroups())
    findBulkStores(program);
  for (bool hasSpread = true; hasSpread || placeSeed(program);) {
    hasSpread = false;
    for (TileOp &op : ops)
      if (std::optional<Layout> layout =
              op.layout ? std::nullopt : adopt(op, program, isFrugal)) {
        assign(op, *layout);
        hasSpread = true;
      }
  }
  for (TileOp &op : ops) {
    if (op.layout.value().registers.size() > kMaxPointsPerThread)
      return false;
    if (op.kind == Kind::Loop)
      chooseRun(op, program);
    for (const TileUse &use : op.uses) {
      Tile &tile = *use.tile;
      if (op.kind != Kind::Product || use.writes ||
          (op.matrixBytes != 0 && op.staysInRegisters(use) &&
           holdsAllSteps(op, use) &&
           !(op.isForWarpgroups && &use == &op.getFactor(/*isRight=*/true))))
        continue;
      tile.layout.reset();
      tile.reason = "a product's threads need one another's elements";
    }
  }
  for (const TileOp &op : ops)
    for (const TileUse &use : op.uses)
      if (op.isForWarpgroups && !use.writes && !use.tile->layout)
        use.tile->denseDim = chooseDenseDim(op, use, program);
  if (usesBulkCopies && program.threads < program.target.maxThreads)
    findBulkLoads(program);
  return true;
}
