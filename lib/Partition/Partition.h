// From a graph to its distinct kernels.

#ifndef HEDDLE_LIB_PARTITION_PARTITION_H
#define HEDDLE_LIB_PARTITION_PARTITION_H

#include "heddle/Target/Target.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/BuiltinOps.h"

namespace heddle {

/// On a result, from the Python package: the number of the argument that the
/// caller will copy it to.
constexpr llvm::StringLiteral kReplacesAttrName = "heddle.replaces";

/// Whether `op` is a function that `outlineWork` made.
bool isKernelFunction(mlir::Operation *op);

/// The blocks of `root` whose ops the host runs one after another.
llvm::SmallVector<mlir::Block *> findHostBlocks(mlir::Operation *root);

/// Lowers to `scf` the host's affine loops that may become kernels.
mlir::LogicalResult lowerHostAffine(mlir::Operation *root);

/// Rewrites the host's ops on tensors into the few forms that fusion knows, and
/// drops the results that nothing uses.
void normalizeTensorOps(mlir::Operation *root);

/// Marks the tensor arguments whose elements nothing reads.
void markOverwritten(mlir::ModuleOp module);

/// Computes now the small tensors that follow from constants alone.
void foldTensorOps(mlir::Operation *root);

/// In bufferized code, leaves each result that replaces an argument in that
/// argument. One for which this cannot be done loses its mark.
void updateArguments(mlir::ModuleOp module);

/// Moves each kernel's worth of the host's parallel work, in bufferized code,
/// to a function of its own. What must stay on the host gets a warning.
void outlineWork(mlir::Operation *root, const Target &target);

/// Keeps one of each set of equal kernel functions.
void mergeKernels(mlir::ModuleOp module);

/// Inlines the kernel functions that have one caller, or all of them, and makes
/// plain functions of the rest.
void inlineKernels(mlir::ModuleOp module, bool all);

/// Gives the reductions among the ops of a `kernel` views of their inputs, in
/// place of indices that undo a reshape.
void restoreReshapes(llvm::ArrayRef<mlir::Operation *> kernel);

} // namespace heddle

#endif // HEDDLE_LIB_PARTITION_PARTITION_H
