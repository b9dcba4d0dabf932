#ifndef HEDDLE_LIB_ANALYSIS_BUFFERTRACER_H
#define HEDDLE_LIB_ANALYSIS_BUFFERTRACER_H

#include "heddle/Analysis/IndexModel.h"

namespace heddle {

/// A place in a memref; see `Access::Form`.
struct Place {
  Access::Form form = Access::Form::Whole;
  llvm::SmallVector<mlir::AffineExpr, 4> location;
};

/// The operand that each argument of the functions being called stands for.
using CallArguments = llvm::DenseMap<mlir::Value, mlir::Value>;

/// `place` in a memref of `type` as a byte offset from the memref's base
/// pointer, or the whole buffer if the layout is not static.
Place toBytes(const Place &place, mlir::MemRefType type, IndexModel &model);

/// Follows `memref` back to each buffer that it may be a view of, and reports
/// where `place` lies in that buffer.
void traceBuffers(
    mlir::Value memref, const Place &place, IndexModel &model,
    const CallArguments &arguments,
    llvm::function_ref<void(const Buffer &, const Place &)> report);

} // namespace heddle

#endif // HEDDLE_LIB_ANALYSIS_BUFFERTRACER_H
