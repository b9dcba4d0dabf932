#include "Instrument.h"

#include "IR/Contract.h"
#include "Mapping/Simplify.h"
#include "heddle/Analysis/Effects.h"
#include "heddle/Codegen/RuntimeCalls.h"
#include "heddle/Mapping/Report.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace heddle;

static constexpr StringLiteral kKeepAttrName = "heddle.keep";

static Async classify(Operation *op) {
  if (isa<nvgpu::TmaAsyncLoadOp, nvgpu::TmaAsyncStoreOp>(op))
    return isa<nvgpu::TmaAsyncLoadOp>(op) ? Async::BulkLoad : Async::BulkStore;
  Contract contract = getContract(op);
  return !contract.has(Contract::Starts) ? Async::None
         : contract.is(Team::Warpgroup)  ? Async::Product
                                         : Async::Copy;
}

void heddle::prepareToInstrument(ModuleOp module, Sites &sites) {
  module.getContext()->loadDialect<gpu::GPUDialect>();
  module.walk([&](Operation *op) {
    if (isa<VectorTransferOpInterface>(op))
      sites.transfers.insert(op->getLoc());
    if (Async async = classify(op); async != Async::None) {
      // Other accesses may have the op's location.
      op->setLoc(NameLoc::get(
          StringAttr::get(op->getContext(),
                          "async" + Twine(static_cast<int>(async))),
          op->getLoc()));
      sites.asyncOps[op->getLoc()] = async;
      sites.hasCountedBarriers |= async != Async::Copy;
    }
    if (!isa<memref::LoadOp, affine::AffineLoadOp, vector::LoadOp,
             vector::MaskedLoadOp, vector::TransferReadOp>(op) ||
        isa<vector::MaskOp>(op->getParentOp()))
      return;
    OpBuilder builder(op->getNextNode());
    gpu::PrintfOp::create(builder, op->getLoc(), "", op->getResult(0))
        ->setAttr(kKeepAttrName, builder.getUnitAttr());
  });
}

namespace {
/// An index that must be below the size of its dimension.
struct Bound {
  int64_t dim;
  Value index, size;
};

struct Instrumenter {
  Sites &sites;
  bool watchLoops;
  ImplicitLocOpBuilder builder;
  EffectAnalysis effects = {};

  Value addSite(AccessKind kind, Type accessed, int64_t calls);
  void addSourceBounds(Value buffer, SmallVector<Value> indices,
                       SmallVectorImpl<Bound> &bounds);
  Value ask(Value site, Value buffer, const BufferParts &parts,
            ValueRange indices, Value extra, int64_t length, Value enabled);
  void watchAccess(Operation *op, AccessKind kind, Value buffer,
                   ValueRange indices, Type accessed);
  template <typename MaskedOp>
  void watchMasked(MaskedOp op, AccessKind kind);
  void declare(Value buffer, Space space, bool isScratch, std::string name);
  void declareResult(Operation *op);
  void watchLoop(Operation *loop);
  LogicalResult checkHarmless(Operation *op);
  LogicalResult visit(Operation *op);
};
} // namespace

Value Instrumenter::addSite(AccessKind kind, Type accessed, int64_t calls) {
  // A vector is not padded when it is read from a buffer of scalars.
  int64_t bytes = getElementBytes(accessed);
  if (auto vector = dyn_cast<VectorType>(accessed))
    bytes = std::min(bytes, vector.getNumElements() *
                                getElementBytes(vector.getElementType()));
  Location loc = builder.getLoc();
  auto name = dyn_cast<NameLoc>(loc);
  sites.accesses.push_back({loc, kind, bytes, calls, /*alignment=*/1,
                            sites.asyncOps.lookup(loc),
                            name && name.getName() == kCopyLocName});
  return buildInt(builder, static_cast<int64_t>(sites.accesses.size()) - 1);
}

