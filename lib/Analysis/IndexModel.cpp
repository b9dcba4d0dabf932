#include "heddle/Analysis/IndexModel.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace heddle;

/// Deeper chains and larger constants are left opaque, which keeps expressions
/// small and their coefficients far from overflow.
static constexpr unsigned kMaxNesting = 12;
static constexpr int64_t kMaxFactor = int64_t{1} << 24;

static std::optional<int64_t> asConstant(AffineExpr expr) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();
  return std::nullopt;
}

/// `expr` if it is a positive constant fit to multiply or divide by.
static std::optional<int64_t> getFactor(AffineExpr expr) {
  std::optional<int64_t> value = asConstant(expr);
  return value && *value > 0 && *value <= kMaxFactor ? value : std::nullopt;
}

IndexModel::IndexModel(Operation *anchor, const Uniformity &uniformity,
                       bool perThread)
    : context(anchor->getContext()), top(anchor->getParentRegion()),
      uniformity(uniformity), perThread(perThread) {}

IndexModel::Frame::Frame(IndexModel &model)
    : model(model), variables(model.variables.size()),
      zeros(model.zeros.size()), facts(model.facts.size()),
      known(model.known.size()), blocks(model.blocks.size()) {}

IndexModel::Frame::~Frame() {
  model.variables.truncate(variables);
  model.zeros.truncate(zeros);
  model.facts.truncate(facts);
  model.blocks.truncate(blocks);
  while (model.known.size() > known)
    model.known.pop_back();
}

AffineExpr IndexModel::getConstant(int64_t constant) const {
  return getAffineConstantExpr(constant, context);
}

AffineExpr IndexModel::addVariable(Variable variable) {
  variables.push_back(variable);
  return getAffineSymbolExpr(variables.size() - 1, context);
}

int IndexModel::getDepth(Value value) const {
  if (uniformity.varies(value))
    return Variable::kPrivate;
  const auto *entered = llvm::find(blocks, value.getParentBlock());
  if (entered != blocks.end())
    return static_cast<int>(entered - blocks.begin()) + 1;
  return value.getParentRegion()->isAncestor(top) ? 0 : Variable::kPrivate;
}

AffineExpr IndexModel::makeVariable(Value value, Variable::Role role) {
  int depth = getDepth(value);
  return addVariable(
      {depth == Variable::kPrivate ? Value() : value, role, depth, {}});
}

AffineExpr IndexModel::makeBelow(AffineExpr size) {
  if (size == 1)
    return getConstant(0);
  AffineExpr index = makeUnknown();
  assumeWithin(index, getConstant(0), size);
  return index;
}

void IndexModel::assumeNonNegative(AffineExpr expr) {
  if (asConstant(expr).value_or(-1) < 0 && !llvm::is_contained(facts, expr))
    facts.push_back(expr);
}

void IndexModel::assumeWithin(AffineExpr expr, AffineExpr low,
                              AffineExpr high) {
  assumeNonNegative(expr - low);
  assumeNonNegative(high - 1 - expr);
}

/// Whether `id` is affine without the size of the grid.
static bool isStaticId(AffineExpr id) {
  return llvm::none_of(llvm::seq(kNumIdSymbols), [&](unsigned symbol) {
    return id.isFunctionOfSymbol(symbol);
  });
}

void IndexModel::assume(ArrayRef<IdBound> bounds) {
  for (const IdBound &bound : bounds)
    if (isStaticId(bound.id))
      assumeNonNegative(bound.limit - 1 - bound.id);
}

bool IndexModel::isNonNegative(AffineExpr expr) const {
  if (isa<AffineDimExpr>(expr) || expr.getKind() == AffineExprKind::Mod ||
      llvm::is_contained(facts, expr))
    return true;
  if (auto binary = dyn_cast<AffineBinaryOpExpr>(expr))
    return isNonNegative(binary.getLHS()) && isNonNegative(binary.getRHS());
  return asConstant(expr).value_or(-1) >= 0;
}

void IndexModel::define(Value value, AffineExpr expr) { known[value] = expr; }

AffineExpr IndexModel::get(OpFoldResult value) {
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return *constant / kMaxFactor / kMaxFactor == 0 ? getConstant(*constant)
                                                    : makeUnknown();
  auto dynamic = cast<Value>(value);
  if (AffineExpr expr = known.lookup(dynamic))
    return expr;
  llvm::SaveAndRestore deeper(nesting, nesting + 1);
  AffineExpr expr = nesting < kMaxNesting ? derive(dynamic) : AffineExpr();
  if (!expr || !expr.isPureAffine())
    expr = makeVariable(dynamic, Variable::Role::Value);
  define(dynamic, expr);
  return expr;
}

