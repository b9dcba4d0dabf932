// The mbarriers and the tensor memory accelerator, as `nvgpu` has them.

#include "Analysis/Aliasing.h"
#include "Expand.h"
#include "heddle/Analysis/Access.h"
#include "heddle/Codegen/RuntimeCalls.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace heddle;

using nvgpu::TmaCreateDescriptorOp;

static MemRefType getBufferType(Value barriers) {
  Builder builder(barriers.getContext());
  return MemRefType::get(
      cast<nvgpu::MBarrierGroupType>(barriers.getType()).getNumBarriers(),
      builder.getI64Type(), AffineMap(),
      builder.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Workgroup));
}

static Value convert(ImplicitLocOpBuilder &builder, Value value, Type type) {
  SmallVector<Value> results;
  builder.createOrFold<UnrealizedConversionCastOp>(results, builder.getLoc(),
                                                   type, value);
  return results.front();
}

static Value locate(ImplicitLocOpBuilder &builder, Value barriers, Value id) {
  return getPointer(builder,
                    convert(builder, barriers, getBufferType(barriers)), id, 3);
}

static Value toWord(ImplicitLocOpBuilder &builder, Value index) {
  return builder.createOrFold<arith::IndexCastOp>(builder.getI32Type(), index);
}

Value heddle::getTensor(TmaCreateDescriptorOp map) {
  auto cast = map.getTensor().getDefiningOp<memref::CastOp>();
  return cast && isa<MemRefType>(cast.getSource().getType()) ? cast.getSource()
                                                             : Value();
}

std::optional<BulkCopy> BulkCopy::match(Operation *op) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  auto read = [&](auto copy, Value shared, Value barrier) {
    return BulkCopy{
        cast<TmaCreateDescriptorOp>(
            copy.getTensorMapDescriptor().getDefiningOp()),
        getPointer(builder, shared, {}, 3), barrier,
        llvm::map_to_vector(copy.getCoordinates(), [&](Value coordinate) {
          return toWord(builder, coordinate);
        })};
  };
  if (auto load = dyn_cast<nvgpu::TmaAsyncLoadOp>(op))
    return read(load, load.getDst(),
                locate(builder, load.getBarriers(), load.getMbarId()));
  if (auto store = dyn_cast<nvgpu::TmaAsyncStoreOp>(op))
    return read(store, store.getSrc(), nullptr);
  return std::nullopt;
}

/// What the driver asks of a tensor map, as far as its types tell.
static StringRef findObstacle(TmaCreateDescriptorOp map) {
  nvgpu::TensorMapDescriptorType type = map.getType();
  Value tensor = getTensor(map);
  if (!tensor || !hasDenseRows(tensor) ||
      cast<MemRefType>(tensor.getType()).getRank() !=
          type.getTensor().getRank())
    return "its tensor must be a memref.cast of a buffer with dense rows, of "
           "the rank of its box";
  if (getConstantIntValues(
          getAsOpFoldResult(ValueRange(map.getBoxDimensions()))) !=
          SmallVector<int64_t>(type.getTensor().getShape()) ||
      type.getTensor().getElementType() != getElementTypeOrSelf(tensor))
    return "its box must be constant, and as its type says";
  if (type.getTensor().getShape().back() *
          getElementBytes(getElementTypeOrSelf(tensor)) % 16 !=
      0)
    return "the rows of its box must be multiples of 16 bytes";
  if (type.getOob() != nvgpu::TensorMapOOBKind::OOB_ZERO)
    return "it must fill with zeros";
  return "";
}

/// Gives `copy` a tensor map that its launch makes, and a branch for its
/// predicate.
template <typename Copy>
static LogicalResult
localize(Copy copy,
         DenseMap<std::pair<Operation *, Operation *>, Value> &made) {
  Operation *op = copy;
  auto launch = op->getParentOfType<gpu::LaunchOp>();
  auto map = dyn_cast_if_present<TmaCreateDescriptorOp>(
      copy.getTensorMapDescriptor().getDefiningOp());
  if (!launch || !map || launch->isAncestor(map))
    return emitError(op->getLoc())
           << "a bulk copy must stand in a gpu.launch, and take its tensor map "
              "straight from an nvgpu.tma.create.descriptor before that";
  if (StringRef obstacle = findObstacle(map); !obstacle.empty())
    return emitError(map.getLoc())
           << "cannot make this tensor map: " << obstacle;
  Value &own = made[{launch, map}];
  if (!own) {
    auto builder = ImplicitLocOpBuilder::atBlockBegin(
        map.getLoc(), &launch.getBody().front());
    own = TmaCreateDescriptorOp::create(
        builder, map.getType(),
        memref::CastOp::create(builder, map.getTensor().getType(),
                               getTensor(map)),
        map.getBoxDimensions());
  }
  copy.getTensorMapDescriptorMutable().assign(own);
  if (Value predicate = copy.getPredicate()) {
    OpBuilder builder(op);
    copy.getPredicateMutable().clear();
    op->moveBefore(scf::IfOp::create(builder, op->getLoc(), predicate,
                                     /*withElseRegion=*/false)
                       .thenYield());
  }
  return success();
}

