// Retargets LLVM IR for NVPTX to the CPU device.

#include "Codegen/Stages.h"
#include "heddle/Runtime/Abi.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Support/NVPTXAddrSpace.h"

using namespace llvm;
using namespace heddle;

/// A runtime function whose result is fixed for the life of a thread.
static FunctionCallee declareConstant(Module &module, StringRef name,
                                      FunctionType *type) {
  FunctionCallee callee = module.getOrInsertFunction(name, type);
  auto *function = cast<Function>(callee.getCallee());
  function->setDoesNotAccessMemory();
  function->setDoesNotThrow();
  function->setWillReturn();
  return callee;
}

static std::optional<int> findRegister(StringRef name) {
  if (!name.consume_front("llvm.nvvm.read.ptx.sreg."))
    return std::nullopt;
  if (name == "laneid")
    return runtime::LaneId;
  auto [base, axis] = name.split('.');
  std::optional<int> first = StringSwitch<std::optional<int>>(base)
                                 .Case("tid", runtime::ThreadId)
                                 .Case("ntid", runtime::BlockSize)
                                 .Case("ctaid", runtime::BlockId)
                                 .Case("nctaid", runtime::GridSize)
                                 .Default(std::nullopt);
  return first ? std::optional(*first + (axis.front() - 'x')) : std::nullopt;
}

/// What computes the libdevice function `name`, if the C library does not.
static Value *expandMath(IRBuilder<> &builder, StringRef name, CallInst &call) {
  Value *x = call.getArgOperand(0);
  auto classify = [&](FPClassTest test) {
    return builder.CreateZExt(builder.createIsFPClass(x, test), call.getType());
  };
  if (name.starts_with("rsqrt"))
    return builder.CreateFDiv(ConstantFP::get(x->getType(), 1),
                              builder.CreateUnaryIntrinsic(Intrinsic::sqrt, x));
  if (name.starts_with("powi"))
    return builder.CreateBinaryIntrinsic(
        Intrinsic::pow, x,
        builder.CreateSIToFP(call.getArgOperand(1), x->getType()));
  if (name == "fdividef")
    return builder.CreateFDiv(x, call.getArgOperand(1));
  if (name.starts_with("isnan"))
    return classify(fcNan);
  if (name.starts_with("isinf"))
    return classify(fcInf);
  return name.contains("finite") ? classify(fcFinite) : nullptr;
}

static void
replaceCalls(Function &callee,
             function_ref<Value *(IRBuilder<> &, CallInst &)> build) {
  for (User *user : make_early_inc_range(callee.users())) {
    auto *call = cast<CallInst>(user);
    IRBuilder<> builder(call);
    if (Value *result = build(builder, *call)) {
      call->replaceAllUsesWith(result);
      call->eraseFromParent();
    }
  }
}

/// Lets the checker's tests of indices fold. The kernel's own promises about
/// its launch could be false, and so hide a fault.
static void boundIds(Function &kernel, const KernelInfo &info, Value *read) {
  for (Instruction &instruction : instructions(kernel)) {
    auto *call = dyn_cast<CallInst>(&instruction);
    if (!call || call->getCalledOperand() != read)
      continue;
    uint64_t which = cast<ConstantInt>(call->getArgOperand(0))->getZExtValue();
    for (auto [first, sizes] : {std::pair(runtime::ThreadId, info.maxBlock),
                                std::pair(runtime::BlockId, info.maxGrid)})
      if (uint64_t axis = which - first; axis < sizes.size())
        call->addRangeRetAttr({APInt(32, 0), APInt(32, sizes[axis])});
  }
}

