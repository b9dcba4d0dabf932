#include "Tile/Boxes.h"
#include "Analysis/Aliasing.h"
#include "Analysis/Induction.h"
#include "Tile/Program.h"
#include "heddle/Analysis/Access.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"

using namespace mlir;
using namespace heddle;

static constexpr int64_t kMaxRank = 5, kMaxSide = 256, kLeastRows = 8;

void LinearSum::add(const LinearSum &other, int64_t factor) {
  // Indices wrap around, and so does this.
  auto addTo = [&](int64_t &total, int64_t part) {
    llvm::MulOverflow(part, factor, part);
    llvm::AddOverflow(total, part, total);
  };
  addTo(constant, other.constant);
  for (auto [value, own] : other.terms)
    addTo(terms[value], own);
  terms.remove_if([](const auto &term) { return term.second == 0; });
}

void LinearSum::replace(const IRMapping &values) {
  for (auto [value, factor] : std::exchange(terms, {}))
    terms[values.lookupOrDefault(value)] += factor;
}

bool heddle::isForeseeable(Value value, const TileProgram &program) {
  DenseSet<Value> seen;
  for (SmallVector<Value> rest = {value}; !rest.empty();) {
    value = rest.pop_back_val();
    if (!seen.insert(value).second || !isDefinedIn(value, program.loop) ||
        llvm::is_contained(program.loop.getBody()->getArguments(), value))
      continue;
    Operation *op = value.getDefiningOp();
    if (scf::ForOp serial = findCountedLoop(value))
      llvm::append_range(rest, serial->getOperands().take_front(3));
    else if (op && op->getNumRegions() == 0 && isMemoryEffectFree(op))
      llvm::append_range(rest, op->getOperands());
    else
      return false;
  }
  return true;
}

Value heddle::foresee(KernelBuilder &builder, Value value,
                      const TileProgram &program, IRMapping &values) {
  if (Operation *op = value.getDefiningOp();
      op && !values.contains(value) && isDefinedIn(value, program.loop)) {
    for (Value operand : op->getOperands())
      foresee(builder, operand, program, values);
    builder.clone(*op, values);
  }
  return values.lookupOrDefault(value);
}

namespace {
struct Matcher {
  const TileProgram &program;
  scf::ParallelOp loop;
  Box box;
  /// Of the buffer's dimensions, with the loop's variables still in them.
  SmallVector<LinearSum> indices = {};

  LinearSum expand(OpFoldResult index) const;
  std::optional<LinearSum> expand(AffineExpr index, ValueRange dims,
                                  ValueRange symbols) const;
  std::optional<LinearSum> expand(AffineMap map, unsigned number,
                                  ValueRange operands) const {
    return expand(map.getResult(number), operands,
                  operands.drop_front(map.getNumDims()));
  }
  bool findBuffer();
  bool findAxes();
  bool addBound(const LinearSum &index, const LinearSum &end, bool isSigned);
  bool addBound(const LinearSum &index, Value end, bool isSigned);
  bool addCondition(Value condition);
  bool fits() const;
};
} // namespace

static std::optional<LinearSum> multiply(LinearSum a, LinearSum b) {
  if (!b.terms.empty())
    std::swap(a, b);
  LinearSum product;
  product.add(a, b.constant);
  return b.terms.empty() ? std::optional(product) : std::nullopt;
}

std::optional<LinearSum> Matcher::expand(AffineExpr index, ValueRange dims,
                                         ValueRange symbols) const {
  if (auto constant = dyn_cast<AffineConstantExpr>(index))
    return LinearSum{constant.getValue()};
  if (auto dim = dyn_cast<AffineDimExpr>(index))
    return expand(dims[dim.getPosition()]);
  if (auto symbol = dyn_cast<AffineSymbolExpr>(index))
    return expand(symbols[symbol.getPosition()]);
  auto binary = cast<AffineBinaryOpExpr>(index);
  std::optional<LinearSum> a = expand(binary.getLHS(), dims, symbols),
                           b = expand(binary.getRHS(), dims, symbols);
  if (!a || !b || index.getKind() > AffineExprKind::Mul)
    return std::nullopt;
  if (index.getKind() == AffineExprKind::Mul)
    return ::multiply(*a, *b);
  a->add(*b, 1);
  return a;
}

LinearSum Matcher::expand(OpFoldResult index) const {
  if (std::optional<int64_t> constant = getConstantIntValue(index))
    return {*constant};
  auto value = cast<Value>(index);
  Operation *op =
      isDefinedIn(value, program.loop) ? value.getDefiningOp() : nullptr;
  std::optional<LinearSum> sum;
  if (isa_and_present<arith::AddIOp, arith::SubIOp>(op))
    (sum = expand(op->getOperand(0)))
        ->add(expand(op->getOperand(1)), isa<arith::AddIOp>(op) ? 1 : -1);
  else if (isa_and_present<arith::MulIOp>(op))
    sum = ::multiply(expand(op->getOperand(0)), expand(op->getOperand(1)));
  else if (auto apply = dyn_cast_if_present<affine::AffineApplyOp>(op))
    sum = expand(apply.getAffineMap(), 0, apply.getOperands());
  if (!sum)
    sum.emplace().terms[value] = 1;
  return *sum;
}

