#include "Tile/Distribute.h"
#include "Analysis/Aliasing.h"
#include "IR/Contract.h"
#include "Mapping/Simplify.h"
#include "Partition/SerialLoops.h"
#include "Schedule/Kernels.h"
#include "Tile/Points.h"
#include "Tile/Program.h"
#include "heddle/Analysis/Access.h"
#include "heddle/Analysis/Effects.h"
#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/CSE.h"
#include "llvm/ADT/Sequence.h"

using namespace mlir;
using namespace heddle;

/// More than this in one thread deserves a warning.
static constexpr double kManySteps = 4096;
static constexpr int64_t kUsualStages = 3, kBulkStages = 4;

namespace {
/// One way to spend shared memory.
struct Attempt {
  int64_t stages;
  bool isFrugal, usesBulkCopies;
};

struct Distributor {
  RewriterBase &rewriter;
  scf::ForallOp loop;
  const DistributeOptions &options;
  const Target &target = *options.target;
  ConfigAttr config = loop->getAttrOfType<ConfigAttr>(kConfigAttrName);
  Operation *kernel = findKernel(loop);
  SmallVector<Operation *> statements = findStatements(loop);

  bool isAlone() const;
  StringRef findObstacle() const;
  bool isTileProgram() const;
  std::optional<int64_t> getThreads() const;
  scf::ForallOp build(int64_t threads, Facts *assumed, Attempt attempt);
  scf::ForallOp build(int64_t threads, Facts *assumed);
  FailureOr<Operation *> distribute(int64_t threads);
  void spread();
  FailureOr<Operation *> run();
};
} // namespace

static bool any(Operation *root, function_ref<bool(Operation *)> holds) {
  return root
      ->walk([&](Operation *op) {
        return holds(op) ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

static bool isBlockLoop(Operation *op) {
  return isMappedLoop(op) &&
         llvm::any_of(cast<scf::ForallOp>(op).getMappingAttr(),
                      llvm::IsaPred<gpu::GPUBlockMappingAttr>);
}

/// Whether no other loop of the kernel asks for threads.
bool Distributor::isAlone() const {
  return !any(kernel, [&](Operation *op) {
    return isMappedLoop(op) && !op->isAncestor(loop);
  });
}

/// Why the block's work must stay on one thread, or an empty string.
StringRef Distributor::findObstacle() const {
  bool seesKernelMemory = any(loop, [&](Operation *op) {
    return llvm::any_of(op->getOperands(), [&](Value operand) {
      return isKernelMemory(operand.getType()) &&
             !isWorkgroupMemory(operand.getType());
    });
  });
  if (seesKernelMemory)
    return "the loop uses private memory";
  Effects effects = EffectAnalysis().get(kernel);
  if (isAlone() &&
      (effects.collective || effects.varies || any(kernel, isOpaque)))
    return "the kernel has ops that depend on the size of its block";
  return "";
}

/// Whether all that the block does can become the code of each thread.
bool Distributor::isTileProgram() const {
  auto isPlain = [](Operation *op) {
    return !isa<CallOpInterface, ReduceOp>(op) &&
           !isa_and_present<gpu::GPUDialect>(op->getDialect()) &&
           (isa<MemoryEffectOpInterface>(op) ||
            op->hasTrait<OpTrait::HasRecursiveMemoryEffects>()) &&
           (isa<memref::DeallocOp, memref::AllocOp, memref::AllocaOp>(op) ||
            !hasEffect<MemoryEffects::Allocate>(op));
  };
  return isAlone() && llvm::all_of(statements, [&](Operation *op) {
           if (isAllocation(op))
             return boundBytes(op->getResult(0)).has_value();
           if (isa<memref::DeallocOp>(op))
             return isDefinedIn(op->getOperand(0), loop);
           if (llvm::any_of(op->getResultTypes(),
                            llvm::IsaPred<BaseMemRefType>) &&
               !isa<ViewLikeOpInterface, memref::GetGlobalOp>(op))
             return false;
           return isa<scf::ForOp, scf::IfOp>(op) ||
                  ((isTileOp(op) || isa<memref::StoreOp>(op) ||
                    (op->getNumRegions() == 0 && onlyReads(op))) &&
                   !any(op, [&](Operation *nested) {
                     return !isPlain(nested) || isAllocation(nested) ||
                            (nested != op &&
                             llvm::any_of(nested->getResultTypes(),
                                          llvm::IsaPred<BaseMemRefType>) &&
                             !isa<ViewLikeOpInterface>(nested));
                   }));
         });
}

/// The size that the block must have, or 0; nothing if no layout can fill it.
std::optional<int64_t> Distributor::getThreads() const {
  int64_t threads = options.threads;
  if (auto launch = dyn_cast<gpu::LaunchOp>(kernel);
      launch && threads == 0 && !hasOneThread(launch)) {
    gpu::KernelDim3 block = launch.getBlockSizeOperandValues();
    threads = llvm::product_of(
        getConstantIntValues(getAsOpFoldResult({block.x, block.y, block.z}))
            .value_or(SmallVector<int64_t>{-1}));
  }
  if (threads == 0 && config)
    threads = std::min(config.getWarps().value_or(0), target.maxThreads) *
              target.warpSize;
  if (threads != 0 &&
      (threads < target.warpSize || threads > target.maxThreads ||
       !llvm::isPowerOf2_64(threads)))
    return std::nullopt;
  return threads;
}

/// The host can test only the sizes that are read outside the kernel.
static void hoistSizes(scf::ForallOp loop) {
  loop.walk([&](memref::DimOp size) {
    if (!isPure(size) || isDefinedIn(size.getSource(), loop))
      return;
    size->moveBefore(loop);
    OpBuilder builder(size);
    size.getIndexMutable().assign(arith::ConstantIndexOp::create(
        builder, size.getLoc(), size.getConstantIndex().value()));
  });
}

static void eraseDeadOps(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != root && isOpTriviallyDead(op))
      op->erase();
  });
}

