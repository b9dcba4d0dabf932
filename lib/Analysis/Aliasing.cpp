#include "Aliasing.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Interfaces/ValueBoundsOpInterface.h"

using namespace mlir;
using namespace heddle;

Value heddle::findRoot(Value buffer) {
  while (auto view = buffer.getDefiningOp<ViewLikeOpInterface>())
    buffer = view.getViewSource();
  return buffer;
}

Value heddle::findWhole(Value buffer) {
  while (isa_and_present<memref::ExpandShapeOp, memref::CollapseShapeOp>(
      buffer.getDefiningOp()))
    buffer = buffer.getDefiningOp()->getOperand(0);
  return buffer;
}

Buffer heddle::identifyBuffer(Value value) {
  Buffer buffer{Buffer::Kind::Unknown, value.getAsOpaquePointer(), value, {}};
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    Operation *owner = argument.getOwner()->getParentOp();
    auto function = dyn_cast<FunctionOpInterface>(owner);
    if (!argument.getOwner()->isEntryBlock())
      return buffer;
    if (function && argument.getArgNumber() < function.getNumArguments())
      buffer.kind = function.getArgAttr(argument.getArgNumber(), "llvm.noalias")
                        ? Buffer::Kind::Distinct
                        : Buffer::Kind::Argument;
    else if (isa<gpu::LaunchOp, gpu::GPUFuncOp>(owner))
      buffer.kind = Buffer::Kind::Distinct;
    return buffer;
  }
  Operation *op = value.getDefiningOp();
  if (auto global = dyn_cast<memref::GetGlobalOp>(op)) {
    buffer.kind = Buffer::Kind::Global;
    buffer.identity = global.getNameAttr().getAsOpaquePointer();
  } else if (isa<gpu::DynamicSharedMemoryOp>(op)) {
    buffer.kind = Buffer::Kind::Distinct;
    buffer.identity = op->getName().getAsOpaquePointer();
  } else if (isa<memref::AllocOp, memref::AllocaOp, gpu::AllocOp>(op) ||
             op->getName().getStringRef() == "ub.poison") {
    buffer.kind = Buffer::Kind::Distinct;
  }
  return buffer;
}

static Buffer identifyView(Value buffer) {
  Value root = findRoot(buffer);
  if (!root.getDefiningOp<memref::DistinctObjectsOp>())
    return identifyBuffer(root);
  auto promise = cast<OpResult>(root);
  Buffer found =
      identifyView(promise.getOwner()->getOperand(promise.getResultNumber()));
  found.promise = promise;
  return found;
}

static bool areDisjointSlices(Value a, Value b) {
  auto left = a.getDefiningOp<memref::SubViewOp>();
  auto right = b.getDefiningOp<memref::SubViewOp>();
  // MLIR's test takes all strides to be positive.
  auto goesForward = [](memref::SubViewOp view) {
    return view && llvm::all_of(view.getStaticStrides(),
                                [](int64_t stride) { return stride > 0; });
  };
  return goesForward(left) && goesForward(right) &&
         left.getSource() == right.getSource() &&
         std::optional<bool>(ValueBoundsConstraintSet::areOverlappingSlices(
             a.getContext(), HyperrectangularSlice(left),
             HyperrectangularSlice(right))) == false;
}

Overlap heddle::findOverlap(Value a, Value b) {
  Buffer first = identifyView(a), second = identifyView(b);
  if (!mayOverlap(first, second, /*sharedDepth=*/0) || areDisjointSlices(a, b))
    return Overlap::None;
  return first.identity == second.identity ? Overlap::Likely : Overlap::Unknown;
}

Value heddle::findBase(Value buffer) {
  while (auto view = buffer.getDefiningOp<ViewLikeOpInterface>()) {
    if (isa<memref::ViewOp>(view))
      return nullptr;
    buffer = view.getViewSource();
  }
  return buffer;
}

int64_t heddle::getBaseAlignment(Value buffer) {
  Value base = findBase(buffer);
  IntegerAttr bytes;
  if (auto argument = dyn_cast_if_present<BlockArgument>(base)) {
    auto function = dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp());
    if (function && argument.getOwner()->isEntryBlock())
      bytes = function.getArgAttrOfType<IntegerAttr>(argument.getArgNumber(),
                                                     "llvm.align");
  } else if (base &&
             isa<memref::AllocOp, memref::AllocaOp>(base.getDefiningOp())) {
    bytes = base.getDefiningOp()->getAttrOfType<IntegerAttr>("alignment");
  }
  return bytes ? std::max<int64_t>(bytes.getInt(), 1) : 1;
}

/// The remainder of an address only tells its alignment.
static bool onlyTestsAlignment(Operation *op) {
  return isa<memref::ExtractAlignedPointerAsIndexOp>(op) &&
         llvm::all_of(op->getUsers(), llvm::IsaPred<arith::RemUIOp>);
}