/// Follows the views in the kernel back to a buffer from outside it.
bool Matcher::findBuffer() {
  box.buffer = getAccessed(box.access);
  for (Value index : box.access->getOperands().take_back(
           cast<MemRefType>(box.buffer.getType()).getRank()))
    indices.push_back(expand(index));
  while (true) {
    // Also outside, where a cast may hide static sizes.
    if (auto cast = box.buffer.getDefiningOp<memref::CastOp>()) {
      box.buffer = cast.getSource();
      continue;
    }
    if (!isDefinedIn(box.buffer, program.loop))
      break;
    auto view = box.buffer.getDefiningOp<memref::SubViewOp>();
    if (!view || !view.hasUnitStride())
      return false;
    SmallVector<LinearSum> inner = std::exchange(indices, {});
    const LinearSum *next = inner.begin();
    for (auto [dim, offset] : llvm::enumerate(view.getMixedOffsets()))
      indices.emplace_back(expand(offset))
          .add(view.getDroppedDims()[dim] ? LinearSum() : *next++, 1);
    box.buffer = view.getSource();
  }
  return isa<MemRefType>(box.buffer.getType()) && hasDenseRows(box.buffer);
}

/// Each dimension of the loop that is not short must move along one axis.
bool Matcher::findAxes() {
  auto unused = box.shape.sizes;
  for (const LinearSum &index : indices) {
    Box::Axis &axis = box.axes.emplace_back(Box::Axis{index});
    for (auto [dim, iv] : llvm::enumerate(loop.getInductionVars())) {
      int64_t factor = index.terms.lookup(iv);
      axis.first.terms.erase(iv);
      if (factor == 0 || box.shape.sizes[dim] == 1)
        continue;
      if (factor != 1 || axis.dim || std::exchange(unused[dim], 1) == 1)
        return false;
      axis.dim = dim;
    }
    if (!llvm::all_of(axis.first.terms.keys(),
                      [&](Value term) { return isForeseeable(term, program); }))
      return false;
  }
  return llvm::all_of(unused, [](int64_t size) { return size == 1; }) &&
         box.axes.back().dim &&
         llvm::count_if(box.axes, [](const Box::Axis &axis) {
           return axis.dim.has_value();
         }) == 2;
}

/// Takes in that the access happens only if `index < end`.
bool Matcher::addBound(const LinearSum &index, const LinearSum &end,
                       bool isSigned) {
  LinearSum excess = index;
  excess.add(end, -1);
  LinearSum most = excess;
  for (auto [iv, size] : llvm::zip(loop.getInductionVars(), box.shape.sizes))
    if (most.terms.lookup(iv) == 1) {
      most.terms.erase(iv);
      most.add({size - 1}, 1);
    }
  if (isSigned && most.terms.empty() && most.constant < 0)
    return true;
  for (auto [axis, own, whole] :
       llvm::zip(box.axes, indices,
                 cast<MemRefType>(box.buffer.getType()).getShape())) {
    // Such an axis need not have a stride that the hardware takes.
    if (whole == 1 && !axis.dim)
      continue;
    LinearSum size = own, gap = own;
    size.add(excess, -1);
    gap.add(index, -1);
    // Without a sign, a test also has a lower bound, which must be the
    // buffer's.
    if (axis.end || (!isSigned && (gap.constant != 0 || !gap.terms.empty())) ||
        llvm::any_of(size.terms.keys(), [&](Value term) {
          return isDefinedIn(term, program.loop);
        }))
      continue;
    axis.end = size;
    return true;
  }
  return false;
}

bool Matcher::addBound(const LinearSum &index, Value end, bool isSigned) {
  Operation *op = isSigned && isDefinedIn(end, program.loop)
                      ? end.getDefiningOp()
                      : nullptr;
  if (isa_and_present<arith::MinSIOp>(op))
    return addBound(index, op->getOperand(0), isSigned) &&
           addBound(index, op->getOperand(1), isSigned);
  auto least = dyn_cast_if_present<affine::AffineMinOp>(op);
  if (!least)
    return addBound(index, expand(end), isSigned);
  return llvm::all_of(llvm::seq(least.getMap().getNumResults()),
                      [&](unsigned number) {
                        std::optional<LinearSum> part =
                            expand(least.getMap(), number, least.getOperands());
                        return part && addBound(index, *part, isSigned);
                      });
}

bool Matcher::addCondition(Value condition) {
  if (auto both = condition.getDefiningOp<arith::AndIOp>())
    return addCondition(both.getLhs()) && addCondition(both.getRhs());
  auto test = condition.getDefiningOp<arith::CmpIOp>();
  bool isSigned = test && test.getPredicate() == arith::CmpIPredicate::slt;
  return test && test.getLhs().getType().isIndex() &&
         (isSigned || test.getPredicate() == arith::CmpIPredicate::ult) &&
         addBound(expand(test.getLhs()), test.getRhs(), isSigned);
}