/// A distributed copy of the loop, or null. With `assumed`, it takes for
/// granted whatever helps, and leaves that there.
scf::ForallOp Distributor::build(int64_t threads, Facts *assumed,
                                 Attempt attempt) {
  OpBuilder builder(loop);
  auto copy = cast<scf::ForallOp>(builder.clone(*loop));
  copy.walk([](memref::DimOp size) {
    SmallVector<Value> known;
    if (OpBuilder folder(size);
        succeeded(folder.tryFold(size, known)) && !known.empty())
      size.replaceAllUsesWith(known.front());
  });
  eraseDeadOps(copy);
  stageTileOps(copy, target);
  eraseDeadOps(copy);
  hoistSizes(copy);
  TileProgram program(copy, target, threads,
                      config ? config.getVector().value_or(0) : 0);
  if (assumed)
    *assumed = program.facts = findUsefulFacts(program);
  if (placeTiles(program, attempt.isFrugal, attempt.usesBulkCopies)) {
    persist(program);
    SmallVector<Operation *> staged(
        llvm::make_pointer_range(copy.getBody()->without_terminator()));
    if (buildThreads(program, attempt.stages) <= target.maxWorkgroupBytes) {
      for (Operation *op : llvm::reverse(staged))
        op->erase();
      IRRewriter plain(builder);
      DominanceInfo dominance;
      eraseDeadOps(copy);
      eliminateCommonSubExpressions(plain, dominance, copy);
      return copy;
    }
  }
  copy.erase();
  return nullptr;
}

/// The same, in the best way that fits.
scf::ForallOp Distributor::build(int64_t threads, Facts *assumed) {
  std::optional<int64_t> given = config ? config.getStages() : std::nullopt;
  // The host makes the tensor maps, and the producer makes the block larger.
  bool mayUseBulk =
      target.hasWarpgroupInstructions && assumed && options.threads == 0;
  for (bool usesBulk : {true, false})
    for (int64_t stages = given.value_or(usesBulk ? kBulkStages : kUsualStages);
         stages >= given.value_or(1) && (mayUseBulk || !usesBulk); --stages)
      for (bool isFrugal : {false, true})
        if (scf::ForallOp copy =
                build(threads, assumed, {stages, isFrugal, usesBulk}))
          return copy;
  return nullptr;
}

/// What only the host can know of whether the hardware takes `map`.
static void assumeValid(nvgpu::TmaCreateDescriptorOp map,
                        KernelBuilder &builder, Assumptions &assumptions) {
  auto parts = memref::ExtractStridedMetadataOp::create(
      builder, map.getTensor().getDefiningOp()->getOperand(0));
  auto bound = [&](OpFoldResult number, int64_t most) {
    assumptions.addAtMost(builder.wrap(number), most);
    assumptions.addAtMost(1 - builder.wrap(number), 0);
  };
  for (auto [size, stride] : llvm::zip(parts.getConstifiedMixedSizes(),
                                       parts.getConstifiedMixedStrides())) {
    bound(size, Box::kMaxSize);
    if (!isOneInteger(size))
      bound(stride, Box::kMaxStride);
  }
}