std::optional<SmallVector<Operation *>> heddle::findAllUsers(Value buffer) {
  SmallVector<Operation *> users;
  for (SmallVector<Value> views = {buffer}; !views.empty();)
    for (OpOperand &use : views.pop_back_val().getUses()) {
      Operation *user = users.emplace_back(use.getOwner());
      if (isa<gpu::LaunchFuncOp, memref::DimOp>(user) ||
          onlyTestsAlignment(user))
        continue;
      if (isa<ViewLikeOpInterface, memref::ExtractStridedMetadataOp>(user)) {
        views.push_back(user->getResult(0));
        continue;
      }
      auto effects = dyn_cast<MemoryEffectOpInterface>(user);
      SmallVector<MemoryEffects::EffectInstance> own;
      if (effects)
        effects.getEffectsOnValue(use.get(), own);
      if (own.empty() ||
          llvm::any_of(user->getResultTypes(), llvm::IsaPred<BaseMemRefType>))
        return std::nullopt;
    }
  return users;
}

/// Whether anything may have `Effect` on `buffer` or a view of it.
template <typename Effect>
static bool mayHaveEffect(Value buffer) {
  return llvm::any_of(buffer.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (auto launch = dyn_cast<gpu::LaunchFuncOp>(user)) {
      auto kernel = SymbolTable::lookupNearestSymbolFrom<gpu::GPUFuncOp>(
          launch, launch.getKernel());
      return !kernel || mayHaveEffect<Effect>(kernel.getArgument(
                            use.getOperandNumber() -
                            launch.getKernelOperands().getBeginOperandIndex()));
    }
    if (isa<func::ReturnOp>(user) || onlyTestsAlignment(user))
      return false;
    constexpr bool isRead = std::is_same_v<Effect, MemoryEffects::Read>;
    using Harmless = std::conditional_t<isRead, nvgpu::TmaAsyncStoreOp,
                                        nvgpu::TmaAsyncLoadOp>;
    if (isa<nvgpu::TmaCreateDescriptorOp>(user))
      return !llvm::all_of(user->getUsers(), llvm::IsaPred<Harmless>);
    // An op that has been expanded reaches its buffer through the descriptor.
    if (user->hasAttr(kForOffsetAttrName))
      return false;
    if (isa<LLVM::ExtractValueOp>(user) &&
        user->getResult(0).getType().isInteger())
      return false;
    if (isa<UnrealizedConversionCastOp, LLVM::ExtractValueOp,
            LLVM::InsertValueOp, LLVM::GEPOp, LLVM::AddrSpaceCastOp>(user))
      return llvm::any_of(user->getResults(), mayHaveEffect<Effect>);
    if (auto copy = dyn_cast<NVVM::CpAsyncOp>(user))
      return (&use == &copy.getSrcMutable()) == isRead;
    auto effects = dyn_cast<MemoryEffectOpInterface>(user);
    if (!effects || user->hasTrait<OpTrait::IsTerminator>() ||
        !isa<BaseMemRefType>(buffer.getType()) ||
        isa<memref::ExtractAlignedPointerAsIndexOp>(user) ||
        effects.getEffectOnValue<Effect>(buffer) ||
        effects.getEffectOnValue<Effect>(Value()))
      return true;
    return llvm::any_of(user->getResults(), [](Value result) {
      return isa<BaseMemRefType>(result.getType()) &&
             mayHaveEffect<Effect>(result);
    });
  });
}

bool heddle::mayBeRead(Value buffer) {
  return mayHaveEffect<MemoryEffects::Read>(buffer);
}

bool heddle::mayBeWritten(Value buffer) {
  return mayHaveEffect<MemoryEffects::Write>(buffer);
}

std::optional<unsigned> heddle::getDensestDim(Value buffer) {
  auto type = cast<MemRefType>(buffer.getType());
  SmallVector<int64_t> strides(type.getRank(), ShapedType::kDynamic);
  if (type.isStrided())
    strides = type.getStridesAndOffset().first;
  std::optional<unsigned> best;
  // An unknown stride counts as large, and a tie goes to the later dimension.
  for (auto [dim, stride] : llvm::enumerate(strides))
    if (type.getDimSize(dim) != 1 &&
        (!best || static_cast<uint64_t>(stride) <=
                      static_cast<uint64_t>(strides[*best])))
      best = dim;
  return best;
}

bool heddle::onlyReads(Operation *op) {
  std::optional<SmallVector<MemoryEffects::EffectInstance>> effects =
      getEffectsRecursively(op);
  return effects && llvm::all_of(*effects, [](const auto &effect) {
           return isa<MemoryEffects::Read>(effect.getEffect()) &&
                  effect.getValue();
         });
}

bool heddle::hasDenseRows(Value buffer) {
  auto type = cast<MemRefType>(buffer.getType());
  return type.getRank() != 0 && type.isStrided() && type.isLastDimUnitStride();
}
