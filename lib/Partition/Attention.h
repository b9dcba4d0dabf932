// Recognises a product, a softmax and another product as one kernel.

#ifndef HEDDLE_PARTITION_ATTENTION_H
#define HEDDLE_PARTITION_ATTENTION_H

#include "Partition/Grouping.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace heddle {

/// The exponential, if `total` is the sum of `exp(x - max(x))` over a row.
mlir::math::ExpOp findPowers(const Fusion &fusion, mlir::Value total,
                             bool allowsCasts);

/// All dimensions are those of the last product.
struct Attention {
  static std::optional<Attention>
  match(const Fusion &scores, const Fusion &softmax, const Fusion &sums);
  static int64_t padHead(int64_t size) {
    return std::max<int64_t>(llvm::PowerOf2Ceil(size), 16);
  }

  Dims batch;
  unsigned query = 0, key = 0, column = 0;
  /// The points of the first two fusions that a point needs.
  mlir::AffineMap toScores, toSoftmax;

  /// The scores are the sums of the products of the first two, times `scales`.
  mlir::Value queries, keys;
  Values scales;
  /// The softmax's load of what the scores store, and what it takes the powers
  /// of.
  mlir::Value stored, logits;
  mlir::Value values;
  /// Whether a row whose logits are all minus infinity gives zeros, not NaNs.
  bool zeroesHiddenRows = false;
  /// If set, a query sees no key more than this many places after it.
  std::optional<int64_t> reach;
  /// The `arith.select` by which it does not, and what that gives where it
  /// does.
  mlir::Value masked, visible;
  /// If set, the logits are this product of the scores with a positive
  /// constant, or minus infinity.
  mlir::Value scaled;
  double scale = 1;
};

/// Whether the first three of `groups` can run as one kernel, which stores only
/// what the third does.
bool isAttention(llvm::ArrayRef<OpGroup> groups);

} // namespace heddle

#endif // HEDDLE_PARTITION_ATTENTION_H
