#include "Feasibility.h"

#include "mlir/Analysis/Presburger/Simplex.h"
#include "mlir/Analysis/Presburger/Utils.h"

using namespace mlir;
using namespace mlir::presburger;

static constexpr unsigned kMaxVariables = 96;
static constexpr unsigned kMaxBranches = 96;

/// Removes the equalities in rows `[0, count)` by integer changes of variable,
/// so that what they say about divisibility shows in the other rows. Returns
/// false if they have no integer solution.
static bool eliminateEqualities(IntMatrix &rows, unsigned count) {
  unsigned constant = rows.getNumColumns() - 1;
  for (unsigned row = 0; row < count; ++row) {
    // Euclid's algorithm on columns leaves one variable in the row.
    std::optional<unsigned> pivot;
    for (unsigned column = 0; column < constant; ++column) {
      if (rows(row, column) == 0)
        continue;
      if (!pivot) {
        pivot = column;
        continue;
      }
      while (true) {
        rows.addToColumn(*pivot, column,
                         -(rows(row, column) / rows(row, *pivot)));
        if (rows(row, column) == 0)
          break;
        rows.swapColumns(*pivot, column);
      }
    }
    if (!pivot) {
      if (rows(row, constant) != 0)
        return false;
      continue;
    }
    if (rows(row, constant) % rows(row, *pivot) != 0)
      return false;
    rows.addToColumn(*pivot, constant,
                     -(rows(row, constant) / rows(row, *pivot)));
    for (unsigned other = 0; other < rows.getNumRows(); ++other)
      rows(other, *pivot) = 0;
  }
  return true;
}

/// Searches for an integer point by branch and bound.
static bool search(Simplex &simplex, unsigned &budget) {
  std::optional<SmallVector<Fraction, 8>> sample = simplex.getRationalSample();
  if (!sample)
    return false;
  const auto *fraction = llvm::find_if(
      *sample, [](const Fraction &x) { return x.num % x.den != 0; });
  if (fraction == sample->end() || budget == 0)
    return true;
  --budget;
  for (int sign : {-1, 1}) {
    SmallVector<DynamicAPInt> bound(sample->size() + 1, DynamicAPInt(0));
    bound[fraction - sample->begin()] = sign;
    bound.back() = sign < 0 ? floor(*fraction) : -ceil(*fraction);
    SimplexRollbackScopeExit undo(simplex);
    simplex.addInequality(bound);
    if (search(simplex, budget))
      return true;
  }
  return false;
}

bool heddle::mayHoldPoint(const IntegerRelation &set) {
  if (set.getNumVars() > kMaxVariables)
    return true;
  IntMatrix rows(0, set.getNumCols());
  for (unsigned row = 0; row < set.getNumEqualities(); ++row)
    rows.appendExtraRow(set.getEquality(row));
  for (unsigned row = 0; row < set.getNumInequalities(); ++row)
    rows.appendExtraRow(set.getInequality(row));
  if (!eliminateEqualities(rows, set.getNumEqualities()))
    return false;

  Simplex simplex(set.getNumVars());
  for (unsigned row = set.getNumEqualities(); row < rows.getNumRows(); ++row) {
    MutableArrayRef<DynamicAPInt> bound = rows.getRow(row);
    // Over the integers, 32k >= 1 means k >= 1.
    DynamicAPInt divisor = normalizeRange(bound.drop_back());
    if (divisor > 1)
      bound.back() = floorDiv(bound.back(), divisor);
    if (divisor != 0)
      simplex.addInequality(bound);
    else if (bound.back() < 0)
      return false;
  }
  unsigned budget = kMaxBranches;
  return search(simplex, budget);
}
