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

/// Marks a function that holds the work of one kernel.
constexpr llvm::StringLiteral kKernelAttrName = "heddle.kernel";

/// The name under which an op or a kernel's function has its `ConfigAttr`.
constexpr llvm::StringLiteral kConfigAttrName = "heddle.config";

/// On an argument: the name of its tensor in a file of weights.
constexpr llvm::StringLiteral kNameAttrName = "heddle.name";

/// Marks a copy of a product that the source uses twice. It must be rounded, as
/// all its copies are, and so fuses into no multiply-add.
constexpr llvm::StringLiteral kRoundedAttrName = "heddle.rounded";

/// On a product of `f32`: its operands may be rounded to tf32.
constexpr llvm::StringLiteral kTf32AttrName = "heddle.tf32";

/// On an `arith.truncf`: the original has no such rounding, or has it
/// elsewhere.
constexpr llvm::StringLiteral kNarrowedAttrName = "heddle.narrowed";

/// On a thread loop: it is the code of each thread of the block, with barriers
/// of its own, and so needs exactly one thread for each iteration.
constexpr llvm::StringLiteral kEachThreadAttrName = "heddle.each_thread";

/// On a thread loop: it takes whatever block the other loops need.
constexpr llvm::StringLiteral kAnyBlockAttrName = "heddle.any_block";

} // namespace heddle

#endif // HEDDLE_IR_HEDDLE_H
