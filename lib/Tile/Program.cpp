#include "Tile/Program.h"
#include "Analysis/Aliasing.h"
#include "Partition/Grouping.h"
#include "heddle/Analysis/Access.h"
#include "heddle/Analysis/ConstantBounds.h"
#include "heddle/Analysis/Effects.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace heddle;

bool heddle::isTileOp(Operation *op) {
  if (auto named = dyn_cast<linalg::LinalgOp>(op))
    return named.hasPureBufferSemantics() && !conflictsWithItself(named) &&
           llvm::all_of(*named.getBlock(),
                        [](Operation &nested) { return onlyReads(&nested); });
  if (auto copy = dyn_cast<memref::CopyOp>(op))
    return llvm::all_of(op->getOperandTypes(), llvm::IsaPred<MemRefType>) &&
           findOverlap(copy.getSource(), copy.getTarget()) != Overlap::Likely;
  return isa<scf::ParallelOp, scf::ForallOp>(op) && op->getNumResults() == 0 &&
         !holdsMappedLoop(op);
}

SmallVector<Operation *> heddle::findStatements(scf::ForallOp loop) {
  SmallVector<Operation *> statements;
  loop.getBody()->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!op->hasTrait<OpTrait::IsTerminator>())
      statements.push_back(op);
    return isa<scf::ForOp, scf::IfOp>(op) ? WalkResult::advance()
                                          : WalkResult::skip();
  });
  return statements;
}

int64_t heddle::roundUp(OpFoldResult size) {
  std::optional<int64_t> bound = getConstantIntValue(size);
  if (!bound)
    bound = findConstantBound(
        presburger::BoundType::UB,
        AffineMap::getMultiDimIdentityMap(1, size.getContext()), size);
  return bound && *bound <= kMaxTilePoints
             ? static_cast<int64_t>(
                   llvm::PowerOf2Ceil(std::max<int64_t>(*bound, 1)))
             : 0;
}

static SmallVector<OpFoldResult> getSizes(Value buffer) {
  return getMixedValues(cast<MemRefType>(buffer.getType()).getShape(),
                        buffer.getDefiningOp()->getOperands(),
                        buffer.getContext());
}

std::optional<int64_t> heddle::boundBytes(Value buffer) {
  auto type = cast<MemRefType>(buffer.getType());
  if (!type.getLayout().isIdentity())
    return std::nullopt;
  SmallVector<int64_t> sizes;
  for (OpFoldResult size : getSizes(buffer))
    if (sizes.emplace_back(isa<Value>(size)
                               ? roundUp(size)
                               : getConstantIntValue(size).value()) == 0)
      return std::nullopt;
  return getBufferBytes(type.clone(sizes));
}

static Shape getShape(scf::ParallelOp loop) {
  Shape shape;
  for (Value end : loop.getUpperBound())
    shape.sizes.push_back(roundUp(end));
  return shape;
}

/// Whether `op`, which is in a block loop, is among its `findStatements`.
static bool isStatement(Operation *op) {
  do
    op = op->getParentOp();
  while (isa<scf::ForOp, scf::IfOp>(op));
  return isMappedLoop(op);
}

/// The loop that gives each index of `access`, or -1 for 0, if it touches an
/// element of `shape` for each point of the loop around it.
static std::optional<SmallVector<int64_t>> findLoops(Operation *access,
                                                     const Shape &shape) {
  auto loop = dyn_cast<scf::ParallelOp>(access->getParentOp());
  if (!loop || !isa<memref::LoadOp, memref::StoreOp>(access) ||
      !isStatement(loop))
    return std::nullopt;
  Shape space = getShape(loop);
  SmallVector<int64_t> loops;
  for (auto [index, size] : llvm::zip(
           access->getOperands().take_back(shape.sizes.size()), shape.sizes)) {
    auto iv = dyn_cast<BlockArgument>(index);
    if (size == 1 && isZeroInteger(index))
      loops.push_back(-1);
    else if (iv && iv.getOwner() == loop.getBody() &&
             space.sizes[iv.getArgNumber()] == size &&
             !llvm::is_contained(loops, iv.getArgNumber()))
      loops.push_back(iv.getArgNumber());
    else
      return std::nullopt;
  }
  if (isa<memref::StoreOp>(access) &&
      space.countPoints() != shape.countPoints())
    return std::nullopt;
  return loops;
}

std::optional<Shape> heddle::findTileShape(Value buffer, scf::ForallOp loop) {
  Operation *maker = buffer.getDefiningOp();
  if (!maker || !isAllocation(maker) || !loop->isAncestor(maker) ||
      !getElementTypeOrSelf(buffer).isSignlessIntOrIndexOrFloat())
    return std::nullopt;

  Shape shape;
  int64_t points = 1;
  for (OpFoldResult size : getSizes(buffer)) {
    shape.sizes.push_back(roundUp(size));
    if ((points *= shape.sizes.back()) == 0 || points > kMaxTilePoints)
      return std::nullopt;
  }
  bool isTile = llvm::all_of(buffer.getUsers(), [&](Operation *user) {
    return (isa<linalg::LinalgOp>(user) && isStatement(user)) ||
           findLoops(user, shape);
  });
  return isTile ? std::optional(shape) : std::nullopt;
}