/// Whether what is static of the box is within the hardware's limits. The host
/// tests the rest.
bool Matcher::fits() const {
  auto type = cast<MemRefType>(box.buffer.getType());
  auto isWithin = [](int64_t number, int64_t most) {
    return ShapedType::isDynamic(number) || (number >= 1 && number <= most);
  };
  for (auto [axis, size, stride] :
       llvm::zip(box.axes, type.getShape(), type.getStridesAndOffset().first))
    if (!isWithin(size, Box::kMaxSize) ||
        (size != 1 && !isWithin(stride, Box::kMaxStride)) ||
        (axis.end && axis.end->terms.empty() &&
         !isWithin(axis.end->constant,
                   ShapedType::isStatic(size) ? size : Box::kMaxSize)))
      return false;
  Panels panels = box.getPanels();
  return type.getRank() <= kMaxRank && !type.getMemorySpace() &&
         panels.width >= Panels::kLeastWidth &&
         panels.size >= kLeastRows * panels.width &&
         panels.size <= kMaxSide * panels.width;
}

std::optional<Box> Box::match(const TileProgram &program, const TileOp &op,
                              Operation *access, ValueRange conditions) {
  Matcher matcher{
      program, cast<scf::ParallelOp>(op.op), {access, nullptr, op.shape}};
  Type element = getElementTypeOrSelf(getAccessed(access));
  int64_t length = getVectorLength(element, program.target);
  if (!element.isIntOrFloat() || length == 1 ||
      !hasDenseRows(getAccessed(access)) || !matcher.findBuffer() ||
      !matcher.findAxes() ||
      !program.analyze(op, {matcher.box.getDense(), length}).isVector(access))
    return std::nullopt;
  for (auto [iv, end] :
       llvm::zip(matcher.loop.getInductionVars(), matcher.loop.getUpperBound()))
    if (!matcher.addBound(matcher.expand(iv), end, /*isSigned=*/true))
      return std::nullopt;
  return llvm::all_of(conditions,
                      [&](Value one) { return matcher.addCondition(one); }) &&
                 matcher.fits()
             ? std::optional(matcher.box)
             : std::nullopt;
}

Panels Box::getPanels() const {
  return {shape, getDense(), getElementBytes(getElementTypeOrSelf(buffer))};
}

static Index build(KernelBuilder &builder, const LinearSum &sum,
                   const TileProgram &program, IRMapping &values) {
  Index total = sum.constant;
  for (auto [term, factor] : sum.terms)
    total =
        total + builder.wrap(foresee(builder, term, program, values)) * factor;
  return total;
}

Value Box::buildMap(KernelBuilder &builder, const TileProgram &program) const {
  KernelBuilder host(program.loop, program.target);
  Type element = getElementTypeOrSelf(buffer);
  Panels panels = getPanels();
  SmallVector<OpFoldResult> sizes =
      memref::getMixedSizes(host, host.getLoc(), buffer);
  SmallVector<int64_t> sides;
  IRMapping none;
  for (auto [axis, size] : llvm::zip(axes, sizes)) {
    sides.push_back(axis.dim ? shape.sizes[*axis.dim] : 1);
    if (axis.end)
      size = getAsOpFoldResult(
          host.toValue(build(host, *axis.end, program, none)));
  }
  sides.back() /= panels.count;
  Value part = memref::SubViewOp::create(
      host, buffer,
      SmallVector<OpFoldResult>(sizes.size(), host.getIndexAttr(0)), sizes,
      SmallVector<OpFoldResult>(sizes.size(), host.getIndexAttr(1)));
  auto type = nvgpu::TensorMapDescriptorType::get(
      host.getContext(),
      MemRefType::get(
          sides, element, AffineMap(),
          host.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Workgroup)),
      static_cast<nvgpu::TensorMapSwizzleKind>(
          llvm::Log2_64(panels.width / 16)),
      nvgpu::TensorMapL2PromoKind::L2PROMO_128B,
      nvgpu::TensorMapOOBKind::OOB_ZERO,
      nvgpu::TensorMapInterleaveKind::INTERLEAVE_NONE);
  Value tensor =
      memref::CastOp::create(host, UnrankedMemRefType::get(element, 0), part);
  return nvgpu::TmaCreateDescriptorOp::create(
      builder, type, tensor,
      host.toValues(SmallVector<Index>(sides.begin(), sides.end())));
}

void Box::forEachPanel(KernelBuilder &builder, const TileProgram &program,
                       IRMapping values,
                       function_ref<void(ValueRange, int64_t)> copy) const {
  SmallVector<Index> origin;
  for (const Axis &axis : llvm::reverse(axes)) {
    Index first = build(builder, axis.first, program, values);
    // Only a box with a bound can be far outside it.
    origin.push_back(axis.end ? maximum(minimum(first, kMaxSize), -kMaxSize)
                              : first);
  }
  Panels panels = getPanels();
  for (int64_t panel = 0; panel < panels.count; ++panel) {
    copy(builder.toValues(origin), panel * panels.size);
    origin.front() = origin.front() + shape.sizes[getDense()] / panels.count;
  }
}
