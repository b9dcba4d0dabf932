#include "BufferTracer.h"

#include "Aliasing.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace heddle;
using Form = Access::Form;

/// After this many steps, a memref counts as any memory at all.
static constexpr unsigned kMaxSteps = 256;

Place heddle::toBytes(const Place &place, MemRefType type, IndexModel &model) {
  SmallVector<int64_t> strides;
  int64_t offset = 0;
  if (place.form != Form::Indices)
    return place;
  if (failed(type.getStridesAndOffset(strides, offset)) ||
      ShapedType::isDynamic(offset) || ShapedType::isDynamicShape(strides))
    return {};
  AffineExpr element = model.getConstant(offset);
  for (auto [index, stride] : llvm::zip(place.location, strides))
    element = element + index * stride;
  int64_t width = getElementBytes(type.getElementType());
  return {Form::Bytes,
          {element * width + model.makeBelow(model.getConstant(width))}};
}

/// The values that a result or argument of control flow may have come from;
/// empty if `value` is neither.
static SmallVector<Value> getSources(Value value) {
  if (auto select = value.getDefiningOp<arith::SelectOp>())
    return {select.getTrueValue(), select.getFalseValue()};
  auto result = dyn_cast<OpResult>(value);
  Operation *op =
      result ? result.getOwner() : value.getParentBlock()->getParentOp();
  unsigned number = result ? result.getResultNumber()
                           : cast<BlockArgument>(value).getArgNumber();
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    number -= result ? 0 : 1;
    return {loop.getInitArgs()[number], loop.getYieldedValues()[number]};
  }
  if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    if (result || value.getParentBlock() == loop.getAfterBody())
      return {loop.getConditionOp().getArgs()[number]};
    return {loop.getInits()[number], loop.getYieldOp().getOperand(number)};
  }
  SmallVector<Value> sources;
  if (result && isa<scf::IfOp, scf::IndexSwitchOp, scf::ExecuteRegionOp>(op))
    for (Region &region : op->getRegions())
      for (auto yield : region.getOps<scf::YieldOp>())
        sources.push_back(yield.getOperand(number));
  return sources;
}

/// Whether the static strides of `type` may put two elements in one place.
static bool overlapsItself(MemRefType type) {
  if (type.getLayout().isIdentity() || !type.isStrided())
    return false;
  SmallVector<std::pair<int64_t, int64_t>> dims;
  for (auto [stride, size] :
       llvm::zip(type.getStridesAndOffset().first, type.getShape()))
    if (ShapedType::isStatic(stride) && size != 1)
      dims.emplace_back(std::abs(stride), size);
  llvm::sort(dims);
  int64_t span = 1;
  for (auto [stride, size] : dims) {
    if (stride < span)
      return true;
    span = ShapedType::isStatic(size) ? span + stride * (size - 1) : INT64_MAX;
  }
  return false;
}

namespace {
struct Tracer {
  IndexModel &model;
  const CallArguments &arguments;
  function_ref<void(const Buffer &, const Place &)> report;
  OpResult promise = {};
  /// Set past control flow, where a value may be of another iteration.
  bool stale = false;
  unsigned steps = 0;
  /// The merges of control flow on the way here, with the place at each.
  SmallVector<std::pair<Value, const Place *>> merges = {};

  AffineExpr get(OpFoldResult value) {
    return stale && !getConstantIntValue(value) ? model.makeUnknown()
                                                : model.get(value);
  }
  Place through(memref::SubViewOp view, const Place &place);
  Place through(memref::ExpandShapeOp view, const Place &place);
  Place through(memref::CollapseShapeOp view, const Place &place);
  void traceMerge(Value value, ArrayRef<Value> sources, const Place &place);
  void trace(Value value, const Place &place);
};
} // namespace

Place Tracer::through(memref::SubViewOp view, const Place &place) {
  if (place.form == Form::Bytes)
    return place;
  Place source{Form::Indices, {}};
  llvm::SmallBitVector dropped = view.getDroppedDims();
  unsigned next = 0;
  for (auto [dim, offset, size, step] :
       llvm::enumerate(view.getMixedOffsets(), view.getMixedSizes(),
                       view.getMixedStrides())) {
    AffineExpr index = model.getConstant(0);
    if (!dropped[dim] && place.form == Form::Whole) {
      index = model.makeBelow(get(size));
    } else if (!dropped[dim]) {
      index = place.location[next++];
      model.assumeWithin(index, model.getConstant(0), get(size));
    }
    index = get(offset) + index * get(step);
    source.location.push_back(index.isPureAffine() ? index
                                                   : model.makeUnknown());
  }
  return source;
}

Place Tracer::through(memref::ExpandShapeOp view, const Place &place) {
  if (place.form != Form::Indices)
    return place;
  Place source{Form::Indices, {}};
  for (const ReassociationIndices &group : view.getReassociationIndices()) {
    AffineExpr index = place.location[group.front()];
    for (int64_t dim : llvm::drop_begin(group)) {
      int64_t size = view.getResultType().getDimSize(dim);
      index = ShapedType::isStatic(size) ? index * size + place.location[dim]
                                         : model.makeUnknown();
    }
    source.location.push_back(index);
  }
  return source;
}

