#include "Elements.h"
#include "Fusion.h"
#include "Partition.h"
#include "Selections.h"
#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace heddle;
using linalg::GenericOp;

static Value makeEmpty(RewriterBase &rewriter, Location loc, Value like) {
  // Asking a result for its sizes would keep it alive.
  while (auto producer = like.getDefiningOp<DestinationStyleOpInterface>())
    like = producer.getTiedOpOperand(cast<OpResult>(like))->get();
  if (auto empty = like.getDefiningOp<tensor::EmptyOp>())
    return rewriter.clone(*empty)->getResult(0);
  auto type = cast<RankedTensorType>(like.getType());
  return tensor::EmptyOp::create(
      rewriter, loc, type, tensor::createDynamicDimValues(rewriter, loc, like));
}

/// Makes a splat a fill, so that it is never stored in the program. Returns the
/// op that stands for `op` afterwards.
static Operation *replaceSplat(RewriterBase &rewriter, Operation *op) {
  SplatElementsAttr splat;
  if (!isa<arith::ConstantOp>(op) || !matchPattern(op, m_Constant(&splat)) ||
      !isa<RankedTensorType>(splat.getType()) ||
      !splat.getElementType().isSignlessIntOrIndexOrFloat())
    return op;
  Value value = arith::ConstantOp::create(rewriter, op->getLoc(),
                                          splat.getSplatValue<TypedAttr>());
  Value empty = tensor::EmptyOp::create(rewriter, op->getLoc(), splat.getType(),
                                        ValueRange());
  return rewriter.replaceOpWithNewOp<linalg::FillOp>(op, value, empty);
}

/// Rebuilds `op` with the outputs that `isMoved` picks as inputs too. Each gets
/// a new output if its result is used, and else none.
static GenericOp moveToInputs(RewriterBase &rewriter, GenericOp op,
                              const llvm::BitVector &isMoved) {
  if (isMoved.none())
    return op;
  Block &body = *op.getBody();
  SmallVector<Value> inputs = op.getInputs(), outputs, yielded;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray(), outputMaps;
  SmallVector<BlockArgument> arguments(op.getRegionOutputArgs());
  SmallVector<OpResult> kept;
  maps.truncate(inputs.size());
  for (auto [number, output] : llvm::enumerate(op.getDpsInitsMutable())) {
    AffineMap map = op.getMatchingIndexingMap(&output);
    BlockArgument old = arguments[number];
    if (isMoved[number]) {
      old.replaceAllUsesWith(
          body.insertArgument(inputs.size(), old.getType(), old.getLoc()));
      inputs.push_back(output.get());
      maps.push_back(map);
      if (op.getResult(number).use_empty()) {
        body.eraseArgument(old.getArgNumber());
        continue;
      }
    }
    kept.push_back(op->getResult(number));
    outputs.push_back(isMoved[number]
                          ? makeEmpty(rewriter, op.getLoc(), output.get())
                          : output.get());
    outputMaps.push_back(map);
    yielded.push_back(body.getTerminator()->getOperand(number));
  }
  body.getTerminator()->setOperands(yielded);
  llvm::append_range(maps, outputMaps);
  auto rebuilt =
      GenericOp::create(rewriter, op.getLoc(), ValueRange(outputs).getTypes(),
                        inputs, outputs, maps, op.getIteratorTypesArray());
  rebuilt.getRegion().takeBody(op.getRegion());
  if (Attribute config = op->getAttr(kConfigAttrName))
    rebuilt->setAttr(kConfigAttrName, config);
  for (auto [old, result] : llvm::zip(kept, rebuilt.getResults()))
    old.replaceAllUsesWith(result);
  op.erase();
  for (Operation &nested :
       llvm::make_early_inc_range(llvm::reverse(*rebuilt.getBody())))
    if (isOpTriviallyDead(&nested))
      nested.erase();
  return rebuilt;
}

/// The outputs that no used result and no effect depends on.
static llvm::BitVector findDeadOutputs(GenericOp op) {
  Operation *yield = op.getBody()->getTerminator();
  llvm::SetVector<Value> live;
  for (auto [result, argument] :
       llvm::zip(op.getResults(), op.getRegionOutputArgs()))
    if (!result.use_empty())
      live.insert(argument);
  if (live.empty() || live.size() == op.getNumResults())
    return llvm::BitVector(op.getNumResults());
  for (Operation &nested : op.getBody()->without_terminator())
    if (!isMemoryEffectFree(&nested))
      live.insert_range(getInputs(&nested));
  llvm::BitVector dead(op.getNumResults(), true);
  for (size_t next = 0; next < live.size(); ++next) {
    Value value = live[next];
    if (value.getParentBlock() != op.getBody())
      continue;
    if (Operation *source = value.getDefiningOp()) {
      live.insert_range(getInputs(source));
    } else if (int64_t number = cast<BlockArgument>(value).getArgNumber() -
                                op.getNumDpsInputs();
               number >= 0) {
      dead.reset(number);
      live.insert(yield->getOperand(number));
    }
  }
  return dead;
}