/// A view that sticks out of its source must not be accessed there.
void Instrumenter::addSourceBounds(Value buffer, SmallVector<Value> indices,
                                   SmallVectorImpl<Bound> &bounds) {
  auto toWord = [&](OpFoldResult index) {
    return builder.createOrFold<arith::IndexCastOp>(
        builder.getI64Type(),
        getValueOrCreateConstantIndexOp(builder, builder.getLoc(), index));
  };
  while (auto view = buffer.getDefiningOp<memref::SubViewOp>()) {
    buffer = view.getSource();
    llvm::SmallBitVector dropped = view.getDroppedDims();
    SmallVector<Value> kept = std::exchange(indices, {});
    const Value *next = kept.begin();
    for (auto [dim, offset, step] :
         llvm::enumerate(view.getMixedOffsets(), view.getMixedStrides())) {
      Value index = toWord(offset);
      if (!dropped[dim])
        index = builder.createOrFold<arith::AddIOp>(
            index, builder.createOrFold<arith::MulIOp>(*next++, toWord(step)));
      indices.push_back(index);
      bounds.push_back({static_cast<int64_t>(dim), index,
                        toWord(memref::getMixedSize(builder, builder.getLoc(),
                                                    buffer, dim))});
    }
  }
}

/// Asks whether the `length` elements that lie `extra` past `indices` may be
/// accessed. `extra` and `enabled` may be null.
Value Instrumenter::ask(Value site, Value buffer, const BufferParts &parts,
                        ValueRange indices, Value extra, int64_t length,
                        Value enabled) {
  Type word = builder.getI64Type();
  SmallVector<Value> at;
  for (Value index : indices)
    at.push_back(builder.createOrFold<arith::IndexCastOp>(word, index));
  SmallVector<Bound> bounded;
  auto bound = [&](ArrayRef<Value> point, size_t firstDim) {
    for (size_t dim = firstDim; dim < point.size(); ++dim)
      bounded.push_back(
          {static_cast<int64_t>(dim), point[dim], parts.sizes[dim]});
    addSourceBounds(buffer, llvm::to_vector(point), bounded);
  };
  // A vector may run on into the next row of a dense buffer; a transfer may
  // not.
  bool mayCross = at.size() > 1 && parts.type.getLayout().isIdentity() &&
                  !sites.transfers.contains(builder.getLoc());
  if (mayCross)
    bound(at, 0);
  if (extra && !at.empty())
    at.back() = builder.createOrFold<arith::AddIOp>(at.back(), extra);
  if (!mayCross)
    bound(at, 0);
  if (length > 1 && !mayCross && !at.empty()) {
    SmallVector<Value> last = at;
    last.back() = builder.createOrFold<arith::AddIOp>(
        at.back(), buildInt(builder, length - 1));
    bound(last, at.size() - 1);
  }

  Value badDim = buildInt(builder, kInBounds), badIndex = badDim,
        badSize = badDim;
  for (auto [dim, index, size] : llvm::reverse(bounded)) {
    Value fits = builder.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ult,
                                                     index, size);
    badDim = builder.createOrFold<arith::SelectOp>(fits, badDim,
                                                   buildInt(builder, dim));
    badIndex = builder.createOrFold<arith::SelectOp>(fits, badIndex, index);
    badSize = builder.createOrFold<arith::SelectOp>(fits, badSize, size);
  }
  if (enabled)
    badDim = arith::SelectOp::create(builder, enabled, badDim,
                                     buildInt(builder, kMaskedOff));
  Value address = parts.getAddress(builder, at);
  Value base = builder.createOrFold<LLVM::AddrSpaceCastOp>(address.getType(),
                                                           parts.base);
  Value allowed =
      callRuntime(builder, "heddleCheckAccess", builder.getI32Type(),
                  {site, base, address, badDim, badIndex, badSize});
  return arith::TruncIOp::create(builder, builder.getI1Type(), allowed);
}

