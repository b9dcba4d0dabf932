// MLIR's own lowering of `nvgpu` fails for bf16, and is wrong for warpgroups.

#include "Expand.h"
#include "IR/Contract.h"
#include "Mapping/Verifier.h"
#include "heddle/Analysis/Access.h"
#include "heddle/Analysis/Uniformity.h"
#include "heddle/Codegen/RuntimeCalls.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace heddle;

void heddle::retype(Operation *root, function_ref<Type(Type)> convert) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](Type type) -> std::optional<Type> {
    Type other = convert(type);
    return other ? std::optional(other) : std::nullopt;
  });
  replacer.recursivelyReplaceElementsIn(root, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

Value heddle::buildLane(ImplicitLocOpBuilder &builder) {
  return arith::IndexCastOp::create(
      builder, builder.getI32Type(),
      gpu::LaneIdOp::create(builder, IntegerAttr()));
}

Value heddle::buildBitcast(ImplicitLocOpBuilder &builder, Value value,
                           Type type) {
  return value.getType() == type
             ? value
             : LLVM::BitcastOp::create(builder, type, value);
}

Value heddle::getPointer(ImplicitLocOpBuilder &builder, Value buffer,
                         ValueRange indices, unsigned space) {
  return LLVM::AddrSpaceCastOp::create(
      builder, builder.getType<LLVM::LLVMPointerType>(space),
      BufferParts::split(builder, buffer).getAddress(builder, indices));
}

/// The elements of the rows of `matrix`, in registers of type `type`.
static SmallVector<Value> split(ImplicitLocOpBuilder &builder, Value matrix,
                                Type type) {
  auto shape = cast<VectorType>(matrix.getType());
  SmallVector<Value> registers;
  for (int64_t index = 0; index < shape.getDimSize(0); ++index) {
    Value row = vector::ExtractOp::create(builder, matrix, index);
    if (type != shape.getElementType())
      registers.push_back(buildBitcast(builder, row, type));
    for (int64_t column = 0;
         type == shape.getElementType() && column < shape.getDimSize(1);
         ++column)
      registers.push_back(vector::ExtractOp::create(builder, row, column));
  }
  return registers;
}

/// The inverse, from one register or a struct of them.
static Value join(ImplicitLocOpBuilder &builder, Value registers,
                  VectorType type) {
  auto several = dyn_cast<LLVM::LLVMStructType>(registers.getType());
  Value matrix = arith::ConstantOp::create(builder, builder.getZeroAttr(type));
  int64_t count = several ? static_cast<int64_t>(several.getBody().size()) : 1,
          columns = type.getDimSize(1);
  for (int64_t index = 0; index < count; ++index) {
    Value one = several
                    ? LLVM::ExtractValueOp::create(builder, registers, index)
                    : registers;
    matrix =
        count == type.getDimSize(0)
            ? vector::InsertOp::create(
                  builder,
                  buildBitcast(builder, one,
                               VectorType::get(columns, type.getElementType())),
                  matrix, index)
            : vector::InsertOp::create(
                  builder, one, matrix,
                  ArrayRef<int64_t>{index / columns, index % columns});
  }
  return matrix;
}

static Value expand(ImplicitLocOpBuilder &builder, nvgpu::MmaSyncOp op) {
  using NVVM::MMATypes;
  Type element = op.getMatrixA().getType().getElementType(),
       sum = op.getType().getElementType();
  if (element.isF32() && !op.getTf32Enabled())
    return nullptr;
  MMATypes kind = element.isF16()        ? MMATypes::f16
                  : element.isBF16()     ? MMATypes::bf16
                  : element.isF32()      ? MMATypes::tf32
                  : element.isF64()      ? MMATypes::f64
                  : element.isInteger(8) ? MMATypes::s8
                                         : MMATypes::s4;
  Type pair = VectorType::get(2, builder.getF16Type());
  Type operand = element.isF16()   ? pair
                 : element.isF64() ? element
                                   : builder.getI32Type();
  SmallVector<Value> a = split(builder, op.getMatrixA(), operand),
                     b = split(builder, op.getMatrixB(), operand),
                     c = split(builder, op.getMatrixC(),
                               sum.isF16() ? pair : sum);
  Value result = NVVM::MmaOp::create(
      builder,
      LLVM::LLVMStructType::getLiteral(
          builder.getContext(), llvm::to_vector(ValueRange(c).getTypes())),
      a, b, c, op.getMmaShapeAsArray(), std::nullopt,
      element.isInteger() ? std::optional(NVVM::MMAIntOverflow::wrapped)
                          : std::nullopt,
      std::array{kind, kind},
      std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
  return join(builder, result, op.getType());
}

static Value expand(ImplicitLocOpBuilder &builder, nvgpu::LdMatrixOp op) {
  Type type = builder.getI32Type();
  if (op.getNumTiles() > 1)
    type = LLVM::LLVMStructType::getLiteral(
        builder.getContext(), SmallVector<Type>(op.getNumTiles(), type));
  Value pointer = getPointer(builder, op.getSrcMemref(), op.getIndices(), 3);
  return join(
      builder,
      NVVM::LdMatrixOp::create(builder, type, pointer, op.getNumTiles(),
                               op.getTranspose() ? NVVM::MMALayout::col
                                                 : NVVM::MMALayout::row,
                               builder.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8),
                               NVVM::LdStMatrixEltType::B16),
      op.getType());
}

static void expand(ImplicitLocOpBuilder &builder, nvgpu::DeviceAsyncCopyOp op) {
  int64_t bits = op.getDst().getType().getElementTypeBitWidth();
  int64_t bytes = op.getDstElements().getSExtValue() * bits / 8;
  Value present = op.getSrcElements();
  if (present)
    present = arith::ShRUIOp::create(
        builder,
        arith::MulIOp::create(
            builder,
            arith::IndexCastOp::create(builder, builder.getI32Type(), present),
            buildInt(builder, bits, 32)),
        buildInt(builder, 3, 32));
  Value to = getPointer(builder, op.getDst(), op.getDstIndices(), 3),
        from = getPointer(builder, op.getSrc(), op.getSrcIndices(), 1);
  NVVM::CpAsyncOp::create(builder, to, from, bytes,
                          op.getBypassL1().value_or(false) && bytes == 16
                              ? NVVM::LoadCacheModifierKind::CG
                              : NVVM::LoadCacheModifierKind::CA,
                          present);
}

/// Lanes past the width take no part.
static SmallVector<Value> expand(ImplicitLocOpBuilder &builder,
                                 gpu::RotateOp op) {
  Value lane = buildLane(builder), width = buildInt(builder, op.getWidth(), 32);
  Value isValid =
      arith::CmpIOp::create(builder, arith::CmpIPredicate::ult, lane, width);
  Value source = arith::RemUIOp::create(
      builder,
      arith::AddIOp::create(builder, lane,
                            buildInt(builder, op.getOffset(), 32)),
      width);
  auto branch = scf::IfOp::create(
      builder, isValid,
      [&](OpBuilder &inner, Location loc) {
        scf::YieldOp::create(inner, loc,
                             gpu::ShuffleOp::create(inner, loc, op.getValue(),
                                                    source, width,
                                                    gpu::ShuffleMode::IDX)
                                 .getShuffleResult());
      },
      [&](OpBuilder &inner, Location loc) {
        scf::YieldOp::create(inner, loc, op.getValue());
      });
  return {branch.getResult(0), isValid};
}

/// Whether all threads of the launch that run `op` at all run it together, as
/// far as the author's control flow goes. Mapping's own was verified.
static bool isConvergent(Operation *op) {
  auto launch = op->getParentOfType<gpu::LaunchOp>();
  if (!launch)
    return isa<gpu::GPUFuncOp>(op->getParentOp()) &&
           op->getBlock()->isEntryBlock();
  Uniformity uniformity;
  gpu::KernelDim3 ids = launch.getThreadIds();
  for (Value id : {ids.x, ids.y, ids.z})
    uniformity.markVarying(id);
  launch.walk([&](Operation *other) {
    if (isa<gpu::ThreadIdOp, gpu::GlobalIdOp>(other) ||
        getContract(other).has(Contract::Varies) ||
        (other->getNumRegions() == 0 && !isMemoryEffectFree(other) &&
         !isa<memref::LoadOp>(other)))
      for (Value result : other->getResults())
        uniformity.markVarying(result);
  });
  for (; op != launch; op = op->getParentOp())
    if (!op->getBlock()->isEntryBlock() ||
        (op->getParentOp() != launch &&
         uniformity.diverges(op->getParentOp()) &&
         !isMadeByMapping(op->getParentOp())))
      return false;
  return true;
}

/// With the whole warp here, the first active lane is lane 0.
static Value expand(ImplicitLocOpBuilder &builder,
                    gpu::SubgroupBroadcastOp op) {
  Value value = op.getSrc();
  if (value.getType().isIndex())
    value = arith::IndexCastOp::create(builder, builder.getI64Type(), value);
  if (!getElementTypeOrSelf(value).isIntOrFloat())
    return nullptr;
  Value lane = op.getLane() ? op.getLane() : buildInt(builder, 0, 32);
  Value width = arith::IndexCastOp::create(
      builder, builder.getI32Type(),
      gpu::SubgroupSizeOp::create(builder, IntegerAttr()));
  value =
      gpu::ShuffleOp::create(builder, value, lane, width, gpu::ShuffleMode::IDX)
          .getShuffleResult();
  return op.getType().isIndex()
             ? arith::IndexCastOp::create(builder, op.getType(), value)
             : value;
}

LogicalResult heddle::expandWarpOps(ModuleOp module) {
  IRRewriter rewriter(module.getContext());
  bool hasTokens = false;
  WalkResult result = module.walk([&](Operation *op) -> WalkResult {
    if ((!isa_and_present<nvgpu::NVGPUDialect>(op->getDialect()) &&
         !isa<gpu::RotateOp, gpu::SubgroupBroadcastOp>(op)) ||
        isa<nvgpu::TmaCreateDescriptorOp, nvgpu::TmaAsyncLoadOp,
            nvgpu::TmaAsyncStoreOp>(op))
      return success();
    if (isa<gpu::SubgroupBroadcastOp>(op) && !isConvergent(op))
      return emitError(op->getLoc())
             << "this broadcast needs its whole warp, and the control flow "
                "around it may differ between lanes; move it out, or use "
                "nvvm.shfl.sync with a mask";
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    using Values = SmallVector<Value>;
    // A token only ties ops together, which their order does too.
    auto token = [&] {
      hasTokens = true;
      return Values(op->getNumResults(), buildInt(builder, 0, 32));
    };
    Values results =
        llvm::TypeSwitch<Operation *, Values>(op)
            .Case<nvgpu::MmaSyncOp, nvgpu::LdMatrixOp,
                  gpu::SubgroupBroadcastOp>(
                [&](auto one) { return Values{expand(builder, one)}; })
            .Case([&](gpu::RotateOp rotate) { return expand(builder, rotate); })
            .Case([&](nvgpu::DeviceAsyncCopyOp copy) {
              expand(builder, copy);
              return token();
            })
            .Case([&](nvgpu::DeviceAsyncCreateGroupOp) {
              NVVM::CpAsyncCommitGroupOp::create(builder);
              return token();
            })
            .Case([&](nvgpu::DeviceAsyncWaitOp wait) {
              NVVM::CpAsyncWaitGroupOp::create(builder,
                                               wait.getNumGroups().value_or(0));
              return token();
            })
            .Default([](Operation *) { return Values{nullptr}; });
    if (llvm::is_contained(results, nullptr))
      return emitError(op->getLoc())
             << "cannot generate code for this '" << op->getName()
             << "'; write it with nvvm ops";
    rewriter.replaceOp(op, results);
    return success();
  });
  if (hasTokens)
    retype(module, [&](Type type) {
      return isa<nvgpu::DeviceAsyncTokenType>(type) ? rewriter.getI32Type()
                                                    : Type();
    });
  return failure(result.wasInterrupted());
}
