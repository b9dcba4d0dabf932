// What ROCDL's lowering leaves to ROCm's libraries. Only the harder math
// functions need one installed.

#include "Codegen/Stages.h"
#include "mlir/Target/LLVM/ROCDL/Utils.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicsAMDGPU.h"
#include "llvm/Support/Path.h"

using namespace llvm;
using namespace heddle;

/// Starts an internal body for the declaration `function`.
static BasicBlock *define(Function &function) {
  function.setLinkage(GlobalValue::InternalLinkage);
  return BasicBlock::Create(function.getContext(), "", &function);
}

/// Reads a size from the hidden kernel arguments of code object version 5 on.
static void defineSize(Module &module, StringRef name, unsigned offset,
                       unsigned bits) {
  Function *function = module.getFunction(name);
  if (!function)
    return;
  IRBuilder<> builder(define(*function));
  Type *type = builder.getIntNTy(bits);
  Value *sizes = builder.CreateConstGEP1_64(
      builder.getInt8Ty(),
      builder.CreateIntrinsic(Intrinsic::amdgcn_implicitarg_ptr, {}), offset);
  Value *size = builder.CreateLoad(
      type, builder.CreateGEP(type, sizes, function->getArg(0)));
  builder.CreateRet(builder.CreateZExt(size, function->getReturnType()));
}

/// Defines the math function if the back end has an accurate expansion of it.
static void defineMath(Function &function) {
  StringRef name = function.getName();
  if (!name.consume_front("__ocml_"))
    return;
  name = name.rsplit('_').first;
  Intrinsic::ID id = StringSwitch<Intrinsic::ID>(name)
                         .Case("fabs", Intrinsic::fabs)
                         .Case("floor", Intrinsic::floor)
                         .Case("ceil", Intrinsic::ceil)
                         .Cases({"sqrt", "rsqrt"}, Intrinsic::sqrt)
                         .Default(Intrinsic::not_intrinsic);
  Type *type = function.getReturnType();
  if (!id && !type->isDoubleTy())
    id = StringSwitch<Intrinsic::ID>(name)
             .Case("exp", Intrinsic::exp)
             .Case("exp2", Intrinsic::exp2)
             .Case("log", Intrinsic::log)
             .Case("log2", Intrinsic::log2)
             .Case("log10", Intrinsic::log10)
             .Default(Intrinsic::not_intrinsic);
  if (!id)
    return;
  IRBuilder<> builder(define(function));
  Value *result = builder.CreateUnaryIntrinsic(id, function.getArg(0));
  builder.CreateRet(name == "rsqrt"
                        ? builder.CreateFDiv(ConstantFP::get(type, 1), result)
                        : result);
}

/// A thread's stack has an address space of its own here.
static void moveStack(Function &function) {
  unsigned space = function.getDataLayout().getAllocaAddrSpace();
  for (Instruction &instruction :
       make_early_inc_range(instructions(function))) {
    auto *old = dyn_cast<AllocaInst>(&instruction);
    if (!old || old->getAddressSpace() == space)
      continue;
    IRBuilder<> builder(old);
    AllocaInst *moved = builder.CreateAlloca(old->getAllocatedType(), space,
                                             old->getArraySize());
    moved->setAlignment(old->getAlign());
    old->replaceAllUsesWith(builder.CreateAddrSpaceCast(moved, old->getType()));
    old->eraseFromParent();
  }
}

/// Gives the library's switches the values that keep it exact.
static void setSwitches(Module &module, const heddle::Target &target) {
  for (GlobalVariable &global : module.globals()) {
    StringRef name = global.getName();
    if (!global.isDeclaration() || !name.consume_front("__oclc_"))
      continue;
    unsigned chip = 0;
    (void)target.name.drop_front(3).getAsInteger(10, chip);
    unsigned value =
        StringSwitch<unsigned>(name)
            .Case("ISA_version",
                  chip / 100 * 1000 + chip / 10 % 10 * 100 + chip % 10)
            .Case("ABI_version", 600)
            .Cases({"correctly_rounded_sqrt32", "wavefrontsize64"}, 1)
            .Default(0);
    global.setInitializer(ConstantInt::get(global.getValueType(), value));
    global.setConstant(true);
    global.setLinkage(GlobalValue::InternalLinkage);
  }
}

LogicalResult heddle::linkForAmd(Module &kernels, const heddle::Target &target,
                                 mlir::Location loc) {
  defineSize(kernels, "__ockl_get_num_groups", 0, 32);
  defineSize(kernels, "__ockl_get_local_size", 12, 16);
  std::string missing;
  for (Function &function : kernels) {
    moveStack(function);
    defineMath(function);
    if (!function.isDeclaration())
      continue;
    if (function.getName().starts_with("__ockl_"))
      return mlir::emitError(loc)
             << "kernels for " << target.name
             << " cannot print or assert; remove those ops";
    if (function.getName().starts_with("__ocml_"))
      missing = function.getName();
  }
  if (missing.empty())
    return success();
  SmallString<128> path = mlir::ROCDL::getROCMPath();
  sys::path::append(path, "amdgcn/bitcode/ocml.bc");
  if (!linkLibrary(kernels, path))
    return mlir::emitError(loc)
           << "a kernel needs " << missing
           << " from ROCm's device library, which cannot be read from " << path
           << "; install it and set ROCM_PATH";
  setSwitches(kernels, target);
  return success();
}