void Instrumenter::watchAccess(Operation *op, AccessKind kind, Value buffer,
                               ValueRange indices, Type accessed) {
  BufferParts parts = BufferParts::split(builder, buffer);
  auto vector = dyn_cast<VectorType>(accessed);
  int64_t length = vector && accessed != parts.type.getElementType()
                       ? vector.getNumElements()
                       : 1;
  Value allowed =
      ask(addSite(kind, accessed, 1), buffer, parts, indices, {}, length, {});
  if (auto alignment = op->getAttrOfType<IntegerAttr>("alignment"))
    sites.accesses.back().alignment = alignment.getInt();
  bool yields = op->getNumResults() != 0;
  auto guard =
      scf::IfOp::create(builder, op->getResultTypes(), allowed, yields);
  op->replaceAllUsesWith(guard);
  op->moveBefore(guard.thenBlock(), guard.thenBlock()->begin());
  if (!yields)
    return;
  builder.setInsertionPointToEnd(guard.thenBlock());
  scf::YieldOp::create(builder, op->getResults());
  builder.setInsertionPointToEnd(guard.elseBlock());
  Type type = op->getResult(0).getType();
  bool isNumber = !isa<BaseMemRefType>(type) &&
                  getElementTypeOrSelf(type).isSignlessIntOrIndexOrFloat();
  scf::YieldOp::create(builder,
                       isNumber ? Value(arith::ConstantOp::create(
                                      builder, builder.getZeroAttr(type)))
                                : Value(ub::PoisonOp::create(builder, type)));
}

/// Asks about each lane, and masks off those that are rejected.
template <typename MaskedOp>
void Instrumenter::watchMasked(MaskedOp op, AccessKind kind) {
  constexpr bool isIndexed =
      llvm::is_one_of<MaskedOp, vector::GatherOp, vector::ScatterOp>::value;
  constexpr bool isPacked = llvm::is_one_of<MaskedOp, vector::ExpandLoadOp,
                                            vector::CompressStoreOp>::value;
  BufferParts parts = BufferParts::split(builder, op.getBase());
  int64_t lanes = op.getMaskVectorType().getNumElements();
  Value site = addSite(kind, parts.type.getElementType(), lanes);
  Type word = builder.getI64Type();
  Value mask = op.getMask(), next = buildInt(builder, 0);
  for (int64_t lane = 0; lane < lanes; ++lane) {
    Value enabled = vector::ExtractOp::create(builder, op.getMask(), lane);
    Value extra = isPacked ? next : buildInt(builder, lane), allowed;
    if constexpr (isIndexed) {
      extra = convertScalarToDtype(
          builder, op.getLoc(),
          vector::ExtractOp::create(builder, op.getIndices(), lane), word,
          /*isUnsignedCast=*/false);
      allowed =
          ask(site, op.getBase(), parts, op.getOffsets(), extra, 1, enabled);
    } else {
      allowed =
          ask(site, op.getBase(), parts, op.getIndices(), extra, 1, enabled);
    }
    if (isPacked)
      next = arith::AddIOp::create(
          builder, next, arith::ExtUIOp::create(builder, word, enabled));
    mask = vector::InsertOp::create(builder, allowed, mask, lane);
  }
  op.getMaskMutable().assign(mask);
}

void Instrumenter::declare(Value buffer, Space space, bool isScratch,
                           std::string name) {
  BufferParts parts = BufferParts::split(builder, buffer);
  BufferSite site{std::move(name),
                  space,
                  isScratch,
                  getElementBytes(parts.type.getElementType()),
                  {}};
  site.isPerWorker = isKernelMemory(parts.type);
  // Only the launch knows the size of dynamic shared memory.
  bool isDynamic = buffer.getDefiningOp<gpu::DynamicSharedMemoryOp>();
  if (parts.type.getLayout().isIdentity() && !isDynamic)
    for (auto [size, value] : llvm::zip(parts.type.getShape(), parts.sizes)) {
      site.shape.push_back(size);
      if (ShapedType::isDynamic(size))
        callRuntime(builder, "heddleCheckSize", nullptr, value);
    }
  sites.buffers.push_back(std::move(site));
  callRuntime(
      builder, "heddleCheckDeclare", nullptr,
      {buildInt(builder, static_cast<int64_t>(sites.buffers.size()) - 1),
       parts.getAddress(builder),
       isDynamic ? buildInt(builder, kDynamicSharedBytes)
                 : parts.getSpan(builder)});
}

