#include "Mapping/Simplify.h"
#include "heddle/Execution/Inputs.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace heddle;

/// Some named ops need their operands' sizes to be static alike.
static void spreadSizes(linalg::LinalgOp op) {
  if (!isa<linalg::MapOp, linalg::ReduceOp, linalg::BroadcastOp,
           linalg::TransposeOp>(*op) ||
      !op.hasPureBufferSemantics())
    return;
  SmallVector<int64_t> ranges(op.getNumLoops(), ShapedType::kDynamic);
  auto forEachSize = [&](OpOperand &operand, MutableArrayRef<int64_t> shape,
                         bool learns) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    for (auto [dim, size] : llvm::enumerate(shape)) {
      int64_t &range = ranges[map.getDimPosition(dim)];
      if (int64_t &open = learns ? range : size; ShapedType::isDynamic(open))
        open = learns ? size : range;
    }
  };
  OpBuilder builder(op);
  for (bool learns : {true, false})
    for (OpOperand &operand : op->getOpOperands()) {
      auto type = cast<MemRefType>(operand.get().getType());
      SmallVector<int64_t> shape(type.getShape());
      forEachSize(operand, shape, learns);
      if (shape != type.getShape())
        operand.set(memref::CastOp::create(builder, op.getLoc(),
                                           type.clone(shape), operand.get()));
    }
}

void heddle::specialize(func::FuncOp entry, ArrayRef<Input> inputs,
                        int64_t alignment) {
  // Other callers may pass other buffers.
  if (!entry.symbolKnownUseEmpty(entry->getParentOp()))
    return;
  MLIRContext *context = entry.getContext();
  context->loadDialect<memref::MemRefDialect, tensor::TensorDialect,
                       arith::ArithDialect, gpu::GPUDialect>();
  auto builder = OpBuilder::atBlockBegin(&entry.front());
  bool changed = false;
  SmallVector<DictionaryAttr> attributes;
  entry.getAllArgAttrs(attributes);
  for (auto [argument, input] : llvm::zip(entry.getArguments(), inputs)) {
    auto general = dyn_cast<ShapedType>(argument.getType());
    if (!general)
      continue;
    NamedAttrList own(attributes[argument.getArgNumber()]);
    own.set("llvm.noalias", builder.getUnitAttr());
    auto buffer = dyn_cast<MemRefType>(general);
    if (!buffer || buffer.getLayout().isIdentity())
      own.set("llvm.align", builder.getI64IntegerAttr(alignment));
    attributes[argument.getArgNumber()] = own.getDictionary(context);
    if (general.hasStaticShape())
      continue;
    argument.setType(general.clone(input.shape));
    Operation *cast = buffer
                          ? memref::CastOp::create(builder, argument.getLoc(),
                                                   general, argument)
                                .getOperation()
                          : tensor::CastOp::create(builder, argument.getLoc(),
                                                   general, argument);
    argument.replaceAllUsesExcept(cast->getResult(0), cast);
    changed = true;
  }
  entry.setAllArgAttrs(attributes);
  entry.setFunctionType(builder.getFunctionType(
      entry.front().getArgumentTypes(), entry.getResultTypes()));
  if (!changed)
    return;
  // Folding alone leaves in place all that a schedule may look for, except
  // loops with no effects; so each has one meanwhile.
  guardFolds(entry);
  SmallVector<Operation *> pins;
  entry.walk([&](scf::ForallOp loop) {
    builder.setInsertionPointToStart(loop.getBody());
    pins.push_back(gpu::BarrierOp::create(builder, loop.getLoc()));
  });
  (void)applyPatternsGreedily(
      entry, FrozenRewritePatternSet(),
      GreedyRewriteConfig().setRegionSimplificationLevel(
          GreedySimplifyRegionLevel::Disabled));
  for (Operation *pin : pins)
    pin->erase();
  // Not every linalg op folds its casts, and verifying it needs their sizes.
  entry.walk([](linalg::LinalgOp op) {
    (void)memref::foldMemRefCast(op);
    spreadSizes(op);
  });
}
