#include "Codegen/Stages.h"
#include "heddle/Runtime/Device.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace llvm;

static SmallVector<Instruction *> findWaits(Function &function) {
  SmallVector<Instruction *> waits;
  for (Instruction &instruction : instructions(function))
    if (auto *call = dyn_cast<CallInst>(&instruction))
      if (call->getCalledOperand()->getName() == "heddleCpuWait")
        waits.push_back(call);
  return waits;
}

static CallInst *callKernel(IRBuilder<> &builder, Function &kernel,
                            Value *arguments) {
  SmallVector<Value *> values;
  for (Argument &parameter : kernel.args()) {
    Value *slot = builder.CreateConstGEP1_64(builder.getPtrTy(), arguments,
                                             parameter.getArgNo());
    values.push_back(builder.CreateLoad(
        parameter.getType(), builder.CreateLoad(builder.getPtrTy(), slot)));
  }
  return builder.CreateCall(&kernel, values);
}

/// A function of the argument array that runs `kernel` up to its first wait,
/// and returns the handle to resume it by.
static Function *makeCoroutine(Function &kernel) {
  Module &module = *kernel.getParent();
  LLVMContext &context = module.getContext();
  PointerType *pointer = PointerType::getUnqual(context);
  Function *start = Function::Create(FunctionType::get(pointer, pointer, false),
                                     GlobalValue::InternalLinkage,
                                     kernel.getName() + ".start", module);
  start->setPresplitCoroutine();
  IRBuilder<> builder(BasicBlock::Create(context, "", start));
  Value *null = ConstantPointerNull::get(pointer);
  Value *none = ConstantTokenNone::get(context);
  Value *id = builder.CreateIntrinsic(
      Intrinsic::coro_id,
      {builder.getInt32(heddle::runtime::kAlignment), null, null, null});
  Value *frame = builder.CreateCall(
      module.getOrInsertFunction("heddleCpuFrame", pointer,
                                 builder.getInt64Ty()),
      builder.CreateIntrinsic(Intrinsic::coro_size, builder.getInt64Ty(), {}));
  Value *handle = builder.CreateIntrinsic(Intrinsic::coro_begin, {id, frame});
  CallInst *call = callKernel(builder, kernel, start->getArg(0));
  BasicBlock *leave = BasicBlock::Create(context, "leave", start);
  builder.CreateBr(leave);
  builder.SetInsertPoint(leave);
  builder.CreateIntrinsic(Intrinsic::coro_end,
                          {handle, builder.getFalse(), none});
  builder.CreateRet(handle);

  InlineFunctionInfo info;
  InlineFunction(*call, info, /*MergeAttributes=*/false, nullptr,
                 /*InsertLifetime=*/false);
  for (Instruction *wait : findWaits(*start)) {
    BasicBlock *before = wait->getParent();
    BasicBlock *after = before->splitBasicBlock(wait->getNextNode());
    before->getTerminator()->eraseFromParent();
    builder.SetInsertPoint(before);
    Value *outcome = builder.CreateIntrinsic(Intrinsic::coro_suspend,
                                             {none, builder.getFalse()});
    builder.CreateSwitch(outcome, leave)->addCase(builder.getInt8(0), after);
  }
  return start;
}

void heddle::makeResumable(Function &kernel) {
  LLVMContext &context = kernel.getContext();
  PointerType *pointer = PointerType::getUnqual(context);
  Function *entry = Function::Create(
      FunctionType::get(Type::getVoidTy(context), {pointer, pointer}, false),
      GlobalValue::ExternalLinkage, "", kernel.getParent());
  entry->takeName(&kernel);
  kernel.setName(entry->getName() + ".thread");
  kernel.setLinkage(GlobalValue::InternalLinkage);
  IRBuilder<> builder(BasicBlock::Create(context, "", entry));
  if (findWaits(kernel).empty()) {
    callKernel(builder, kernel, entry->getArg(0));
    builder.CreateRetVoid();
    return;
  }

  BasicBlock *begin = BasicBlock::Create(context, "begin", entry);
  BasicBlock *resume = BasicBlock::Create(context, "resume", entry);
  Value *handle = builder.CreateLoad(pointer, entry->getArg(1));
  builder.CreateCondBr(builder.CreateIsNull(handle), begin, resume);
  builder.SetInsertPoint(begin);
  builder.CreateStore(
      builder.CreateCall(makeCoroutine(kernel), entry->getArg(0)),
      entry->getArg(1));
  builder.CreateRetVoid();
  builder.SetInsertPoint(resume);
  builder.CreateIntrinsic(Intrinsic::coro_resume, handle);
  builder.CreateRetVoid();
  kernel.eraseFromParent();
}