Layout TileOp::getLayout(const TileUse &use) const {
  Layout own = layout.value();
  if (kind != Kind::Product || use.writes)
    return own.then(use.access);
  // One step of the sum, which has as much depth as one instruction takes.
  BitMap steps = shape.embed(2);
  if (matrixBytes == 0) {
    llvm::append_range(own.registers.images,
                       ArrayRef(steps.images).take_front(2));
    return own.then(use.access);
  }
  Instruction one(shape, matrixBytes);
  Layout operand =
      use.access(shape.embed(0).getSupport()) != 0 ? one.left : one.right;
  operand.registers.images.append(own.registers.images.begin() + 2,
                                  own.registers.images.end());
  operand.threads.images.append(own.threads.images.begin() + 5,
                                own.threads.images.end());
  return operand.then(use.access);
}

unsigned TileOp::findFastest(const TileUse &use) const {
  const Shape &own = use.tile->shape;
  uint32_t along = kind == Kind::Loop
                       ? use.access(shape.embed(run.dim).getSupport())
                   : isForWarpgroups ? use.access(shape.embed(2).getSupport())
                                     : 0;
  for (unsigned dim = 0; dim < own.sizes.size(); ++dim)
    if ((own.embed(dim).getSupport() & along) != 0)
      return dim;
  return std::max<size_t>(own.sizes.size(), 1) - 1;
}

bool TileOp::isExact() const {
  auto loop = dyn_cast<scf::ParallelOp>(op);
  return loop && llvm::equal(loop.getUpperBound(), shape.sizes,
                             [](Value end, int64_t size) {
                               return getConstantIntValue(end) == size;
                             });
}

