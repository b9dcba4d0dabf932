#include "Codegen/Stages.h"
#include "heddle/runtime.h"
#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/DialectConversion.h"
#include "llvm/Analysis/CFG.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/NVPTXAddrSpace.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"

using namespace llvm;
using namespace heddle;

/// Sends each access that may be to device memory to the host's copy of that.
static void mirrorAccesses(Function &function) {
  splitMaskedAccesses(function);

  Module &module = *function.getParent();
  for (Instruction &instruction : instructions(function)) {
    if (!isa<LoadInst, StoreInst, AtomicRMWInst, AtomicCmpXchgInst>(
            instruction))
      continue;
    Use &address =
        instruction.getOperandUse(isa<StoreInst>(instruction) ? 1 : 0);
    if (isa<AllocaInst>(getUnderlyingObject(address)))
      continue;
    IRBuilder<> builder(&instruction);
    Type *pointer = builder.getPtrTy(), *word = builder.getInt64Ty();
    Value *mirror = builder.CreateCall(
        module.getOrInsertFunction("heddleHostAccess", pointer, pointer, word,
                                   word),
        {builder.CreateAddrSpaceCast(address, pointer),
         builder.getInt64(module.getDataLayout().getTypeStoreSize(
             instruction.getAccessType())),
         builder.getInt64(!isa<LoadInst>(instruction))});
    address.set(builder.CreateAddrSpaceCast(mirror, address->getType()));
  }
}

/// The lowering of a branch or a loop moves all that follows it in its block,
/// and keeps a record of each move. In a long function, that is quadratic.
static void endBlocksAtRegions(mlir::func::FuncOp function) {
  SmallVector<mlir::Operation *> ends;
  for (mlir::Operation &op : function.getOps())
    if (op.getNumRegions() != 0)
      ends.push_back(&op);
  for (mlir::Operation *op : reverse(ends)) {
    mlir::Block *rest = op->getBlock()->splitBlock(op->getNextNode());
    auto builder = mlir::OpBuilder::atBlockEnd(op->getBlock());
    mlir::cf::BranchOp::create(builder, op->getLoc(), rest);
  }
}

mlir::LogicalResult heddle::lowerHost(mlir::ModuleOp module) {
  for (auto global :
       make_early_inc_range(module.getOps<mlir::memref::GlobalOp>()))
    if (isWorkgroupMemory(global.getType()) &&
        global.symbolKnownUseEmpty(module))
      global.erase();
  // These promises are of use to kernels, and the body has checked them.
  for (auto function : module.getOps<mlir::func::FuncOp>())
    function.removeArgAttrsAttr();
  mlir::AttrTypeReplacer spaces;
  spaces.addReplacement([](mlir::gpu::AddressSpaceAttr space) {
    // The numbers that the descriptors built so far assume.
    using Space = mlir::gpu::AddressSpace;
    return mlir::Builder(space.getContext())
        .getI64IntegerAttr(space.getValue() == Space::Global
                               ? NVPTXAS::ADDRESS_SPACE_GLOBAL
                           : space.getValue() == Space::Workgroup
                               ? NVPTXAS::ADDRESS_SPACE_SHARED
                               : NVPTXAS::ADDRESS_SPACE_GENERIC);
  });
  spaces.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true,
                                      /*replaceLocs=*/false,
                                      /*replaceTypes=*/true);
  lowerAsserts(module);
  module.walk(lowerPrint);
  // The lowering to LLVM would expand these, and lose all accuracy near 0.
  mlir::RewritePatternSet patterns(module.getContext());
  mlir::populateMathToLibmConversionPatterns(patterns);
  mlir::ConversionTarget target(*module.getContext());
  target.markUnknownOpDynamicallyLegal([](mlir::Operation *op) {
    return !isa<mlir::math::ExpM1Op, mlir::math::Log1pOp>(op);
  });
  if (failed(applyPartialConversion(module, target, std::move(patterns))) ||
      failed(runPasses(module,
                       "expand-strided-metadata,lower-affine,arith-expand")))
    return failure();
  for (auto function : module.getOps<mlir::func::FuncOp>())
    endBlocksAtRegions(function);
  return runPasses(module, "convert-scf-to-cf,convert-math-to-llvm,"
                           "convert-math-to-libm,convert-to-llvm,"
                           "reconcile-unrealized-casts");
}

std::unique_ptr<Module> heddle::translateHost(mlir::ModuleOp module,
                                              const CompileOptions &options,
                                              LLVMContext &context) {
  std::unique_ptr<Module> host = translate(module, context);
  if (!host)
    return nullptr;
  redirect(*host, "malloc", "heddleNewBuffer");
  redirect(*host, "free", "heddleDeleteBuffer");
  for (Function &function : *host) {
    if (function.isDeclaration())
      continue;
    if (function.getName() != kBodySymbol) {
      function.setLinkage(GlobalValue::InternalLinkage);
      function.setComdat(nullptr);
      if (!options.sharesMemory)
        mirrorAccesses(function);
    }
  }
  translateGlobals(module, *host);
  return host;
}

