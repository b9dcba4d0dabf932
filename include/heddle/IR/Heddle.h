#ifndef HEDDLE_IR_HEDDLE_H
#define HEDDLE_IR_HEDDLE_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/DeviceMappingInterface.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"

#include "heddle/IR/Dialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "heddle/IR/Attrs.h.inc"

#define GET_OP_CLASSES
#include "heddle/IR/Ops.h.inc"

namespace heddle {

/// Marks the `scf.if` that keeps a former block loop's body to the first
/// thread, until mapping threads shares that body among the block.
constexpr llvm::StringLiteral kOnceAttrName = "heddle.once";

/// On a kernel's outermost loop: the blocks that should fit on a core at once.
constexpr llvm::StringLiteral kMinBlocksAttrName = "heddle.min_blocks";

} // namespace heddle

#endif // HEDDLE_IR_HEDDLE_H
