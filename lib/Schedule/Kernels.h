// The two stages that work on each kernel function by itself, on all cores.

#ifndef HEDDLE_LIB_SCHEDULE_KERNELS_H
#define HEDDLE_LIB_SCHEDULE_KERNELS_H

#include "heddle/IR/Heddle.h"
#include "heddle/Target/Target.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace heddle {

/// On the first loop of a kernel of static shape: the bytes that it must move,
/// and its arithmetic operations.
constexpr llvm::StringLiteral kWorkAttrName = "heddle.work";

/// Gives each kernel a whole configuration, which obeys any that it has; or
/// else its candidate of that number.
mlir::LogicalResult configureKernels(mlir::ModuleOp module,
                                     const Target &target, unsigned candidate);

/// The configurations that `kernel` can be built from, best first. None if it
/// has one already, or several pieces of work.
llvm::SmallVector<ConfigAttr> listConfigs(mlir::func::FuncOp kernel,
                                          const Target &target);
/// Reports why `kernel` cannot be built from `config`, if it cannot.
mlir::LogicalResult verifyConfig(mlir::func::FuncOp kernel, ConfigAttr config,
                                 const Target &target);

/// Replaces each kernel's work by mapped loops, as its configuration says.
mlir::LogicalResult scheduleKernels(mlir::ModuleOp module,
                                    const Target &target);

/// `scheduleBuffers`, which fails if a configuration is refused.
mlir::LogicalResult scheduleInPlace(mlir::Operation *root,
                                    const Target &target);

} // namespace heddle

#endif // HEDDLE_LIB_SCHEDULE_KERNELS_H
