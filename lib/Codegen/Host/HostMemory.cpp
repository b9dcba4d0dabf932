#include "Codegen/Stages.h"
#include "heddle/Analysis/Access.h"
#include "heddle/Codegen/RuntimeCalls.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace heddle;

bool heddle::isOnDevice(Operation *op) {
  return op->getParentOfType<gpu::LaunchOp>() ||
         op->getParentOfType<gpu::GPUModuleOp>();
}

static Value buildNoToken(OpBuilder &builder, Location loc) {
  builder.getContext()->loadDialect<LLVM::LLVMDialect>();
  Value nothing = LLVM::ZeroOp::create(
      builder, loc, builder.getType<LLVM::LLVMPointerType>());
  return UnrealizedConversionCastOp::create(
             builder, loc, builder.getType<gpu::AsyncTokenType>(), nothing)
      .getResult(0);
}

/// The caller's stream takes their place.
void heddle::dropTokenParameters(func::FuncOp entry) {
  auto find = [](TypeRange types) {
    BitVector tokens;
    for (Type type : types)
      tokens.push_back(isa<gpu::AsyncTokenType>(type));
    return tokens;
  };
  BitVector arguments = find(entry.getArgumentTypes()),
            results = find(entry.getResultTypes());
  if ((arguments.none() && results.none()) ||
      !entry.symbolKnownUseEmpty(entry->getParentOp()))
    return;
  auto builder = OpBuilder::atBlockBegin(&entry.front());
  for (unsigned index : arguments.set_bits())
    entry.getArgument(index).replaceAllUsesWith(
        buildNoToken(builder, entry.getLoc()));
  for (auto exit : entry.getOps<func::ReturnOp>())
    exit->eraseOperands(results);
  (void)entry.eraseArguments(arguments);
  (void)entry.eraseResults(results);
}

/// Running everything in order on one stream honours every token.
static void dropTokens(IRRewriter &rewriter, ModuleOp module) {
  module.walk([&](gpu::AsyncOpInterface op) {
    if (Value token = op.getAsyncToken(); token && !token.use_empty()) {
      rewriter.setInsertionPoint(op);
      token.replaceAllUsesWith(buildNoToken(rewriter, op.getLoc()));
    }
  });
}

static void lowerGpuOp(IRRewriter &rewriter, Operation *op) {
  Location loc = op->getLoc();
  rewriter.setInsertionPoint(op);
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](gpu::AllocOp alloc) {
        alloc.getMemref().replaceAllUsesWith(memref::AllocOp::create(
            rewriter, loc, alloc.getType(), alloc.getDynamicSizes(),
            alloc.getSymbolOperands()));
      })
      .Case([&](gpu::DeallocOp dealloc) {
        memref::DeallocOp::create(rewriter, loc, dealloc.getMemref());
      })
      .Case([&](gpu::MemcpyOp copy) {
        memref::CopyOp::create(rewriter, loc, copy.getSrc(), copy.getDst());
      })
      .Case([&](gpu::MemsetOp set) {
        linalg::FillOp::create(rewriter, loc, set.getValue(), set.getDst());
      });
  rewriter.eraseOp(op);
}

/// Outlining would give each kernel a copy of its own of a global.
static void hoistGlobal(memref::GetGlobalOp global) {
  auto launch = global->getParentOfType<gpu::LaunchOp>();
  if (launch && !isKernelMemory(global.getType()))
    global->moveBefore(launch);
}

/// A stack buffer that a kernel or a copy may see must be on the device.
static void promoteAlloca(IRRewriter &rewriter, memref::AllocaOp alloca) {
  if (llvm::all_of(alloca->getUsers(), [](Operation *user) {
        return isa<memref::LoadOp, memref::StoreOp>(user) && !isOnDevice(user);
      }))
    return;
  rewriter.setInsertionPoint(alloca);
  rewriter.replaceOpWithNewOp<memref::AllocOp>(alloca, alloca.getType(),
                                               alloca.getDynamicSizes(),
                                               alloca.getSymbolOperands());
}

/// MLIR allocates only buffers of the default layout.
template <typename AllocOp>
static void flatten(IRRewriter &rewriter, AllocOp alloc) {
  MemRefType type = alloc.getType();
  std::optional<int64_t> bytes = getBufferBytes(type);
  if (isOnDevice(alloc) || type.getLayout().isIdentity() || !bytes)
    return;
  rewriter.setInsertionPoint(alloc);
  Value flat = AllocOp::create(
      rewriter, alloc.getLoc(),
      MemRefType::get(*bytes / getElementBytes(type.getElementType()),
                      type.getElementType(), MemRefLayoutAttrInterface(),
                      type.getMemorySpace()),
      alloc.getAlignmentAttr());
  auto [strides, offset] = type.getStridesAndOffset();
  rewriter.replaceOpWithNewOp<memref::ReinterpretCastOp>(
      alloc, type, flat, offset, type.getShape(), strides);
}

bool heddle::isDeviceCopy(memref::CopyOp copy) {
  return !isOnDevice(copy) &&
         llvm::all_of(copy->getOperandTypes(), [](Type type) {
           auto buffer = dyn_cast<MemRefType>(type);
           return buffer && buffer.getLayout().isIdentity();
         });
}

static void copyOnDevice(memref::CopyOp copy) {
  ImplicitLocOpBuilder builder(copy.getLoc(), copy);
  BufferParts from = BufferParts::split(builder, copy.getSource());
  BufferParts to = BufferParts::split(builder, copy.getTarget());
  callRuntime(builder, "heddleCopyBuffer", nullptr,
              {to.getAddress(builder), from.getAddress(builder),
               from.getSpan(builder)});
  copy.erase();
}

void heddle::lowerHostMemory(ModuleOp module) {
  IRRewriter rewriter(module.getContext());
  dropTokens(rewriter, module);
  module.walk([&](Operation *op) {
    if (auto global = dyn_cast<memref::GetGlobalOp>(op))
      hoistGlobal(global);
    else if (auto alloc = dyn_cast<memref::AllocOp>(op))
      flatten(rewriter, alloc);
    else if (auto alloca = dyn_cast<memref::AllocaOp>(op))
      flatten(rewriter, alloca);
    else if (isa<gpu::AllocOp, gpu::DeallocOp, gpu::MemcpyOp, gpu::MemsetOp,
                 gpu::WaitOp, gpu::HostRegisterOp, gpu::HostUnregisterOp>(op))
      lowerGpuOp(rewriter, op);
  });
  module.walk([&](memref::AllocaOp alloca) {
    if (!isOnDevice(alloca))
      promoteAlloca(rewriter, alloca);
  });
}

void heddle::lowerDeviceCopies(ModuleOp module) {
  module.walk([&](memref::CopyOp copy) {
    if (isDeviceCopy(copy))
      copyOnDevice(copy);
  });
}
