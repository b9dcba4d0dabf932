// A GPU takes two instructions for each 64-bit one. LLVM narrows divisions, and
// back ends drop high halves that nothing reads; comparisons keep those alive.

#include "Stages.h"
#include "llvm/Analysis/ScalarEvolution.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"

using namespace llvm;

void heddle::narrowComparisons(Function &function, ScalarEvolution &ranges) {
  // Sign extension keeps both the signed and the unsigned order.
  auto fits = [&](Value *value) {
    return value->getType()->isIntegerTy(64) &&
           ranges.getSignedRange(ranges.getSCEV(value)).getMinSignedBits() <=
               32;
  };
  SmallVector<Instruction *> narrow;
  for (Instruction &instruction : instructions(function))
    if (isa<ICmpInst>(instruction) && all_of(instruction.operands(), fits))
      narrow.push_back(&instruction);
  for (Instruction *comparison : narrow) {
    IRBuilder<> builder(comparison);
    for (Use &operand : comparison->operands())
      operand.set(builder.CreateTrunc(operand, builder.getInt32Ty()));
  }
}
