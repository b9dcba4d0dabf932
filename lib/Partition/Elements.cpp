#include "Elements.h"
#include "Analysis/Aliasing.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace heddle;
using linalg::GenericOp;

static ArrayRef<int64_t> getShape(Value tensor) {
  return cast<RankedTensorType>(tensor.getType()).getShape();
}

/// Whether `view` is the last use of a buffer that its block has made.
static bool isFinal(bufferization::ToTensorOp view) {
  auto alloc = view.getBuffer().getDefiningOp<memref::AllocOp>();
  Block *block = view->getBlock();
  if (!alloc || alloc->getBlock() != block || view.getWritable())
    return false;
  std::optional<SmallVector<Operation *>> users = findAllUsers(alloc);
  return users && llvm::all_of(*users, [&](Operation *user) {
           Operation *top = block->findAncestorOpInBlock(*user);
           return user == view || (top && top->isBeforeInBlock(view) &&
                                   !isa<bufferization::ToTensorOp>(user));
         });
}

bool heddle::standsForBuffer(Value tensor) {
  while (isa_and_present<tensor::CastOp, tensor::CollapseShapeOp,
                         tensor::ExpandShapeOp, tensor::ExtractSliceOp>(
      tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  auto view = tensor.getDefiningOp<bufferization::ToTensorOp>();
  return view && !isFinal(view);
}

bool heddle::coversOutput(linalg::LinalgOp op, OpOperand &output) {
  AffineMap map = op.getMatchingIndexingMap(&output);
  if (!map.isProjectedPermutation(/*allowZeroInResults=*/true))
    return false;
  for (auto [index, size] : llvm::zip(map.getResults(), op.getShape(&output)))
    if (isa<AffineConstantExpr>(index) && size != 1)
      return false;
  return llvm::all_of(
      llvm::enumerate(op.getStaticLoopRanges()), [&](auto loop) {
        return loop.value() == 1 || map.isFunctionOfDim(loop.index());
      });
}

/// Only the slowest dimension of each group may have an unknown size.
static bool hasKnownStrides(ArrayRef<ReassociationIndices> groups,
                            ArrayRef<int64_t> expanded) {
  return llvm::all_of(groups, [&](const ReassociationIndices &group) {
    return llvm::all_of(llvm::drop_begin(group),
                        [&](int64_t dim) { return expanded[dim] > 0; });
  });
}

static bool isSolid(Operation *op) {
  return llvm::all_of(
      llvm::concat<const Type>(llvm::to_vector(op->getOperandTypes()),
                               llvm::to_vector(op->getResultTypes())),
      [](Type type) {
        auto tensor = dyn_cast<RankedTensorType>(type);
        return tensor && tensor.hasStaticShape() &&
               tensor.getNumElements() != 0;
      });
}

static bool goesForward(OffsetSizeAndStrideOpInterface slice) {
  return isSolid(slice) && llvm::all_of(slice.getStaticStrides(),
                                        [](int64_t step) { return step > 0; });
}

Derivation heddle::getDerivation(Operation *op) {
  auto when = [](bool holds, Derivation kind) {
    return holds ? kind : Derivation::Opaque;
  };
  if (!op)
    return Derivation::Opaque;
  return llvm::TypeSwitch<Operation *, Derivation>(op)
      .Case([&](tensor::ExpandShapeOp view) {
        return when(hasKnownStrides(view.getReassociationIndices(),
                                    getShape(view.getResult())),
                    Derivation::View);
      })
      .Case([&](tensor::CollapseShapeOp view) {
        return when(hasKnownStrides(view.getReassociationIndices(),
                                    getShape(view.getSrc())),
                    Derivation::View);
      })
      .Case([&](tensor::ExtractSliceOp slice) {
        return when(goesForward(slice), Derivation::View);
      })
      .Case([&](tensor::InsertSliceOp slice) {
        return when(goesForward(slice), Derivation::Pieces);
      })
      .Case([&](tensor::ConcatOp) {
        return when(isSolid(op), Derivation::Pieces);
      })
      .Case([&](tensor::PadOp pad) {
        Value filler = pad.getConstantPaddingValue();
        return when(isSolid(op) && filler &&
                        filler.getParentRegion() != &pad.getRegion(),
                    Derivation::Pieces);
      })
      .Case([&](GenericOp generic) {
        return when(generic.hasPureTensorSemantics() &&
                        generic.getNumResults() == 1 &&
                        coversOutput(generic, *generic.getDpsInitOperand(0)) &&
                        isMemoryEffectFree(op),
                    Derivation::Computed);
      })
      .Default(Derivation::Opaque);
}

Indices heddle::findLoops(GenericOp op, ArrayRef<AffineExpr> at) {
  Indices loops(op.getNumLoops(), getAffineConstantExpr(0, op.getContext()));
  for (auto [index, value] :
       llvm::zip(op.getIndexingMapsArray().back().getResults(), at))
    if (auto loop = dyn_cast<AffineDimExpr>(index))
      loops[loop.getPosition()] = value;
  return loops;
}

SmallVector<Source> heddle::findOperands(GenericOp op,
                                         ArrayRef<AffineExpr> loops) {
  SmallVector<Source> sources;
  for (auto [operand, map] :
       llvm::zip(op->getOperands(), op.getIndexingMapsArray())) {
    Source &source = sources.emplace_back(Source{operand, {}});
    for (AffineExpr index : map.getResults())
      source.at.push_back(index.replaceDims(loops));
  }
  return sources;
}

/// Whether `index` lies from 0 up to `size` at all points of the loops.
static bool isWithin(AffineExpr index, int64_t size, ArrayRef<int64_t> ranges) {
  SmallVector<std::optional<int64_t>> firsts(ranges.size(), 0), lasts;
  for (int64_t range : ranges)
    lasts.push_back(range > 0 ? std::optional(range - 1) : std::nullopt);
  auto bound = [&](bool isUpper) {
    return getBoundForAffineExpr(index, ranges.size(), 0, firsts, lasts,
                                 isUpper);
  };
  return bound(false).value_or(-1) >= 0 && bound(true).value_or(size) < size;
}

/// The quotient and the remainder. A reshape that undoes another needs neither.
static std::pair<AffineExpr, AffineExpr> divide(AffineExpr index, int64_t size,
                                                ArrayRef<int64_t> ranges) {
  AffineExpr whole = getAffineConstantExpr(0, index.getContext()), rest = whole;
  for (SmallVector<AffineExpr> terms = {index}; !terms.empty();) {
    AffineExpr term = terms.pop_back_val();
    if (auto sum = dyn_cast<AffineBinaryOpExpr>(term);
        sum && sum.getKind() == AffineExprKind::Add)
      terms.append({sum.getRHS(), sum.getLHS()});
    else if (term.isMultipleOf(size))
      whole = whole + term.floorDiv(size);
    else
      rest = rest + term;
  }
  if (isWithin(rest, size, ranges))
    return {whole, rest};
  return {whole + rest.floorDiv(size), rest % size};
}

/// The element of `piece` that lands at `at`, if it is placed as stated.
static Source locate(Value piece, ArrayRef<AffineExpr> at,
                     ArrayRef<int64_t> offsets, ArrayRef<int64_t> sizes,
                     ArrayRef<int64_t> steps, ArrayRef<int64_t> ranges) {
  Source source{piece, {}};
  for (auto [dim, index, offset, size] : llvm::enumerate(at, offsets, sizes)) {
    int64_t step = steps.empty() ? 1 : steps[dim];
    if (step != 1 || !isWithin(index - offset, size, ranges))
      source.tests.push_back({index - offset, (size - 1) * step, step});
    source.at.push_back((index - offset).floorDiv(step));
  }
  return source;
}

SmallVector<Source> heddle::findSources(Operation *op, ArrayRef<AffineExpr> at,
                                        ArrayRef<int64_t> ranges) {
  using Sources = SmallVector<Source>;
  AffineExpr zero = getAffineConstantExpr(0, op->getContext());
  return llvm::TypeSwitch<Operation *, Sources>(op)
      .Case([&](tensor::ExpandShapeOp view) -> Sources {
        Source source{view.getSrc(), {}};
        for (const ReassociationIndices &group :
             view.getReassociationIndices()) {
          AffineExpr index = at[group.front()];
          for (int64_t dim : llvm::drop_begin(group))
            index = index * getShape(view.getResult())[dim] + at[dim];
          source.at.push_back(simplifyAffineExpr(index, ranges.size(), 0));
        }
        return {source};
      })
      .Case([&](tensor::CollapseShapeOp view) -> Sources {
        ArrayRef<int64_t> shape = getShape(view.getSrc());
        Source source{view.getSrc(), Indices(shape.size(), zero)};
        for (auto [index, group] :
             llvm::zip(at, view.getReassociationIndices())) {
          // Past the slowest dimension that is longer than 1, nothing is left.
          ArrayRef<int64_t> dims = ArrayRef(group).drop_while(
              [&](int64_t dim) { return shape[dim] == 1; });
          if (dims.empty())
            continue;
          AffineExpr &rest = source.at[dims.front()] = index;
          for (int64_t dim : llvm::reverse(dims.drop_front()))
            std::tie(rest, source.at[dim]) = divide(rest, shape[dim], ranges);
        }
        return {source};
      })
      .Case([&](tensor::ExtractSliceOp slice) -> Sources {
        Source source{slice.getSource(), {}};
        llvm::SmallBitVector dropped = slice.getDroppedDims();
        for (auto [dim, offset, step] : llvm::enumerate(
                 slice.getStaticOffsets(), slice.getStaticStrides()))
          source.at.push_back(
              (dropped[dim] ? zero : at.consume_front()) * step + offset);
        return {source};
      })
      .Case([&](tensor::InsertSliceOp slice) -> Sources {
        Source source =
            locate(slice.getSource(), at, slice.getStaticOffsets(),
                   slice.getStaticSizes(), slice.getStaticStrides(), ranges);
        llvm::SmallBitVector dropped = slice.getDroppedDims();
        for (unsigned dim : llvm::reverse(llvm::seq<unsigned>(at.size())))
          if (dropped[dim])
            source.at.erase(source.at.begin() + dim);
        return {source, Source{slice.getDest(), Indices(at)}};
      })
      .Case([&](tensor::ConcatOp concat) {
        Sources sources;
        SmallVector<int64_t> offsets(at.size());
        for (Value piece : concat.getInputs()) {
          sources.push_back(
              locate(piece, at, offsets, getShape(piece), {}, ranges));
          offsets[concat.getDim()] += getShape(piece)[concat.getDim()];
        }
        return sources;
      })
      .Case([&](tensor::PadOp pad) -> Sources {
        return {locate(pad.getSource(), at, pad.getStaticLow(),
                       getShape(pad.getSource()), {}, ranges),
                Source{pad.getConstantPaddingValue(), {}}};
      })
      .Case([&](GenericOp generic) {
        return findOperands(generic, findLoops(generic, at));
      });
}
