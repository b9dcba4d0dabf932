#include "heddle/Mapping/Inlining.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace heddle;

static func::FuncOp getCallee(func::CallOp call,
                              SymbolTableCollection &symbols) {
  return symbols.lookupNearestSymbolFrom<func::FuncOp>(call,
                                                       call.getCalleeAttr());
}

static bool isRecursive(func::FuncOp function, SymbolTableCollection &symbols) {
  llvm::SetVector<func::FuncOp> reached;
  auto follow = [&](func::CallOp call) {
    if (func::FuncOp callee = getCallee(call, symbols))
      reached.insert(callee);
  };
  function.walk(follow);
  // NOLINTNEXTLINE(modernize-loop-convert): the body appends.
  for (size_t next = 0; next < reached.size(); ++next)
    func::FuncOp(reached[next]).walk(follow);
  return reached.contains(function);
}

void heddle::inlineCalls(
    Operation *root, function_ref<bool(func::CallOp, func::FuncOp)> isWanted) {
  SymbolTableCollection symbols;
  SmallVector<func::CallOp> calls;
  auto collect = [&](func::CallOp call) { calls.push_back(call); };
  root->walk(collect);
  llvm::SetVector<func::FuncOp> inlined;
  while (!calls.empty()) {
    func::CallOp call = calls.pop_back_val();
    func::FuncOp callee = getCallee(call, symbols);
    if (!callee || !callee.getBody().hasOneBlock() || !isWanted(call, callee) ||
        isRecursive(callee, symbols))
      continue;
    OpBuilder builder(call);
    IRMapping mapping;
    mapping.map(callee.getArguments(), call.getOperands());
    for (Operation &op : callee.front().without_terminator())
      builder.clone(op, mapping)->walk(collect);
    call.replaceAllUsesWith(llvm::map_to_vector(
        callee.front().getTerminator()->getOperands(),
        [&](Value value) { return mapping.lookup(value); }));
    call.erase();
    inlined.insert(callee);
  }
  // One walk finds the uses of all of them.
  DenseMap<Operation *, DenseSet<StringAttr>> used;
  for (func::FuncOp function : inlined) {
    Operation *table = function->getParentOp();
    auto [names, isNew] = used.try_emplace(table);
    if (!isNew)
      continue;
    auto uses = SymbolTable::getSymbolUses(&table->getRegion(0));
    if (!uses)
      return;
    for (const SymbolTable::SymbolUse &use : *uses)
      names->second.insert(use.getSymbolRef().getRootReference());
  }
  for (func::FuncOp function : inlined)
    if (function.isPrivate() &&
        !used[function->getParentOp()].contains(function.getSymNameAttr()))
      function.erase();
}
