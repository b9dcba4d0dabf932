#ifndef HEDDLE_LIB_MAPPING_AFFINEREPAIR_H
#define HEDDLE_LIB_MAPPING_AFFINEREPAIR_H

#include "mlir/IR/PatternMatch.h"

namespace heddle {

/// Guards and inlining can take from a value its standing as an affine symbol.
/// If an op in `kernel` needed that, lowers the kernel's affine ops.
void repairAffineOps(mlir::RewriterBase &rewriter, mlir::Block &kernel);

} // namespace heddle

#endif // HEDDLE_LIB_MAPPING_AFFINEREPAIR_H