/// Returns what takes the place of the op's result, if it has one.
static FailureOr<Value> expandBarrierOp(Operation *op) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  auto enter = [&](auto one, Value predicate = nullptr) {
    if (predicate)
      builder.setInsertionPoint(
          scf::IfOp::create(builder, predicate, /*withElseRegion=*/false)
              .thenYield());
    return locate(builder, one.getBarriers(), one.getMbarId());
  };
  Type token = builder.getI64Type();
  return llvm::TypeSwitch<Operation *, FailureOr<Value>>(op)
      .Case([&](nvgpu::MBarrierCreateOp create) -> FailureOr<Value> {
        auto launch = op->getParentOfType<gpu::LaunchOp>();
        if (!launch)
          return failure();
        return convert(
            builder,
            launch.addWorkgroupAttribution(getBufferType(create), op->getLoc()),
            create.getType());
      })
      .Case([&](nvgpu::MBarrierGetOp get) -> Value {
        return LLVM::PtrToIntOp::create(builder, get.getType(), enter(get));
      })
      .Case([&](nvgpu::MBarrierInitOp init) {
        Value barrier = enter(init, init.getPredicate());
        NVVM::MBarrierInitOp::create(builder, barrier,
                                     toWord(builder, init.getCount()), nullptr);
        return Value();
      })
      .Case([&](nvgpu::MBarrierArriveOp arrive) {
        return convert(builder,
                       NVVM::MBarrierArriveOp::create(builder, token,
                                                      enter(arrive), nullptr)
                           .getRes(),
                       arrive.getType());
      })
      .Case([&](nvgpu::MBarrierArriveExpectTxOp arrive) {
        Value barrier = enter(arrive, arrive.getPredicate());
        NVVM::MBarrierArriveExpectTxOp::create(
            builder, token, barrier, toWord(builder, arrive.getTxcount()),
            NVVM::MemScopeKind::CTA, /*relaxed=*/false, nullptr);
        return Value();
      })
      .Case([&](nvgpu::MBarrierTestWaitOp wait) -> Value {
        Value barrier = enter(wait);
        return NVVM::MBarrierTestWaitOp::create(
            builder, wait.getType(), barrier,
            convert(builder, wait.getToken(), token));
      })
      .Case([&](nvgpu::MBarrierTryWaitParityOp wait) {
        Value barrier = enter(wait),
              parity = arith::ExtUIOp::create(builder, builder.getI32Type(),
                                              wait.getPhaseParity());
        NVVM::MBarrierTryWaitParityOp::create(builder, barrier, parity,
                                              toWord(builder, wait.getTicks()));
        return Value();
      })
      // A kernel's own parameter needs neither.
      .Case<nvgpu::TmaPrefetchOp, nvgpu::TmaFenceOp>(
          [](auto) { return Value(); })
      .Default(failure());
}

/// MLIR would look through the view, and lose its offset.
static void keepOffset(memref::ExtractAlignedPointerAsIndexOp op) {
  if (findBase(op.getSource()) || !isa<MemRefType>(op.getSource().getType()))
    return;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Value address = LLVM::PtrToIntOp::create(
      builder, builder.getI64Type(),
      BufferParts::split(builder, op.getSource()).base);
  op.replaceAllUsesWith(
      arith::IndexCastOp::create(builder, op.getType(), address).getResult());
  op.erase();
}

LogicalResult heddle::expandBulkOps(ModuleOp module) {
  DenseMap<std::pair<Operation *, Operation *>, Value> made;
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (isa_and_present<nvgpu::NVGPUDialect>(op->getDialect()))
      ops.push_back(op);
    else if (auto address =
                 dyn_cast<memref::ExtractAlignedPointerAsIndexOp>(op))
      keepOffset(address);
  });
  SmallVector<Operation *> maps(
      llvm::make_filter_range(ops, llvm::IsaPred<TmaCreateDescriptorOp>));
  for (Operation *op : ops) {
    if (auto load = dyn_cast<nvgpu::TmaAsyncLoadOp>(op)) {
      if (load.getMulticastMask())
        return emitError(op->getLoc())
               << "clusters are not supported; drop the multicast mask";
      if (failed(localize(load, made)))
        return failure();
    } else if (auto store = dyn_cast<nvgpu::TmaAsyncStoreOp>(op)) {
      if (failed(localize(store, made)))
        return failure();
    } else if (std::optional<Value> result = expandBarrierOp(op)) {
      if (*result)
        op->getResult(0).replaceAllUsesWith(*result);
      op->erase();
    }
  }
  for (Operation *map : maps) {
    if (!map->use_empty())
      return emitError((*map->user_begin())->getLoc())
             << "only nvgpu.tma.async.load and store can take a tensor map";
    map->erase();
  }
  return success();
}