void Instrumenter::declareResult(Operation *op) {
  builder.setInsertionPointAfter(op);
  Value buffer = op->getResult(0);
  bool isShared = gpu::GPUDialect::isWorkgroupMemoryAddressSpace(
                      cast<MemRefType>(buffer.getType()).getMemorySpace()) ||
                  cast<MemRefType>(buffer.getType()).getMemorySpace() ==
                      builder.getI64IntegerAttr(3);
  if (auto global = dyn_cast<memref::GetGlobalOp>(op))
    return declare(buffer, isShared ? Space::Workgroup : Space::Global,
                   isShared, "@" + global.getName().str());
  if (!isAllocation(op))
    return declare(buffer, Space::Workgroup, true, "dynamic shared memory");
  bool inKernel = op->getParentOfType<gpu::GPUModuleOp>();
  declare(buffer, inKernel ? Space::Private : Space::Global, true,
          describeBuffer(buffer) +
              (inKernel ? ", of which each thread has its own" : ""));
}

void Instrumenter::watchLoop(Operation *loop) {
  sites.loops.push_back(loop->getLoc());
  callRuntime(builder, "heddleCheckEnterLoop", nullptr,
              buildInt(builder, static_cast<int64_t>(sites.loops.size()) - 1));
  builder.setInsertionPointToStart(&loop->getRegion(0).front());
  callRuntime(builder, "heddleCheckIterate", nullptr, {});
  builder.setInsertionPointAfter(loop);
  callRuntime(builder, "heddleCheckLeaveLoop", nullptr, {});
}

LogicalResult Instrumenter::checkHarmless(Operation *op) {
  if (op->hasTrait<OpTrait::HasRecursiveMemoryEffects>() ||
      isa<SymbolOpInterface, gpu::LaunchFuncOp, gpu::PrintfOp, cf::AssertOp,
          memref::PrefetchOp>(op) ||
      effects.getCallee(op))
    return success();
  // These only pass registers among the lanes of a warp.
  if (auto call = dyn_cast<LLVM::CallOp>(op);
      call && call.getCallee().value_or("").starts_with("heddleCpu"))
    return success();
  if (Effects all = effects.get(op);
      !all.reads && !all.writes && !hasEffect<MemoryEffects::Allocate>(op))
    return success();
  InFlightDiagnostic error =
      emitError(op->getLoc())
      << "the checker cannot follow the memory effects of '" << op->getName()
      << "'";
  if (auto call = dyn_cast<func::CallOp>(op))
    return error << " to " << call.getCalleeAttr()
                 << "; give that function a body";
  return error << "; use memref, vector or linalg ops in its place";
}

