#include "Outliner.h"
#include "Analysis/Aliasing.h"
#include "Fusion.h"
#include "Partition.h"
#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace heddle;

/// The alignment of `buffer`'s base, raised if Heddle is what places it.
int64_t Outliner::align(Value buffer) {
  Value base = findBase(buffer);
  Operation *owner = base ? base.getDefiningOp() : nullptr;
  if (auto use = dyn_cast_if_present<memref::GetGlobalOp>(owner)) {
    auto global = symbols.lookupNearestSymbolFrom<memref::GlobalOp>(
        use, use.getNameAttr());
    owner = global.isExternal() ? nullptr : global;
  }
  if (!isa_and_present<memref::AllocOp, memref::AllocaOp, memref::GlobalOp>(
          owner))
    return getBaseAlignment(buffer);
  auto given = owner->getAttrOfType<IntegerAttr>("alignment");
  if (!given || given.getInt() < target.vectorBytes)
    owner->setAttr("alignment",
                   Builder(owner).getI64IntegerAttr(target.vectorBytes));
  return target.vectorBytes;
}

void Outliner::describeArguments(func::FuncOp kernel, ValueRange operands) {
  Builder builder(kernel);
  bool seesGlobals = kernel
                         .walk([](Operation *op) {
                           return isa<memref::GetGlobalOp, CallOpInterface>(op)
                                      ? WalkResult::interrupt()
                                      : WalkResult::advance();
                         })
                         .wasInterrupted();
  SmallVector<std::pair<unsigned, bool>> buffers;
  for (BlockArgument argument : kernel.getArguments())
    if (isa<BaseMemRefType>(argument.getType()))
      buffers.emplace_back(argument.getArgNumber(), mayBeWritten(argument));
  SmallVector<DictionaryAttr> all(operands.size(),
                                  builder.getDictionaryAttr({}));
  for (auto [index, isWritten] : buffers) {
    Value buffer = operands[index];
    bool isDistinct = !seesGlobals || identifyBuffer(findRoot(buffer)).kind ==
                                          Buffer::Kind::Distinct;
    for (auto [other, isOtherWritten] : buffers)
      isDistinct &= other == index || !(isWritten || isOtherWritten) ||
                    findOverlap(buffer, operands[other]) == Overlap::None;
    NamedAttrList attributes;
    if (isDistinct)
      attributes.set("llvm.noalias", builder.getUnitAttr());
    if (int64_t bytes = align(buffer); bytes > 1)
      attributes.set("llvm.align", builder.getI64IntegerAttr(
                                       std::min(bytes, target.vectorBytes)));
    all[index] = attributes.getDictionary(kernel.getContext());
  }
  kernel.setAllArgAttrs(all);
}

void Outliner::outline(ArrayRef<Operation *> ops, Location loc,
                       ArrayRef<Value> temporaries) {
  Operation *last = ops.back();
  auto caller = last->getParentOfType<FunctionOpInterface>();
  auto kernel = func::FuncOp::create(
      loc, (caller.getName() + "_kernel" + Twine(count++)).str(),
      FunctionType::get(loc.getContext(), {}, {}));
  symbols.getSymbolTable(caller->getParentOp())
      .insert(kernel, caller->getIterator());
  OpBuilder builder = OpBuilder::atBlockEnd(kernel.addEntryBlock());
  kernel.setPrivate();
  kernel.setNoInline(true);
  kernel->setAttr(kKernelAttrName, builder.getUnitAttr());

  // A size that the kernel reads itself is known to be its buffer's.
  IRMapping mapping;
  Values operands;
  std::function<void(Value)> import = [&](Value value) {
    Operation *op = value.getDefiningOp();
    if (mapping.contains(value))
      return;
    if (op &&
        (op->hasTrait<OpTrait::ConstantLike>() || isa<memref::DimOp>(op) ||
         llvm::is_contained(temporaries, value))) {
      llvm::for_each(op->getOperands(), import);
      builder.clone(*op, mapping);
      return;
    }
    operands.push_back(value);
    mapping.map(value,
                kernel.front().addArgument(value.getType(), value.getLoc()));
  };
  for (Operation *op : ops) {
    llvm::for_each(getInputs(op), import);
    if (Attribute config = op->removeAttr(kConfigAttrName))
      kernel->setAttr(kConfigAttrName, config);
  }
  Operation *copy = nullptr;
  for (Operation *op : ops)
    copy = builder.clone(*op, mapping);
  func::ReturnOp::create(builder, loc, copy->getResults());
  kernel.setFunctionType(builder.getFunctionType(
      ValueRange(operands).getTypes(), last->getResultTypes()));
  describeArguments(kernel, operands);

  builder.setInsertionPoint(last);
  last->replaceAllUsesWith(
      func::CallOp::create(builder, loc, kernel, operands));
  for (Operation *op : ops)
    op->erase();
}