SmallVector<AffineExpr> IndexModel::get(AffineMap map, ValueRange operands) {
  SmallVector<AffineExpr> inputs, results;
  for (Value operand : operands)
    inputs.push_back(get(operand));
  for (AffineExpr result : map.getResults())
    results.push_back(result.replaceDimsAndSymbols(
        ArrayRef(inputs).take_front(map.getNumDims()),
        ArrayRef(inputs).drop_front(map.getNumDims())));
  return results;
}

AffineExpr IndexModel::deriveArithmetic(Operation *op) {
  if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::FloorDivSIOp,
           arith::DivUIOp, arith::DivSIOp, arith::RemUIOp, arith::RemSIOp,
           arith::AndIOp>(op))
    return {};
  AffineExpr lhs = get(op->getOperand(0)), rhs = get(op->getOperand(1));
  if (isa<arith::AddIOp>(op))
    return lhs + rhs;
  if (isa<arith::SubIOp>(op))
    return lhs - rhs;
  if (isa<arith::MulIOp>(op))
    return getFactor(lhs) || getFactor(rhs) ? lhs * rhs : AffineExpr();
  std::optional<int64_t> factor = getFactor(rhs);
  if (!factor)
    return {};
  if (isa<arith::AndIOp>(op))
    return llvm::isMask_64(*factor) ? lhs % (*factor + 1) : AffineExpr();
  // The other divisions agree with affine ones only from 0 up.
  if (!isa<arith::FloorDivSIOp>(op) && !isNonNegative(lhs))
    return {};
  return isa<arith::RemUIOp, arith::RemSIOp>(op) ? lhs % rhs
                                                 : lhs.floorDiv(rhs);
}

/// The axis along which `value` is the thread's id.
static std::optional<unsigned> getThreadAxis(Value value) {
  if (auto id = value.getDefiningOp<gpu::ThreadIdOp>())
    return static_cast<unsigned>(id.getDimension());
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument || !isa<gpu::LaunchOp>(argument.getOwner()->getParentOp()) ||
      !argument.getOwner()->isEntryBlock() || argument.getArgNumber() / 3 != 1)
    return std::nullopt;
  return argument.getArgNumber() % 3;
}

AffineExpr IndexModel::derive(Value value) {
  if (std::optional<unsigned> axis = getThreadAxis(value))
    return perThread ? getAffineDimExpr(*axis, context) : getConstant(0);
  Operation *op = value.getDefiningOp();
  if (!op || !value.getType().isIndex())
    return {};
  if (auto apply = dyn_cast<affine::AffineApplyOp>(op))
    return get(apply.getAffineMap(), apply.getOperands()).front();
  if (isa<affine::AffineMinOp, affine::AffineMaxOp>(op)) {
    AffineExpr result = makeVariable(value, Variable::Role::Value);
    AffineMap map = op->getAttrOfType<AffineMapAttr>("map").getValue();
    for (AffineExpr bound : get(map, op->getOperands()))
      if (bound.isPureAffine())
        assumeNonNegative(isa<affine::AffineMinOp>(op) ? bound - result
                                                       : result - bound);
    return result;
  }
  if (auto join = dyn_cast<affine::AffineLinearizeIndexOp>(op)) {
    AffineExpr sum;
    for (auto [index, size] :
         llvm::zip(join.getMultiIndex(), join.getPaddedBasis()))
      sum = sum ? sum * get(size) + get(index) : get(index);
    return sum;
  }
  if (auto split = dyn_cast<affine::AffineDelinearizeIndexOp>(op)) {
    unsigned position = cast<OpResult>(value).getResultNumber();
    SmallVector<OpFoldResult> basis = split.getPaddedBasis();
    AffineExpr digit = get(split.getLinearIndex());
    for (OpFoldResult size :
         llvm::reverse(llvm::drop_begin(basis, position + 1)))
      digit = digit.floorDiv(get(size));
    return position == 0 ? digit : digit % get(basis[position]);
  }
  return deriveArithmetic(op);
}

