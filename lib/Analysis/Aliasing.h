// Which buffers may share memory, and what may be done to them.

#ifndef HEDDLE_LIB_ANALYSIS_ALIASING_H
#define HEDDLE_LIB_ANALYSIS_ALIASING_H

#include "heddle/Analysis/Access.h"
#include "mlir/IR/Operation.h"

namespace heddle {

/// Marks an address that serves only to find an offset, and never for an
/// access.
constexpr llvm::StringLiteral kForOffsetAttrName = "heddle.for_offset";

/// The buffer that `buffer` is a view of, or else itself.
mlir::Value findRoot(mlir::Value buffer);

/// The buffer that `buffer` is a reshape of, or else itself.
mlir::Value findWhole(mlir::Value buffer);

/// What `root`, which is no view, stands for. `mayOverlap` compares two.
Buffer identifyBuffer(mlir::Value root);

enum class Overlap : uint8_t {
  None,
  /// The buffers have different origins, which a caller may have overlapped.
  Unknown,
  /// They are views of one buffer, and not known to be disjoint.
  Likely
};

Overlap findOverlap(mlir::Value a, mlir::Value b);

/// The root whose base pointer `buffer` has too, or null.
mlir::Value findBase(mlir::Value buffer);

/// The bytes to which the base pointer of `buffer` is promised to be aligned.
int64_t getBaseAlignment(mlir::Value buffer);

/// The ops that use `buffer` or a view of it, unless one of them may keep it,
/// return it or pass it on.
std::optional<llvm::SmallVector<mlir::Operation *>>
findAllUsers(mlir::Value buffer);

/// Whether anything may read, or write to, `buffer` or a view of it.
bool mayBeRead(mlir::Value buffer);
bool mayBeWritten(mlir::Value buffer);

/// Whether `op`, with all in it, has no effect but reading named buffers.
bool onlyReads(mlir::Operation *op);

/// The dimension of `buffer` along which elements lie closest, if it has any.
std::optional<unsigned> getDensestDim(mlir::Value buffer);

/// Whether the last dimension of `buffer` is known to have no gaps.
bool hasDenseRows(mlir::Value buffer);

} // namespace heddle

#endif // HEDDLE_LIB_ANALYSIS_ALIASING_H