LogicalResult Instrumenter::visit(Operation *op) {
  builder.setLoc(op->getLoc());
  builder.setInsertionPoint(op);
  LogicalResult result = success();
  auto byEffect = [&] {
    return hasEffect<MemoryEffects::Write>(op) ? AccessKind::Write
                                               : AccessKind::Read;
  };
  auto commit = [&](Async kind) {
    callRuntime(builder, "heddleCheckCommit", nullptr,
                buildInt(builder, llvm::to_underlying(kind)));
  };
  auto complete = [&](Async kind, int64_t groups, bool onlyReads = false) {
    callRuntime(builder, "heddleCheckComplete", nullptr,
                {buildInt(builder, llvm::to_underlying(kind)),
                 buildInt(builder, groups), buildInt(builder, onlyReads)});
  };
  llvm::TypeSwitch<Operation *>(op)
      .Case<memref::LoadOp, memref::StoreOp, memref::AtomicRMWOp,
            memref::GenericAtomicRMWOp>([&](auto access) {
        bool isPlain = isa<memref::LoadOp, memref::StoreOp>(op);
        watchAccess(op, isPlain ? byEffect() : AccessKind::Atomic,
                    access.getMemref(), access.getIndices(),
                    access.getMemref().getType().getElementType());
      })
      .Case<vector::LoadOp, vector::StoreOp>([&](auto access) {
        if (access.getVectorType().getRank() > 1)
          result = checkHarmless(op);
        else
          watchAccess(op, byEffect(), access.getBase(), access.getIndices(),
                      access.getVectorType());
      })
      .Case<vector::MaskedLoadOp, vector::MaskedStoreOp, vector::GatherOp,
            vector::ScatterOp, vector::ExpandLoadOp, vector::CompressStoreOp>(
          [&](auto access) {
            if (access.getMaskVectorType().getRank() != 1)
              result = checkHarmless(op);
            else
              watchMasked(access, byEffect());
          })
      .Case<memref::AllocOp, memref::AllocaOp, memref::GetGlobalOp,
            gpu::DynamicSharedMemoryOp>([&](auto) { declareResult(op); })
      .Case([&](memref::DeallocOp dealloc) {
        if (isa<MemRefType>(dealloc.getMemref().getType()))
          callRuntime(builder, "heddleCheckRelease", nullptr,
                      BufferParts::split(builder, dealloc.getMemref())
                          .getAddress(builder));
      })
      .Case([&](gpu::GPUFuncOp kernel) {
        builder.setInsertionPointToStart(&kernel.front());
        for (auto [index, buffer] :
             llvm::enumerate(kernel.getWorkgroupAttributions()))
          declare(buffer, Space::Workgroup, true,
                  "workgroup buffer " + std::to_string(index));
        for (auto [index, buffer] :
             llvm::enumerate(kernel.getPrivateAttributions()))
          declare(buffer, Space::Private, true,
                  "private buffer " + std::to_string(index));
      })
      .Case<scf::ForallOp, scf::ParallelOp>([&](auto) {
        if (watchLoops)
          watchLoop(op);
      })
      .Case([&](NVVM::SyncWarpOp sync) {
        sites.hasPartialSyncs |= getConstantIntValue(sync.getMask()) != -1;
      })
      .Case<NVVM::BarrierOp, NVVM::BarrierArriveOp>(
          [&](auto) { sites.hasCountedBarriers |= isOpaque(op); })
      .Case([&](NVVM::CpAsyncCommitGroupOp) { commit(Async::Copy); })
      .Case([&](NVVM::CpAsyncBulkCommitGroupOp) { commit(Async::BulkStore); })
      .Case([&](NVVM::WgmmaGroupSyncAlignedOp) { commit(Async::Product); })
      .Case([&](NVVM::CpAsyncWaitGroupOp wait) {
        complete(Async::Copy, wait.getN());
      })
      .Case([&](NVVM::CpAsyncBulkWaitGroupOp wait) {
        complete(Async::BulkStore, wait.getGroup(),
                 wait.getRead().value_or(false));
      })
      .Case([&](NVVM::WgmmaWaitGroupSyncOp wait) {
        complete(Async::Product, static_cast<int64_t>(wait.getGroup()));
        builder.setInsertionPointAfter(op);
        callRuntime(builder, "heddleCheckSeeProducts", nullptr, {});
      })
      .Case([&](NVVM::FenceProxyOp fence) {
        if (fence.getKind() == NVVM::ProxyKind::async ||
            fence.getKind() == NVVM::ProxyKind::async_shared)
          callRuntime(builder, "heddleCheckFence", nullptr, {});
      })
      .Default([&](Operation *) {
        if (auto call = dyn_cast<LLVM::CallOp>(op))
          sites.hasCountedBarriers |=
              call.getCallee() == "heddleCpuInitBarrier";
        result = checkHarmless(op);
        if (op->hasAttr(kKeepAttrName))
          op->erase();
      });
  return result;
}

LogicalResult heddle::instrument(ModuleOp module, StringRef entry,
                                 bool watchLoops, Sites &sites) {
  module.getContext()->loadDialect<ub::UBDialect>();
  SmallVector<Operation *> ops;
  module.getBody()->walk([&](Operation *op) { ops.push_back(op); });
  Instrumenter instrumenter{
      sites, watchLoops, {module.getLoc(), module.getContext()}};
  for (Operation *op : ops)
    if (failed(instrumenter.visit(op)))
      return failure();
  if (sites.accesses.size() >= kMaxAccessSites)
    return emitError(module.getLoc())
           << "the checker takes up to " << kMaxAccessSites
           << " loads and stores; check the program in parts";
  auto function = module.lookupSymbol<func::FuncOp>(entry);
  instrumenter.builder.setInsertionPointToStart(&function.front());
  for (Value argument : function.getArguments())
    if (isa<MemRefType>(argument.getType()))
      instrumenter.declare(argument, Space::Global, false,
                           describeBuffer(argument));
  return success();
}