/// Moves the workgroup variables that `kernel` uses into the block's memory,
/// with the dynamic part last.
static void placeWorkgroup(Function &kernel, int64_t staticBytes) {
  Module &module = *kernel.getParent();
  IRBuilder<> builder(&*kernel.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  for (auto [global, offset] : layOutShared(kernel).variables) {
    Value *base = builder.CreateCall(
        declareConstant(module, "heddleCpuWorkgroup",
                        FunctionType::get(builder.getPtrTy(), false)));
    Value *address = builder.CreateAddrSpaceCast(
        builder.CreateConstGEP1_64(builder.getInt8Ty(), base,
                                   global->isDeclaration() ? staticBytes
                                                           : offset),
        global->getType());
    global->replaceUsesWithIf(address, [&](Use &use) {
      auto *user = dyn_cast<Instruction>(use.getUser());
      return user && user->getFunction() == &kernel;
    });
  }
}

/// A coroutine's frame has room only for what is allocated once, at its start.
static void placeAllocas(Function &kernel) {
  for (Instruction &instruction : make_early_inc_range(instructions(kernel))) {
    // Nothing is left for it to release, and a thread resumes on another stack.
    if (auto *call = dyn_cast<CallInst>(&instruction);
        call && call->getIntrinsicID() == Intrinsic::stackrestore) {
      call->eraseFromParent();
      continue;
    }
    auto *alloca = dyn_cast<AllocaInst>(&instruction);
    if (!alloca || alloca->isStaticAlloca())
      continue;
    IRBuilder<> builder(alloca);
    Value *bytes = builder.CreateMul(
        builder.CreateZExtOrTrunc(alloca->getArraySize(), builder.getInt64Ty()),
        builder.getInt64(kernel.getDataLayout().getTypeAllocSize(
            alloca->getAllocatedType())));
    Value *memory = builder.CreateCall(
        kernel.getParent()->getOrInsertFunction(
            "heddleCpuAllocate", builder.getPtrTy(), builder.getInt64Ty()),
        bytes);
    alloca->replaceAllUsesWith(
        builder.CreateAddrSpaceCast(memory, alloca->getType()));
    alloca->eraseFromParent();
  }
}

mlir::LogicalResult heddle::finishForCpu(Module &kernels, mlir::Location loc,
                                         ArrayRef<KernelInfo> infos) {
  Type *word = Type::getInt32Ty(kernels.getContext());
  FunctionCallee read = declareConstant(kernels, "heddleCpuRead",
                                        FunctionType::get(word, word, false));
  redirect(kernels, "malloc", "heddleCpuAllocate");
  redirect(kernels, "free", "heddleCpuFree");
  for (Function &function : make_early_inc_range(kernels)) {
    StringRef name = function.getName();
    if (std::optional<int> which = findRegister(name)) {
      replaceCalls(function, [&](IRBuilder<> &builder, CallInst &) {
        return builder.CreateCall(read, builder.getInt32(*which));
      });
    } else if (function.getIntrinsicID() == Intrinsic::fma &&
               function.getReturnType()->getScalarSizeInBits() == 16) {
      // LLVM would round these twice, by way of float.
      replaceCalls(function, [](IRBuilder<> &builder, CallInst &call) {
        Type *wide = call.getType()->getWithNewType(builder.getDoubleTy());
        auto widen = [&](unsigned index) {
          return builder.CreateFPExt(call.getArgOperand(index), wide);
        };
        Value *a = widen(0), *b = widen(1), *c = widen(2);
        return builder.CreateFPTrunc(
            builder.CreateFAdd(builder.CreateFMul(a, b), c), call.getType());
      });
    } else if (name.starts_with("llvm.nvvm.")) {
      return mlir::emitError(loc) << "the CPU device cannot run '" << name
                                  << "'; run this program on a GPU";
    } else if (name.consume_front("__nv_")) {
      name.consume_front("fast_");
      replaceCalls(function, [&](IRBuilder<> &builder, CallInst &call) {
        return expandMath(builder, name, call);
      });
      redirect(kernels, function.getName(), name.str());
    } else {
      function.setCallingConv(CallingConv::C);
    }
  }

  for (const KernelInfo &info : infos) {
    Function &kernel = *kernels.getFunction(info.name);
    placeWorkgroup(kernel, info.staticWorkgroupBytes);
    placeAllocas(kernel);
    boundIds(kernel, info, read.getCallee());
    makeResumable(kernel);
  }

  // Only a kernel's own body can suspend, or see its workgroup memory.
  auto isStray = [&](const User *user) {
    const auto *instruction = dyn_cast<Instruction>(user);
    return instruction && !instruction->getFunction()->isPresplitCoroutine();
  };
  Function *wait = kernels.getFunction("heddleCpuWait");
  bool strays = wait && any_of(wait->users(), isStray);
  for (GlobalVariable &global : make_early_inc_range(kernels.globals())) {
    global.removeDeadConstantUsers();
    if (global.getAddressSpace() != NVPTXAS::ADDRESS_SPACE_SHARED)
      continue;
    strays |= !global.use_empty();
    if (global.use_empty())
      global.eraseFromParent();
  }
  if (strays)
    return mlir::emitError(loc)
           << "the CPU device cannot run a barrier, a shuffle or a workgroup "
              "global in a function that cannot be inlined; move it to the "
              "kernel";
  return mlir::success();
}
