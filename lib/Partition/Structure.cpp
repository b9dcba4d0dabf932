#include "Structure.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace heddle;

/// One thread takes a row of up to this many adjacent elements.
static constexpr int64_t kShortRow = 16;
/// One thread takes a strided row of up to this many, or any if there are
/// enough.
static constexpr int64_t kShortColumn = 64, kManyColumns = 1 << 19;
/// Up to this many rows cannot fill a GPU, and rows this long are worth
/// slicing.
static constexpr int64_t kFewRows = 128, kLongRow = 1 << 15;
/// With a shorter side, most of a contraction's tile would be empty.
static constexpr int64_t kMinSide = 8;

/// A size that is not known counts as large.
static bool isAtMost(int64_t size, int64_t limit) {
  return ShapedType::isStatic(size) && size <= limit;
}

/// The values, each of fewer dimensions than `term`, that it is computed from.
static Values findFactors(const Fusion &fusion, Value term) {
  DimSet all = fusion.getTraits(term).dims;
  llvm::SetVector<Value> seen;
  seen.insert(term);
  Values factors;
  for (size_t next = 0; next < seen.size(); ++next) {
    Value value = seen[next];
    Operation *op = value.getDefiningOp();
    DimSet dims = fusion.getTraits(value).dims;
    if (dims == 0)
      continue;
    // A tile is best kept in its narrow type.
    if (op &&
        (dims == all || isa<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(op)))
      seen.insert_range(getInputs(op));
    else
      factors.push_back(value);
  }
  return factors;
}

std::optional<Contraction> Contraction::match(const Fusion &fusion) {
  if (fusion.reductions.size() != 1 ||
      llvm::any_of(fusion.stores, [&](const auto &store) {
        return fusion.isWithinRow(store.second);
      }))
    return std::nullopt;
  Values factors = findFactors(fusion, fusion.reductions.front().second.term);
  if (factors.size() != 2 || !llvm::all_of(factors, [](Value factor) {
        return factor.getType().isSignlessIntOrIndexOrFloat();
      }))
    return std::nullopt;
  Contraction shape{{Operand{factors[0]}, Operand{factors[1]}}};
  for (unsigned dim : fusion.parallelDims) {
    bool inFirst = contains(fusion.getTraits(factors[0]).dims, dim);
    bool inSecond = contains(fusion.getTraits(factors[1]).dims, dim);
    (inFirst == inSecond ? shape.batch : shape.operands[inSecond].dims)
        .push_back(dim);
  }
  if (shape.operands[0].dims.empty() || shape.operands[1].dims.empty())
    return std::nullopt;
  if (!fusion.stores.empty() && fusion.stores.front().second.getDensestDim() ==
                                    shape.operands[0].dims.back())
    std::swap(shape.operands[0], shape.operands[1]);
  return shape;
}

static bool isContraction(const Fusion &fusion) {
  std::optional<Contraction> shape = Contraction::match(fusion);
  return shape && llvm::none_of(shape->operands, [&](const auto &operand) {
           return isAtMost(fusion.countPoints(operand.dims), kMinSide - 1);
         });
}

bool heddle::isParallelScan(const Fusion &fusion) {
  return !fusion.running.empty() && fusion.countSweeps() == 1 &&
         llvm::none_of(
             llvm::make_second_range(fusion.reductions),
             [&](const Reduction &reduction) {
               return llvm::any_of(
                   fusion.findLeaves(reduction.term),
                   [&](Value leaf) { return fusion.running.contains(leaf); });
             });
}

Structure heddle::classify(const Fusion &fusion) {
  if (fusion.reductions.empty())
    return Structure::Pointwise;
  if (isContraction(fusion))
    return Structure::Contraction;
  int64_t rows = fusion.countPoints(fusion.parallelDims);
  int64_t length = fusion.countPoints(fusion.reductionDims);
  std::optional<unsigned> densest = fusion.findDensest(
      llvm::to_vector(llvm::seq<unsigned>(fusion.extents.size())));
  if (isAtMost(length, kShortRow))
    return Structure::Pointwise;
  bool isStrided = densest && llvm::is_contained(fusion.parallelDims, *densest);
  if (isStrided && (isAtMost(length, kShortColumn) || rows >= kManyColumns))
    return Structure::Pointwise;
  if (!fusion.running.empty())
    return (isStrided && !isAtMost(rows, kFewRows)) || !isParallelScan(fusion)
               ? Structure::Pointwise
               : Structure::Scan;
  if (isStrided)
    return Structure::Columns;
  return isAtMost(rows, kFewRows) && !isAtMost(length, kLongRow)
             ? Structure::LongRows
             : Structure::Rows;
}

bool heddle::keepsStructure(Structure structure, const Fusion &fusion) {
  // A running total exists only during its own sweep.
  if (!fusion.running.empty())
    return structure == Structure::Scan
               ? isParallelScan(fusion)
               : structure == Structure::Pointwise && fusion.countSweeps() <= 1;
  if (structure == Structure::Contraction)
    return isContraction(fusion);
  return structure == Structure::Pointwise || structure == Structure::Rows ||
         fusion.countSweeps() <= 1;
}