static void pollInLoops(Function &function) {
  SmallVector<std::pair<const BasicBlock *, const BasicBlock *>> edges;
  FindFunctionBackedges(function, edges);
  Module &module = *function.getParent();
  for (auto [latch, header] : edges) {
    IRBuilder<> builder(const_cast<BasicBlock *>(latch)->getTerminator());
    Value *flag = builder.CreateLoad(
        builder.getInt32Ty(),
        module.getOrInsertGlobal("heddleInterrupted", builder.getInt32Ty()),
        /*isVolatile=*/true);
    builder.SetInsertPoint(SplitBlockAndInsertIfThen(
        builder.CreateIsNotNull(flag), builder.GetInsertPoint(),
        /*Unreachable=*/true));
    builder.CreateCall(
        module.getOrInsertFunction("heddleInterrupt", builder.getVoidTy()));
  }
}

/// LLVM calls these to round to bf16, and libgcc has them only from GCC 13 on.
static constexpr StringLiteral kRounding = R"(
define weak hidden bfloat @__truncsfbf2(float %x) {
  %bits = bitcast float %x to i32
  %high = lshr i32 %bits, 16
  %odd = and i32 %high, 1
  %bias = add i32 %odd, 32767
  %sum = add i32 %bits, %bias
  %rounded = lshr i32 %sum, 16
  %isnan = fcmp uno float %x, %x
  %chosen = select i1 %isnan, i32 32704, i32 %rounded
  %short = trunc i32 %chosen to i16
  %result = bitcast i16 %short to bfloat
  ret bfloat %result
}
define weak hidden bfloat @__truncdfbf2(double %x) {
  %single = fptrunc double %x to float
  ; Rounding to odd keeps the second rounding right.
  %back = fpext float %single to double
  %size = call double @llvm.fabs.f64(double %x)
  %rounded = call double @llvm.fabs.f64(double %back)
  %isover = fcmp ogt double %rounded, %size
  %isinexact = fcmp one double %rounded, %size
  %over = zext i1 %isover to i32
  %sticky = zext i1 %isinexact to i32
  %bits = bitcast float %single to i32
  %down = sub i32 %bits, %over
  %odd = or i32 %down, %sticky
  %kept = bitcast i32 %odd to float
  %result = call bfloat @__truncsfbf2(float %kept)
  ret bfloat %result
})";

static bool usesBfloat(const Module &module) {
  return any_of(module, [](const Function &function) {
    return any_of(instructions(function), [](const Instruction &instruction) {
      return instruction.getType()->getScalarType()->isBFloatTy();
    });
  });
}

/// Builds the `runtime::Program`, field by field.
static void addProgram(CompiledProgram &program,
                       const CompileOptions &options) {
  Module &module = *program.host;
  IRBuilder<> builder(module.getContext());
  Constant *null = ConstantPointerNull::get(builder.getPtrTy());
  auto addText = [&](StringRef text) -> Constant * {
    return builder.CreateGlobalString(text, "", 0, &module);
  };
  SmallVector<Constant *> kernels;
  for (const KernelInfo &kernel : program.kernels)
    kernels.push_back(ConstantStruct::getAnon(
        {addText(kernel.name),
         options.forCpu ? module.getFunction(kernel.name) : null,
         builder.getInt64(kernel.staticWorkgroupBytes)}));
  auto addVariable = [&](Constant *value, GlobalValue::LinkageTypes linkage,
                         StringRef name) {
    return new GlobalVariable(module, value->getType(), /*isConstant=*/false,
                              linkage, value, name);
  };
  addVariable(
      ConstantStruct::getAnon(
          {builder.getInt64(options.forCpu ? HeddleDeviceCpu
                                           : HeddleDeviceCuda),
           builder.getInt64(options.target->warpSize),
           options.forCpu ? null : addText(program.assembly),
           addVariable(ConstantStruct::getAnon(module.getContext(), kernels),
                       GlobalValue::InternalLinkage, "heddle_kernels"),
           module.getFunction(kBodySymbol), null}),
      GlobalValue::ExternalLinkage, kProgramSymbol);
}

void heddle::finishHost(CompiledProgram &program,
                        const CompileOptions &options) {
  Module &module = *program.host;
  for (GlobalObject &object : module.global_objects())
    if (!object.isDeclaration())
      object.setLinkage(GlobalValue::InternalLinkage);
  for (Function &function : module)
    if (options.interruptible && !function.isDeclaration())
      pollInLoops(function);
  if (usesBfloat(module)) {
    SMDiagnostic error;
    Linker::linkModules(
        module, parseAssemblyString(kRounding, error, module.getContext()));
  }
  addProgram(program, options);
}
