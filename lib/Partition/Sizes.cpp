#include "Sizes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace heddle;

SizeKey heddle::getSizeKey(Value buffer, unsigned dim) {
  auto type = cast<MemRefType>(buffer.getType());
  auto alloc = buffer.getDefiningOp<memref::AllocOp>();
  if (!type.isDynamicDim(dim))
    return {nullptr, type.getDimSize(dim)};
  if (!alloc)
    return {buffer, dim};
  Value size = alloc.getDynamicSizes()[type.getDynamicDimIndex(dim)];
  if (auto read = size.getDefiningOp<memref::DimOp>();
      read && isa<MemRefType>(read.getSource().getType()))
    if (std::optional<int64_t> index = read.getConstantIndex())
      return getSizeKey(read.getSource(), *index);
  return {size, -1};
}

/// Canonicalization casts one operand to the sizes of another, on trust.
static Value skipGuesses(Value buffer, unsigned dim) {
  auto guess = buffer.getDefiningOp<memref::CastOp>();
  auto type =
      guess ? dyn_cast<MemRefType>(guess.getSource().getType()) : nullptr;
  return type && type.isDynamicDim(dim) ? skipGuesses(guess.getSource(), dim)
                                        : buffer;
}

namespace {
/// One dimension of an operand.
struct Size {
  Size(OpOperand &operand, unsigned dim)
      : key(getSizeKey(skipGuesses(operand.get(), dim), dim)),
        operand(operand.getOperandNumber()), dim(dim) {}

  bool isStatic() const { return !key.first; }
  Value build(ImplicitLocOpBuilder &builder) const {
    if (isStatic())
      return arith::ConstantIndexOp::create(builder, key.second);
    return key.second < 0
               ? key.first
               : builder.createOrFold<memref::DimOp>(key.first, key.second);
  }
  /// In the caller's terms, where it can be.
  std::string describe() const {
    if (isStatic())
      return std::to_string(key.second);
    auto argument = dyn_cast<BlockArgument>(key.first);
    if (key.second < 0 || !argument || !argument.getOwner()->isEntryBlock() ||
        !isa<FunctionOpInterface>(argument.getOwner()->getParentOp()))
      return llvm::formatv("dimension {0} of operand {1}", dim, operand);
    return llvm::formatv("dimension {0} of argument {1}", key.second,
                         argument.getArgNumber());
  }

  SizeKey key;
  unsigned operand, dim;
};
} // namespace

/// Asserts that `index`, a window's say, is within `size` at the last point.
static void assertReach(ImplicitLocOpBuilder &builder, AffineExpr index,
                        const Size &size, ArrayRef<std::optional<Size>> loops) {
  auto compare = [&](arith::CmpIPredicate predicate, Value a, Value b) {
    return builder.createOrFold<arith::CmpIOp>(predicate, a, b);
  };
  Value one = arith::ConstantIndexOp::create(builder, 1);
  SmallVector<Value> last, excuses;
  for (const std::optional<Size> &loop : loops) {
    if (!loop)
      return;
    Value trips = loop->build(builder);
    last.push_back(builder.createOrFold<arith::SubIOp>(trips, one));
    excuses.push_back(compare(arith::CmpIPredicate::slt, trips, one));
  }
  Value holds = compare(arith::CmpIPredicate::slt,
                        builder.createOrFold<affine::AffineApplyOp>(
                            AffineMap::get(loops.size(), 0, index), last),
                        size.build(builder));
  for (Value isEmpty : excuses)
    holds = builder.createOrFold<arith::OrIOp>(holds, isEmpty);
  if (!isConstantIntValue(holds, -1))
    cf::AssertOp::create(builder, holds,
                         size.describe() +
                             " is too small for this op's other operands");
}

void SizeAsserter::guard(linalg::LinalgOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  SmallVector<std::optional<Size>> loops(op.getNumLoops());
  SmallVector<std::pair<AffineExpr, Size>> computed;
  for (OpOperand &operand : op->getOpOperands()) {
    if (!isa<MemRefType>(operand.get().getType()))
      continue;
    for (auto [dim, index] :
         llvm::enumerate(op.getMatchingIndexingMap(&operand).getResults())) {
      Size size(operand, dim);
      auto loop = dyn_cast<AffineDimExpr>(index);
      if (!loop) {
        computed.emplace_back(index, size);
        continue;
      }
      std::optional<Size> &first = loops[loop.getPosition()];
      if (!first)
        first = size;
      if (equal.isEquivalent(first->key, size.key))
        continue;
      equal.unionSets(first->key, size.key);
      Value wanted = first->build(builder), found = size.build(builder);
      cf::AssertOp::create(
          builder,
          arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, wanted,
                                found),
          size.isStatic()
              ? first->describe() + " must equal " + size.describe()
              : size.describe() + " must equal " + first->describe());
    }
  }
  for (const auto &[index, size] : computed)
    assertReach(builder, index, size, loops);
}