Place Tracer::through(memref::CollapseShapeOp view, const Place &place) {
  if (place.form != Form::Indices)
    return place;
  Place source{Form::Indices, {}};
  source.location.assign(view.getSrcType().getRank(), model.getConstant(0));
  for (auto [index, group] :
       llvm::zip(place.location, view.getReassociationIndices())) {
    AffineExpr rest = index;
    for (int64_t dim : llvm::reverse(llvm::drop_begin(group))) {
      int64_t size = view.getSrcType().getDimSize(dim);
      source.location[dim] = size > 0 ? rest % size : model.makeUnknown();
      rest = size > 0 ? rest.floorDiv(size) : model.makeUnknown();
    }
    source.location[group.front()] = rest;
  }
  return source;
}

void Tracer::traceMerge(Value value, ArrayRef<Value> sources,
                        const Place &place) {
  for (auto [merge, earlier] : llvm::reverse(merges)) {
    if (merge != value)
      continue;
    // If a trip around the loop moves the place, it may end up anywhere.
    if (earlier->form != place.form || earlier->location != place.location)
      report({}, {});
    return;
  }
  llvm::SaveAndRestore past(stale,
                            stale || !value.getDefiningOp<arith::SelectOp>());
  merges.emplace_back(value, &place);
  for (Value source : sources) {
    IndexModel::Frame frame(model);
    trace(source, place);
  }
  merges.pop_back();
}

void Tracer::trace(Value value, const Place &place) {
  if (++steps > kMaxSteps)
    return report({}, {});
  if (Value operand = arguments.lookup(value))
    return trace(operand, place);
  auto type = dyn_cast<MemRefType>(value.getType());
  if (type && place.form == Form::Indices)
    for (auto [index, size] : llvm::zip(place.location, type.getShape())) {
      model.assumeNonNegative(index);
      if (ShapedType::isStatic(size))
        model.assumeNonNegative(size - 1 - index);
    }
  if (SmallVector<Value> sources = getSources(value); !sources.empty())
    return traceMerge(value, sources, place);

  auto finish = [&](Operation *) {
    Buffer buffer = identifyBuffer(value);
    buffer.promise = promise;
    buffer.promiseDepth = promise ? model.getDepth(promise) : 0;
    report(buffer, !type                  ? Place()
                   : overlapsItself(type) ? toBytes(place, type, model)
                                          : place);
  };
  if (!value.getDefiningOp())
    return finish(nullptr);
  llvm::TypeSwitch<Operation *>(value.getDefiningOp())
      .Case<memref::CastOp, memref::MemorySpaceCastOp,
            memref::AssumeAlignmentOp>(
          [&](Operation *op) { trace(op->getOperand(0), place); })
      .Case<memref::SubViewOp, memref::ExpandShapeOp, memref::CollapseShapeOp>(
          [&](auto view) { trace(view.getViewSource(), through(view, place)); })
      .Case([&](memref::TransposeOp view) {
        Place source = place;
        if (place.form == Form::Indices)
          for (auto [dim, index] : llvm::enumerate(place.location))
            source.location[view.getPermutation().getDimPosition(dim)] = index;
        trace(view.getIn(), source);
      })
      .Case([&](memref::ReinterpretCastOp view) {
        Place bytes = toBytes(place, type, model);
        // The cast may reach outside the views that it is made from.
        if (bytes.form == Form::Whole)
          bytes = {Form::Bytes, {model.makeUnknown()}};
        trace(view.getSource(), bytes);
      })
      .Case([&](memref::ViewOp view) {
        Place bytes = toBytes(place, type, model);
        std::optional<int64_t> size = getBufferBytes(type);
        AffineExpr offset = bytes.form == Form::Bytes ? bytes.location.front()
                            : size ? model.makeBelow(model.getConstant(*size))
                                   : model.makeUnknown();
        trace(view.getSource(),
              {Form::Bytes, {offset + get(view.getByteShift())}});
      })
      .Case([&](memref::DistinctObjectsOp op) {
        auto result = cast<OpResult>(value);
        llvm::SaveAndRestore promised(promise,
                                      promise || stale ? promise : result);
        trace(op->getOperand(result.getResultNumber()), place);
      })
      .Case<memref::ExtractStridedMetadataOp, ViewLikeOpInterface>(
          [&](Operation *op) {
            trace(op->getOperand(0), {Form::Bytes, {model.makeUnknown()}});
          })
      .Default(finish);
}

void heddle::traceBuffers(
    Value memref, const Place &place, IndexModel &model,
    const CallArguments &arguments,
    function_ref<void(const Buffer &, const Place &)> report) {
  Tracer{model, arguments, report}.trace(memref, place);
}
