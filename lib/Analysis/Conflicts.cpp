#include "heddle/Analysis/Conflicts.h"

#include "Feasibility.h"
#include "heddle/Analysis/Workers.h"
#include "mlir/Analysis/FlatLinearValueConstraints.h"
#include "mlir/IR/IntegerSet.h"

using namespace mlir;
using namespace heddle;
using Form = Access::Form;

namespace {
/// How a variable of the later access relates to those of the earlier one.
struct Link {
  enum Kind : uint8_t { Free, Same, Next, After };
  Kind kind = Free;
  int64_t other = 0;
};

/// The conditions under which two accesses touch the same byte. The first six
/// dimensions are the earlier thread's ids, and the next six the later one's.
class Meeting {
public:
  Meeting(const Access &earlier, const Access &later, ArrayRef<Link> links,
          bool compareLocations, const Encounter &encounter);

  /// Whether they can meet with different values of `id`.
  bool canDiffer(AffineExpr id) const;

private:
  void add(AffineExpr expr, bool isZero) {
    constraints.push_back(expr);
    zero.push_back(isZero);
  }
  void addDomain(const Access &access, AffineMap relation);

  SmallVector<AffineExpr> laterIds, constraints;
  SmallVector<bool> zero;
  unsigned numSymbols;
};
} // namespace

void Meeting::addDomain(const Access &access, AffineMap relation) {
  for (auto [index, expr] :
       llvm::enumerate(relation.getResults().drop_front(access.rank)))
    add(expr, index < access.numEqualities);
}

Meeting::Meeting(const Access &earlier, const Access &later,
                 ArrayRef<Link> links, bool compareLocations,
                 const Encounter &encounter)
    : numSymbols(earlier.variables.size()) {
  MLIRContext *context = earlier.relation.getContext();
  for (unsigned dim = 0; dim < kNumIdDims; ++dim) {
    AffineExpr first = getAffineDimExpr(dim, context);
    int64_t size = dim < 3 ? encounter.block[dim] : encounter.grid[dim - 3];
    bool same = size == 1 || (dim >= 3 && !encounter.acrossBlocks);
    laterIds.push_back(same ? first
                            : getAffineDimExpr(kNumIdDims + dim, context));
    for (AffineExpr id : {first, laterIds.back()}) {
      add(id, /*isZero=*/size == 1);
      if (size > 1)
        add(size - 1 - id, /*isZero=*/false);
      if (same)
        break;
    }
  }

  SmallVector<AffineExpr> symbols;
  for (const Link &link : links) {
    AffineExpr other = getAffineSymbolExpr(link.other, context);
    if (link.kind == Link::Same || link.kind == Link::Next) {
      symbols.push_back(other + (link.kind == Link::Next ? 1 : 0));
      continue;
    }
    symbols.push_back(getAffineSymbolExpr(numSymbols++, context));
    if (link.kind == Link::After)
      add(symbols.back() - other - 1, /*isZero=*/false);
  }
  AffineMap renamed = later.relation.replaceDimsAndSymbols(
      laterIds, symbols, 2 * kNumIdDims, numSymbols);
  addDomain(earlier, earlier.relation);
  addDomain(later, renamed);
  if (compareLocations)
    for (auto [a, b] : llvm::zip(earlier.getLocation(), renamed.getResults()))
      add(a - b, /*isZero=*/true);
}

bool Meeting::canDiffer(AffineExpr id) const {
  AffineExpr gap = id - id.replaceDims(laterIds);
  return llvm::any_of(std::array{gap - 1, -gap - 1}, [&](AffineExpr order) {
    SmallVector<AffineExpr> exprs = constraints;
    exprs.push_back(order);
    std::vector<SmallVector<int64_t, 8>> rows;
    FlatLinearConstraints set;
    if (failed(getFlattenedAffineExprs(
            AffineMap::get(2 * kNumIdDims, numSymbols, exprs, id.getContext()),
            &rows, &set)))
      return true;
    for (auto [index, row] : llvm::enumerate(rows))
      if (index < zero.size() && zero[index])
        set.addEquality(row);
      else
        set.addInequality(row);
    return mayHoldPoint(set);
  });
}