bool TileOp::writesMemory() const {
  return op
      ->walk([&](MemoryEffectOpInterface nested) {
        bool found = nested.hasEffect<MemoryEffects::Write>() &&
                     llvm::none_of(uses, [&](const TileUse &use) {
                       return use.op == nested;
                     });
        return found ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

bool TileOp::staysInRegisters(const TileUse &use) const {
  auto isServed = [&](const TileUse &one) {
    return one.tile->layout && one.tile->layout->serves(getLayout(one));
  };
  // Of the threads that share a point, only one runs a loop that writes memory.
  if (kind == Kind::Loop && layout.value().getSpareBits() != 0 &&
      llvm::any_of(uses,
                   [&](const TileUse &one) {
                     return one.writes && one.tile == use.tile;
                   }) &&
      (writesMemory() || llvm::any_of(uses, [&](const TileUse &one) {
         return one.writes && !isServed(one);
       })))
    return false;
  return isServed(use);
}

static Operation *getCombining(Operation *generic) {
  return cast<linalg::GenericOp>(generic)
      .getBody()
      ->getTerminator()
      ->getPrevNode();
}

Combiner TileOp::getCombiner() const {
  return Combiner::match(getCombining(op)).value();
}

Value TileOp::getTerm() const {
  Operation *combining = getCombining(op);
  return combining->getOperand(combining->getOperand(0) ==
                               combining->getBlock()->getArguments().back());
}

static TileOp readLoop(scf::ParallelOp loop, const TileProgram &program) {
  TileOp op{TileOp::Kind::Loop, loop, getShape(loop)};
  for (Operation &nested : *loop.getBody())
    for (Value operand : nested.getOperands())
      if (Tile *tile = program.byBuffer.lookup(operand))
        op.uses.push_back(
            {tile,
             op.shape.project(findLoops(&nested, tile->shape).value(),
                              tile->shape),
             isa<memref::StoreOp>(nested), &nested});
  return op;
}

static TileOp readGeneric(linalg::GenericOp generic,
                          const TileProgram &program) {
  TileOp op{generic.getNumDpsInputs() == 1 ? TileOp::Kind::Reduction
                                           : TileOp::Kind::Product,
            generic,
            {}};
  llvm::append_range(op.shape.sizes, generic.getStaticLoopRanges());
  for (auto [buffer, map] :
       llvm::zip(generic.getOperands(), generic.getIndexingMapsArray())) {
    SmallVector<int64_t> loops =
        llvm::map_to_vector(map.getResults(), [](AffineExpr index) -> int64_t {
          auto loop = dyn_cast<AffineDimExpr>(index);
          return loop ? int64_t{loop.getPosition()} : -1;
        });
    Tile *tile = program.byBuffer.at(buffer);
    op.uses.push_back(
        {tile, op.shape.project(loops, tile->shape), /*writes=*/false});
  }
  op.uses.back().writes = true;
  if (op.kind == TileOp::Kind::Reduction || op.uses.size() != 3)
    return op;
  int64_t bytes =
      findMatrixBytes(op.getTerm(), op.getCombiner(), program.target);
  // One operand must have the rows, the other the columns, and both the depth.
  uint32_t steps = op.shape.embed(2).getSupport();
  if (bytes != 0 && Instruction::fits(op.shape, bytes) &&
      isProductOf(op.getTerm(), generic.getRegionInputArgs()) &&
      llvm::all_of(ArrayRef(op.uses).drop_back(),
                   [&](const TileUse &use) { return use.access(steps) != 0; }))
    op.matrixBytes = bytes;
  return op;
}

/// Enough that a thread's sums fit its registers, or else that it has a few
/// vectors of the largest op.
static int64_t chooseThreads(const TileProgram &program) {
  const Target &target = program.target;
  int64_t forProducts = 0, forOthers = 0;
  for (const TileOp &op : llvm::make_second_range(program.ops)) {
    if (op.kind != TileOp::Kind::Product) {
      forOthers = std::max(forOthers, op.shape.countPoints() / 8);
      continue;
    }
    int64_t sums = op.shape.sizes[0] * op.shape.sizes[1];
    int64_t few =
        std::min(sums / 16, target.warpSize * target.warpsPerWarpgroup);
    // One warpgroup's products then hide the other's waits.
    if (target.hasWarpgroupInstructions && op.matrixBytes != 0 &&
        op.shape.sizes[0] >= 128 && sums >= 128 * 32)
      few *= 2;
    forProducts =
        std::max({forProducts, few, sums / (op.matrixBytes != 0 ? 128 : 64)});
  }
  return std::clamp(forProducts != 0 ? forProducts : forOthers, target.warpSize,
                    forProducts != 0 ? target.maxThreads : target.usualThreads);
}

TileProgram::TileProgram(scf::ForallOp loop, const Target &target,
                         int64_t threads, int64_t vector)
    : loop(loop), target(target), threads(threads),
      vector(vector != 0 ? vector : target.vectorBytes),
      kernel(findKernel(loop)) {
  for (Operation *op : findStatements(loop)) {
    if (auto parallel = dyn_cast<scf::ParallelOp>(op)) {
      ops.insert({op, readLoop(parallel, *this)});
    } else if (auto generic = dyn_cast<linalg::GenericOp>(op)) {
      ops.insert({op, readGeneric(generic, *this)});
    } else if (isAllocation(op)) {
      Value buffer = op->getResult(0);
      if (std::optional<Shape> shape = findTileShape(buffer, loop))
        byBuffer[buffer] = &tiles.emplace_back(Tile{buffer, *shape});
    }
  }
  if (threads == 0)
    this->threads = chooseThreads(*this);
}

RunAnalysis TileProgram::analyze(const TileOp &op, Run run) const {
  return {cast<scf::ParallelOp>(op.op), run, kernel, target,
          [this](Value value, int64_t factor) {
            return facts.lookup(value) >= factor;
          }};
}

bool TileProgram::onlyFills(const TileOp &op) const {
  if (op.kind != TileOp::Kind::Loop || op.uses.size() != 1 ||
      !op.uses.front().writes || op.writesMemory() || !op.isExact())
    return false;
  const Tile *tile = op.uses.front().tile;
  Block *block = op.op->getBlock();
  if (tile->layout || tile->buffer.getDefiningOp()->getBlock() != block)
    return false;
  return llvm::none_of(llvm::make_second_range(ops), [&](const TileOp &other) {
    return &other != &op && llvm::any_of(other.uses, [&](const TileUse &use) {
      return use.tile == tile &&
             (use.writes ||
              block->findAncestorOpInBlock(*other.op)->isBeforeInBlock(op.op));
    });
  });
}

bool TileProgram::hasWarpgroups() const {
  return llvm::any_of(llvm::make_second_range(ops),
                      std::mem_fn(&TileOp::isForWarpgroups));
}

/// Only a whole warpgroup can give its registers away, and only two need them.
int64_t TileProgram::countProducers() const {
  int64_t warpgroup = target.warpSize * target.warpsPerWarpgroup;
  if (llvm::none_of(llvm::make_second_range(ops),
                    std::mem_fn(&TileOp::isBulkLoad)))
    return 0;
  return threads == 2 * warpgroup ? warpgroup : target.warpSize;
}

Operation *heddle::findKernel(scf::ForallOp loop) {
  Operation *kernel = loop;
  for (Operation *op = loop; op; op = op->getParentOp())
    if (isMappedLoop(op) || isa<gpu::LaunchOp>(op))
      kernel = op;
  return kernel;
}