void IndexModel::assume(Value condition, bool holds) {
  if (auto both = condition.getDefiningOp<arith::AndIOp>(); both && holds) {
    llvm::SaveAndRestore deeper(nesting, nesting + 1);
    if (nesting < kMaxNesting)
      for (Value operand : both->getOperands())
        assume(operand, true);
  }
  auto compare = condition.getDefiningOp<arith::CmpIOp>();
  if (!compare || !compare.getLhs().getType().isIndex())
    return;
  AffineExpr lhs = get(compare.getLhs()), rhs = get(compare.getRhs());
  using Predicate = arith::CmpIPredicate;
  Predicate predicate = holds ? compare.getPredicate()
                              : arith::invertPredicate(compare.getPredicate());
  if (predicate >= Predicate::ult &&
      !(isNonNegative(lhs) && isNonNegative(rhs)))
    return;
  switch (predicate) {
  case Predicate::eq:
    return assumeZero(lhs - rhs);
  case Predicate::slt:
  case Predicate::ult:
    return assumeNonNegative(rhs - lhs - 1);
  case Predicate::sle:
  case Predicate::ule:
    return assumeNonNegative(rhs - lhs);
  case Predicate::sgt:
  case Predicate::ugt:
    return assumeNonNegative(lhs - rhs - 1);
  case Predicate::sge:
  case Predicate::uge:
    return assumeNonNegative(lhs - rhs);
  case Predicate::ne:
    return;
  }
}

/// Defines `iv` as the value that it has in iteration `number` of its loop.
void IndexModel::defineInduction(Value iv, AffineExpr number, OpFoldResult lb,
                                 OpFoldResult ub, OpFoldResult step) {
  AffineExpr low = get(lb), stride = get(step);
  AffineExpr expr = number && getFactor(stride)
                        ? low + number * stride
                        : makeVariable(iv, Variable::Role::Value);
  assumeWithin(expr, low, get(ub));
  define(iv, expr);
}

void IndexModel::enter(Block &block, bool learn) {
  blocks.push_back(&block);
  if (!learn)
    return;
  Operation *op = block.getParentOp();
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return assume(branch.getCondition(), &block == branch.thenBlock());
  if (!isa<scf::ForOp, scf::ForallOp, scf::ParallelOp>(op))
    return;
  if (auto loop = dyn_cast<scf::ForOp>(op); loop && loop.getUnsignedCmp())
    return;
  auto loop = cast<LoopLikeOpInterface>(op);
  for (auto [iv, lb, ub, step] : llvm::zip(
           loop.getLoopInductionVars().value_or(SmallVector<Value>()),
           loop.getLoopLowerBounds().value_or(SmallVector<OpFoldResult>()),
           loop.getLoopUpperBounds().value_or(SmallVector<OpFoldResult>()),
           loop.getLoopSteps().value_or(SmallVector<OpFoldResult>())))
    if (iv.getType().isIndex())
      defineInduction(iv, makeVariable(iv, Variable::Role::Count), lb, ub,
                      step);
}

/// The number of the iteration that a thread takes from `deal`, whose first
/// induction variable is `iv`.
AffineExpr IndexModel::numberIteration(Value iv, const Deal &deal,
                                       bool masked) {
  AffineExpr worker;
  if (isStaticId(deal.workers.id)) {
    // A variable of its own says that two threads are of one group.
    worker = makeVariable(iv, Variable::Role::Worker);
    variables.back().definition = deal.workers.id;
    assumeZero(worker - deal.workers.id);
    assumeNonNegative(worker);
  }
  bool isAffine = worker && !masked && getFactor(deal.workers.extent);
  if (isAffine && deal.fit != Fit::Strided)
    return worker;
  AffineExpr count = makeVariable(iv, Variable::Role::Count);
  assumeNonNegative(count);
  return isAffine ? worker + count * deal.workers.extent : count;
}

void IndexModel::enter(const MappedLoop &loop, const Assignment &assignment) {
  blocks.push_back(loop.op.getBody());
  assume(assignment.active);
  SmallVector<OpFoldResult> lbs = loop.op.getMixedLowerBound(),
                            ubs = loop.op.getMixedUpperBound(),
                            steps = loop.op.getMixedStep();
  for (const Deal &deal : assignment.deals) {
    AffineExpr rest = numberIteration(loop.op.getInductionVar(deal.dims[0]),
                                      deal, assignment.mask.has_value());
    for (unsigned dim : deal.dims) {
      AffineExpr number = rest;
      if (rest && dim != deal.dims.back()) {
        int64_t trips = loop.trips[dim];
        bool isStatic = trips > 0 && trips <= kMaxFactor;
        number = isStatic ? rest % trips : AffineExpr();
        rest = isStatic ? rest.floorDiv(trips) : AffineExpr();
      }
      defineInduction(loop.op.getInductionVar(dim), number, lbs[dim], ubs[dim],
                      steps[dim]);
    }
  }
}

void IndexModel::describe(Access &access, ArrayRef<AffineExpr> location) const {
  SmallVector<AffineExpr> results(location);
  results.append(zeros);
  results.append(facts);
  access.relation =
      AffineMap::get(kNumIdDims, variables.size(), results, context);
  access.rank = location.size();
  access.numEqualities = zeros.size();
  access.variables.assign(variables.begin(), variables.end());
}