/// Whether `tensor` is cheap to make again, anywhere after it.
static bool isStartingValue(Value tensor) {
  auto op = tensor.getDefiningOp<GenericOp>();
  return getDerivation(op) == Derivation::Computed &&
         llvm::hasSingleElement(*op.getBody()) &&
         op.getOutputs().front().getDefiningOp<tensor::EmptyOp>() &&
         llvm::none_of(op.getInputs(), standsForBuffer);
}

/// Gives each output a tensor of its own. Sharing one would tie together ops
/// that have nothing in common, and slow bufferization down.
static void separateOutputs(RewriterBase &rewriter, GenericOp op) {
  llvm::BitVector isMoved(op.getNumResults());
  for (auto [number, output] : llvm::enumerate(op.getDpsInitsMutable())) {
    Value tensor = output.get();
    Operation *producer = tensor.getDefiningOp();
    bool covers = coversOutput(op, output);
    if (covers && !op.payloadUsesValueFromOperand(&output)) {
      // The author's destination is kept for a value that leaves the block.
      bool isGiven =
          !isa_and_present<tensor::EmptyOp, linalg::LinalgOp,
                           arith::ConstantOp>(producer) &&
          llvm::any_of(op.getResult(number).getUsers(), [](Operation *user) {
            return user->hasTrait<OpTrait::IsTerminator>() ||
                   isa<tensor::InsertSliceOp, tensor::CastOp>(user);
          });
      if (!isGiven &&
          (!isa_and_present<tensor::EmptyOp>(producer) || !tensor.hasOneUse()))
        output.set(makeEmpty(rewriter, op.getLoc(), tensor));
    } else if (covers && isa_and_present<linalg::LinalgOp>(producer)) {
      isMoved[number] = !op.getResult(number).use_empty();
    } else if (isStartingValue(tensor)) {
      // Right before its user, it can share that one's kernel.
      auto start = cast<GenericOp>(rewriter.clone(*producer));
      OpBuilder::InsertionGuard guard(rewriter);
      rewriter.setInsertionPoint(start);
      OpOperand &empty = *start.getDpsInitOperand(0);
      empty.set(makeEmpty(rewriter, op.getLoc(), empty.get()));
      output.set(start.getResult(0));
    }
  }
  moveToInputs(rewriter, op, isMoved);
}

/// Has the body use each scalar directly, which leaves a fill with no inputs.
static void inlineScalars(GenericOp op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  for (unsigned number :
       llvm::reverse(llvm::seq<unsigned>(op.getNumDpsInputs()))) {
    Value input = op.getInputs()[number];
    if (isa<ShapedType>(input.getType()))
      continue;
    op.getBody()->getArgument(number).replaceAllUsesWith(input);
    op.getBody()->eraseArgument(number);
    op.getInputsMutable().erase(number);
    maps.erase(maps.begin() + number);
  }
  op.setIndexingMapsAttr(Builder(op).getAffineMapArrayAttr(maps));
}

static GenericOp generalize(RewriterBase &rewriter, Operation *op) {
  auto named = dyn_cast<linalg::LinalgOp>(op);
  if (!named || !named.hasPureTensorSemantics())
    return nullptr;
  if (auto generic = dyn_cast<GenericOp>(op))
    return generic;
  auto generic = GenericOp::create(rewriter, op->getLoc(), op->getResultTypes(),
                                   named.getDpsInputs(), named.getDpsInits(),
                                   named.getIndexingMapsArray(),
                                   named.getIteratorTypesArray());
  generic.getRegion().takeBody(op->getRegion(0));
  if (Attribute config = op->getAttr(kConfigAttrName))
    generic->setAttr(kConfigAttrName, config);
  rewriter.replaceOp(op, generic);
  return generic;
}

void heddle::normalizeTensorOps(Operation *root) {
  IRRewriter rewriter(root->getContext());
  for (Block *block : findHostBlocks(root)) {
    for (Operation &op : llvm::make_early_inc_range(*block)) {
      rewriter.setInsertionPoint(&op);
      Operation *current = replaceSplat(rewriter, &op);
      rewriter.setInsertionPoint(current);
      GenericOp generic = generalize(rewriter, current);
      if (!generic)
        continue;
      inlineScalars(generic);
      auto dropDead = [&](GenericOp one) {
        rewriter.setInsertionPoint(one);
        one = moveToInputs(rewriter, one, findDeadOutputs(one));
        rewriter.setInsertionPoint(one);
        return one;
      };
      for (GenericOp part : splitSelection(rewriter, dropDead(generic)))
        separateOutputs(rewriter, dropDead(part));
    }
  }
}

void heddle::markOverwritten(ModuleOp module) {
  auto ignoresElements = [](OpOperand &use) {
    auto op = dyn_cast<linalg::LinalgOp>(use.getOwner());
    return op ? op.isDpsInit(&use) && coversOutput(op, use) &&
                    !op.payloadUsesValueFromOperand(&use)
              : isa<tensor::DimOp>(use.getOwner());
  };
  for (auto function : module.getOps<func::FuncOp>())
    for (BlockArgument argument : function.getArguments())
      if (isa<TensorType>(argument.getType()) && !argument.use_empty() &&
          llvm::all_of(argument.getUses(), ignoresElements))
        function.setArgAttr(
            argument.getArgNumber(),
            bufferization::BufferizationDialect::kBufferAccessAttrName,
            Builder(module).getStringAttr("write"));
}
