#include "Partition.h"
#include "heddle/IR/Heddle.h"
#include "heddle/Mapping/Inlining.h"
#include "llvm/ADT/MapVector.h"
#include <unordered_map>

using namespace mlir;
using namespace heddle;

bool heddle::isKernelFunction(Operation *op) {
  return isa<func::FuncOp>(op) && op->hasAttr(kKernelAttrName);
}

/// All that a function says of itself, but for its name.
static DictionaryAttr describe(func::FuncOp kernel) {
  NamedAttrList attributes(kernel->getAttrs());
  attributes.erase(kernel.getSymNameAttrName());
  return attributes.getDictionary(kernel.getContext());
}

static size_t hash(func::FuncOp kernel) {
  llvm::hash_code code = hash_value(Attribute(describe(kernel)));
  kernel.getBody().walk([&](Operation *op) {
    code =
        llvm::hash_combine(code, OperationEquivalence::computeHash(
                                     op, OperationEquivalence::ignoreHashValue,
                                     OperationEquivalence::ignoreHashValue,
                                     OperationEquivalence::IgnoreLocations));
  });
  return code;
}

void heddle::mergeKernels(ModuleOp module) {
  std::unordered_map<size_t, SmallVector<func::FuncOp, 1>> distinct;
  DenseMap<StringAttr, func::FuncOp> replacements;
  for (auto kernel :
       llvm::make_early_inc_range(module.getOps<func::FuncOp>())) {
    if (!isKernelFunction(kernel) || !kernel.isPrivate())
      continue;
    auto &rivals = distinct[hash(kernel)];
    auto *same = llvm::find_if(rivals, [&](func::FuncOp rival) {
      return describe(rival) == describe(kernel) &&
             OperationEquivalence::isRegionEquivalentTo(
                 &rival.getBody(), &kernel.getBody(),
                 OperationEquivalence::IgnoreLocations);
    });
    if (same == rivals.end()) {
      rivals.push_back(kernel);
      continue;
    }
    replacements[kernel.getSymNameAttr()] = *same;
    kernel.erase();
  }
  module.walk([&](func::CallOp call) {
    if (func::FuncOp kept = replacements.lookup(call.getCalleeAttr().getAttr());
        kept && call->getParentOfType<ModuleOp>() == module)
      call.setCallee(kept.getSymName());
  });
}

void heddle::inlineKernels(ModuleOp module, bool all) {
  DenseMap<Attribute, int64_t> calls;
  module.walk([&](func::CallOp call) { ++calls[call.getCalleeAttr()]; });
  inlineCalls(module, [&](func::CallOp call, func::FuncOp callee) {
    return isKernelFunction(callee) &&
           (all || calls[call.getCalleeAttr()] == 1);
  });
  module.walk([](func::FuncOp function) {
    if (function->removeAttr(kKernelAttrName))
      function->removeAttr(kConfigAttrName);
  });
}
