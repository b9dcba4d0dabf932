// What the host knows of buffers, and of the ops that touch them.

#ifndef HEDDLE_LIB_SCHEDULE_BUFFERS_H
#define HEDDLE_LIB_SCHEDULE_BUFFERS_H

#include "mlir/IR/Operation.h"

namespace heddle {

enum class Overlap : uint8_t {
  None,
  /// The buffers have different origins, which a caller may have overlapped.
  Unknown,
  /// They are views of one buffer, and not known to be disjoint.
  Likely
};

Overlap findOverlap(mlir::Value a, mlir::Value b);

/// The bytes to which the base pointer of `buffer` is known to be aligned.
int64_t getBaseAlignment(mlir::Value buffer);

/// The dimension of `buffer` along which elements lie closest, if it has any.
std::optional<unsigned> getDensestDim(mlir::Value buffer);

/// Whether `op`, with all in it, has no effect but reading named buffers.
bool onlyReads(mlir::Operation *op);

} // namespace heddle

#endif // HEDDLE_LIB_SCHEDULE_BUFFERS_H