static Link findLink(const Variable &variable, const Access &earlier,
                     const Encounter &encounter) {
  const auto *match = llvm::find(earlier.variables, variable);
  if (!variable.value || match == earlier.variables.end())
    return {};
  int64_t other = match - earlier.variables.begin();
  if (variable.depth <= (variable.role == Variable::Role::Worker
                             ? encounter.sharedWorkerDepth
                             : encounter.sharedDepth))
    return {Link::Same, other};
  if (variable.value == encounter.advancing &&
      variable.role == Variable::Role::Count)
    return {encounter.adjacent ? Link::Next : Link::After, other};
  return {};
}

static Reach measure(const Meeting &meeting, const Encounter &encounter,
                     MLIRContext *context) {
  if (encounter.acrossBlocks)
    for (unsigned axis = 0; axis < 3; ++axis)
      if (encounter.grid[axis] != 1 &&
          meeting.canDiffer(getAffineDimExpr(3 + axis, context)))
        return Reach::Grid;
  LaunchShape shape;
  shape.block = encounter.block;
  AffineExpr thread =
      Group::getLaunch(shape, context).getThreadNumber(context).id;
  if (!meeting.canDiffer(thread))
    return Reach::Thread;
  bool withinWarp = encounter.warpSize != 0 &&
                    !meeting.canDiffer(thread.floorDiv(encounter.warpSize));
  return withinWarp ? Reach::Warp : Reach::Group;
}

Reach ConflictSolver::solveAligned(const Access &earlier, const Access &later,
                                   const Encounter &encounter) {
  bool compareLocations = earlier.buffer.kind != Buffer::Kind::Unknown &&
                          earlier.buffer.identity == later.buffer.identity &&
                          earlier.form == later.form &&
                          earlier.rank == later.rank;
  SmallVector<int64_t, 24> question = {compareLocations, encounter.warpSize,
                                       encounter.acrossBlocks};
  for (const Access *access : {&earlier, &later})
    question.append(
        {reinterpret_cast<intptr_t>(access->relation.getAsOpaquePointer()),
         access->rank, access->numEqualities});
  llvm::append_values(question, encounter.grid[0], encounter.grid[1],
                      encounter.grid[2]);
  llvm::append_range(question, encounter.block);
  SmallVector<Link> links;
  for (const Variable &variable : later.variables) {
    links.push_back(findLink(variable, earlier, encounter));
    question.append({links.back().kind, links.back().other});
  }

  auto [answer, isNew] = answers.try_emplace(std::move(question));
  if (isNew)
    answer->second =
        measure(Meeting(earlier, later, links, compareLocations, encounter),
                encounter, earlier.relation.getContext());
  return answer->second;
}

Reach ConflictSolver::solve(const Access &earlier, const Access &later,
                            const Encounter &encounter) {
  if ((!earlier.writes && !later.writes) ||
      (earlier.commutes && earlier.commutes == later.commutes) ||
      !mayOverlap(earlier.buffer, later.buffer, encounter.sharedDepth))
    return Reach::Thread;
  if (earlier.buffer.kind == Buffer::Kind::Unknown ||
      earlier.buffer.identity != later.buffer.identity ||
      earlier.form == later.form || earlier.form == Form::Whole ||
      later.form == Form::Whole)
    return solveAligned(earlier, later, encounter);

  Access first = earlier, second = later;
  Access &indexed = first.form == Form::Indices ? first : second;
  // If this fails, the forms still differ, and any two places may meet.
  (void)indexed.convertToBytes(
      cast<MemRefType>(indexed.buffer.value.getType()));
  return solveAligned(first, second, encounter);
}
