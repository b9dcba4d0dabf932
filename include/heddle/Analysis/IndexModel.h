#ifndef HEDDLE_ANALYSIS_INDEXMODEL_H
#define HEDDLE_ANALYSIS_INDEXMODEL_H

#include "heddle/Analysis/Access.h"
#include "heddle/Analysis/Uniformity.h"
#include "heddle/Analysis/Workers.h"
#include "llvm/ADT/MapVector.h"

namespace heddle {

/// Describes the index values at one point of a kernel as affine expressions
/// of the thread's ids and of variables, with what is known about both. It is
/// moved through the kernel from the outside in.
class IndexModel {
public:
  /// `anchor` is the op that is the kernel. With `perThread`,
  /// `gpu.thread_id` is the thread's own; otherwise it is 0.
  IndexModel(mlir::Operation *anchor, const Uniformity &uniformity,
             bool perThread);

  /// Forgets, when it ends, all that the model learnt since it began.
  class Frame {
  public:
    explicit Frame(IndexModel &model);
    Frame(const Frame &) = delete;
    Frame &operator=(const Frame &) = delete;
    ~Frame();

  private:
    IndexModel &model;
    size_t variables, zeros, facts, known, blocks;
  };

  /// Moves into `block`, and may learn from the loop or condition around it.
  void enter(mlir::Block &block, bool learn = true);
  /// Moves into the body of a mapped loop.
  void enter(const MappedLoop &loop, const Assignment &assignment);
  int getDepth() const { return static_cast<int>(blocks.size()); }

  /// The depth at which `value` is defined; see `Variable::depth`.
  int getDepth(mlir::Value value) const;

  void assume(llvm::ArrayRef<IdBound> bounds);
  void assumeZero(mlir::AffineExpr expr) { zeros.push_back(expr); }
  void assumeNonNegative(mlir::AffineExpr expr);
  /// Assumes that `low <= expr < high`.
  void assumeWithin(mlir::AffineExpr expr, mlir::AffineExpr low,
                    mlir::AffineExpr high);

  mlir::AffineExpr get(mlir::OpFoldResult value);
  mlir::AffineExpr getConstant(int64_t constant) const;
  /// The results of `map` on `operands`.
  llvm::SmallVector<mlir::AffineExpr> get(mlir::AffineMap map,
                                          mlir::ValueRange operands);
  void define(mlir::Value value, mlir::AffineExpr expr);

  /// A variable of which nothing is known.
  mlir::AffineExpr makeUnknown() { return addVariable({}); }
  /// Any number from 0 up to `size`.
  mlir::AffineExpr makeBelow(mlir::AffineExpr size);

  /// Completes `access` with `location` and all that is known here.
  void describe(Access &access,
                llvm::ArrayRef<mlir::AffineExpr> location) const;

private:
  mlir::AffineExpr addVariable(Variable variable);
  mlir::AffineExpr makeVariable(mlir::Value value, Variable::Role role);
  mlir::AffineExpr derive(mlir::Value value);
  mlir::AffineExpr deriveArithmetic(mlir::Operation *op);
  bool isNonNegative(mlir::AffineExpr expr) const;
  void assume(mlir::Value condition, bool holds);
  void defineInduction(mlir::Value iv, mlir::AffineExpr number,
                       mlir::OpFoldResult lb, mlir::OpFoldResult ub,
                       mlir::OpFoldResult step);
  mlir::AffineExpr numberIteration(mlir::Value iv, const Deal &deal,
                                   bool masked);

  mlir::MLIRContext *context;
  mlir::Region *top;
  const Uniformity &uniformity;
  bool perThread;
  /// Bounds the recursion through chains of arithmetic.
  unsigned nesting = 0;
  llvm::SmallVector<Variable> variables;
  llvm::SmallVector<mlir::AffineExpr> zeros, facts;
  llvm::MapVector<mlir::Value, mlir::AffineExpr> known;
  llvm::SmallVector<mlir::Block *> blocks;
};

} // namespace heddle

#endif // HEDDLE_ANALYSIS_INDEXMODEL_H