FailureOr<Operation *> Distributor::distribute(int64_t threads) {
  Facts facts;
  scf::ForallOp fast = build(threads, kernel == loop ? &facts : nullptr);
  if (!fast)
    return failure();
  KernelBuilder builder(loop, target);
  Assumptions assumptions(builder);
  for (auto [value, factor] : facts)
    isa<MemRefType>(value.getType())
        ? assumptions.addAligned(value, factor)
        : assumptions.addMultiple(builder.wrap(value), factor);
  SmallVector<Operation *> maps;
  fast.walk([&](nvgpu::TmaCreateDescriptorOp map) {
    assumeValid(map, builder, assumptions);
    maps.push_back(map);
  });
  scf::ForallOp general;
  if (!assumptions.isProved() && !(general = build(threads, nullptr))) {
    fast.erase();
    return failure();
  }

  // Handles to the loop stay valid.
  while (Operation *last = loop.getTerminator()->getPrevNode())
    rewriter.eraseOp(last);
  for (auto [from, to] : llvm::zip(fast.getBody()->getArguments(),
                                   loop.getBody()->getArguments()))
    from.replaceAllUsesWith(to);
  for (Operation &op :
       llvm::make_early_inc_range(fast.getBody()->without_terminator()))
    op.moveBefore(loop.getTerminator());
  loop->setOperands(fast->getOperands());
  loop->copyProperties(fast->getPropertiesStorage());
  loop->setDiscardableAttrs(fast->getDiscardableAttrDictionary());
  fast.erase();
  if (general) {
    auto branch = scf::IfOp::create(builder, assumptions.buildTest(),
                                    /*withElseRegion=*/true);
    loop->moveBefore(branch.thenYield());
    general->moveBefore(branch.elseYield());
    general->removeAttr(kWorkAttrName);
  }
  for (Operation *map : maps)
    map->moveBefore(loop);
  return general.getOperation();
}

/// Makes each op a thread loop of its own, and leaves the barriers to mapping.
void Distributor::spread() {
  bool setsBlock = !any(kernel, [](Operation *op) {
    return isMappedLoop(op) && !isBlockLoop(op);
  });
  for (Operation *op : statements) {
    Effects effects = isTileOp(op) ? EffectAnalysis().get(op) : Effects();
    if (!effects.writes || effects.collective || effects.varies ||
        any(op, isOpaque))
      continue;
    KernelBuilder builder(op, target);
    Points points(builder, op);
    if (multiply(points.sizes).isAtMost(1))
      continue;
    Dims order = llvm::to_vector(llvm::seq<unsigned>(points.sizes.size()));
    makeFastest(order, points.densest);
    SmallVector<OpFoldResult> ends;
    SmallVector<Attribute> mapping(order.size());
    for (auto [place, dim] : llvm::enumerate(llvm::reverse(order)))
      mapping[dim] = builder.getAttr<gpu::GPUThreadMappingAttr>(
          static_cast<gpu::MappingId>(
              llvm::to_underlying(gpu::MappingId::LinearDim0) + place));
    for (Index size : points.sizes)
      ends.push_back(getAsOpFoldResult(builder.toValue(size)));
    auto threads = scf::ForallOp::create(builder, ends, ValueRange(),
                                         builder.getArrayAttr(mapping));
    if (!setsBlock)
      threads->setAttr(kAnyBlockAttrName, builder.getUnitAttr());
    builder.setInsertionPoint(threads.getTerminator());
    points.build(llvm::map_to_vector(threads.getInductionVars(), [&](Value iv) {
      return builder.wrap(iv);
    }));
    rewriter.eraseOp(op);
  }
}

FailureOr<Operation *> Distributor::run() {
  auto isWork = [](Operation *op) {
    return isTileOp(op) || isa<linalg::LinalgOp>(op);
  };
  bool isAutomatic = config && config.getStrategy();
  bool isOfTiles =
      isAutomatic && llvm::is_contained({"contraction", "attention"},
                                        config.getStrategy().getValue());
  Operation *none = nullptr;
  if (llvm::none_of(statements, isWork) ||
      (!isOfTiles && (isAutomatic || options.onlyAutomatic)) ||
      any(loop, [](Operation *op) {
        return llvm::any_of(op->getOperandTypes(), llvm::IsaPred<TensorType>);
      }))
    return none;
  if (config &&
      (config.getStages().value_or(1) < 1 || config.getStages() > kMaxStages ||
       config.getVector().value_or(1) < 1 ||
       !llvm::isPowerOf2_64(config.getVector().value_or(1))))
    return emitError(loop.getLoc())
           << "cannot obey " << config << ": a loop has from 1 to "
           << kMaxStages << " stages, and a vector is a power of two";

  StringRef obstacle = findObstacle();
  std::optional<int64_t> threads = getThreads();
  if (obstacle.empty() && threads && !options.forAnyBlock && isTileProgram())
    if (FailureOr<Operation *> general = distribute(*threads);
        succeeded(general))
      return general;
  if (config && !isAutomatic)
    return emitError(loop.getLoc())
           << "cannot obey " << config
           << ": the loop must hold only ops on tiles, its warps must be a "
              "power of two, and its tiles must fit their registers and shared "
              "memory; use smaller tiles, or fewer stages";

  int64_t bytes = 0;
  for (Operation *op : statements)
    bytes += isAllocation(op) ? boundBytes(op->getResult(0)).value_or(0) : 0;
  if (obstacle.empty() && isAlone() && bytes > target.maxWorkgroupBytes)
    obstacle = "the block's buffers do not fit its shared memory";
  if (obstacle.empty())
    spread();
  for (Operation *op : findStatements(loop))
    if (isWork(op) && countSteps(op) > kManySteps)
      emitWarning(op->getLoc())
          << "this runs on one thread of its block, since "
          << (obstacle.empty()
                  ? "its iterations are not known to be independent"
                  : obstacle);
  return none;
}

FailureOr<SmallVector<Operation *>>
heddle::distributeTiles(RewriterBase &rewriter, Operation *root,
                        const DistributeOptions &options) {
  SmallVector<scf::ForallOp> loops;
  root->walk([&](scf::ForallOp loop) {
    if (isBlockLoop(loop) && !loop->getParentOfType<gpu::GPUModuleOp>() &&
        !any(loop,
             [&](Operation *op) { return op != loop && isBlockLoop(op); }))
      loops.push_back(loop);
  });
  SmallVector<Operation *> copies;
  for (scf::ForallOp loop : loops) {
    std::optional<Operation *> copy =
        Distributor{rewriter, loop, options}.run();
    if (!copy)
      return failure();
    if (*copy)
      copies.push_back(*copy);
  }
  return copies;
}

/// The tensor of which `value` is an update in place, as far as can be seen.
static Value findDestination(Value value) {
  Operation *op = value.getDefiningOp();
  if (auto insertion = dyn_cast_if_present<tensor::InsertSliceOp>(op))
    return findDestination(insertion.getDest());
  auto named = dyn_cast_if_present<linalg::LinalgOp>(op);
  Value init =
      named ? named.getDpsInits()[cast<OpResult>(value).getResultNumber()]
            : nullptr;
  return init && init.hasOneUse() ? findDestination(init) : value;
}

void heddle::pinCarriedTiles(Operation *root) {
  root->walk([](scf::ForOp loop) {
    auto blocks = loop->getParentOfType<scf::ForallOp>();
    if (!blocks || !isBlockLoop(blocks) || holdsMappedLoop(loop))
      return;
    loop.getContext()->loadDialect<bufferization::BufferizationDialect>();
    Operation *yield = loop.getBody()->getTerminator();
    for (auto [carried, next] :
         llvm::zip(loop.getRegionIterArgs(), yield->getOpOperands())) {
      auto type = dyn_cast<RankedTensorType>(carried.getType());
      if (!type || !type.hasStaticShape() ||
          type.getNumElements() > kMaxTilePoints ||
          findDestination(next.get()) == carried)
        continue;
      // With the old value read only here, nothing keeps the new from its
      // place.
      auto builder = ImplicitLocOpBuilder::atBlockBegin(
          NameLoc::get(StringAttr::get(loop.getContext(), kCopyLocName),
                       loop.getLoc()),
          loop.getBody());
      Value own = bufferization::AllocTensorOp::create(builder, type,
                                                       ValueRange(), carried);
      carried.replaceAllUsesExcept(own, own.getDefiningOp());
      builder.setInsertionPoint(yield);
      next.set(bufferization::MaterializeInDestinationOp::create(
                   builder, next.get(), carried)
                   .getResult());
    }
  });
}

void heddle::getTileDialects(DialectRegistry &registry) {
  registry
      .insert<arith::ArithDialect, gpu::GPUDialect, LLVM::LLVMDialect,
              linalg::LinalgDialect, memref::MemRefDialect, nvgpu::NVGPUDialect,
              NVVM::NVVMDialect, scf::SCFDialect, vector::VectorDialect>();
}
