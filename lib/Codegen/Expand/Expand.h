// Rewrites of ops that MLIR cannot lower, or lowers wrongly, into simpler ones.

#ifndef HEDDLE_LIB_CODEGEN_EXPAND_EXPAND_H
#define HEDDLE_LIB_CODEGEN_EXPAND_EXPAND_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"

namespace heddle {

/// Fuses each product in a kernel that has one use, a sum, with that sum. No
/// later stage fuses any, so all devices round alike.
void fuseMultiplyAdds(mlir::ModuleOp module);

/// Expands the math that some device lacks.
void expandMath(mlir::ModuleOp module);

/// Lowers maxima and minima of floats to one instruction each, before MLIR
/// makes three of them.
void keepExtremes(mlir::Operation *root);

/// Computes on floats of 8 bits in wider ones, and converts them by their bits.
void expandSmallFloats(mlir::ModuleOp module);

/// Turns `vector.print` and calls of `printMemref*` on the host into
/// `gpu.printf`.
void expandPrints(mlir::ModuleOp module);

/// Turns `nvgpu` ops into `nvvm` ones, and rotations and broadcasts into
/// shuffles.
mlir::LogicalResult expandWarpOps(mlir::ModuleOp module);

/// Runs matrix ops and asynchronous copies as shuffles, loads and stores, which
/// the CPU device has and the checker follows.
void emulateMatrices(mlir::ModuleOp module, bool inOrder);
void emulateFragments(mlir::ModuleOp module);

/// What `emulateFragments` calls where a whole warp must meet.
constexpr llvm::StringLiteral kMeetName = "heddleCpuMeet";

/// Gives each value of a type for which `convert` has another that type.
void retype(mlir::Operation *root,
            llvm::function_ref<mlir::Type(mlir::Type)> convert);

/// `type`, a scalar or a vector, with another element.
inline mlir::Type cloneWithElement(mlir::Type type, mlir::Type element) {
  auto shaped = mlir::dyn_cast<mlir::ShapedType>(type);
  return shaped ? shaped.clone(element) : element;
}

/// The number of the running lane, as an `i32`.
mlir::Value buildLane(mlir::ImplicitLocOpBuilder &builder);

/// The bits of `value`, a scalar or a vector of one dimension, as a `type`.
mlir::Value buildBitcast(mlir::ImplicitLocOpBuilder &builder, mlir::Value value,
                         mlir::Type type);

} // namespace heddle

#endif // HEDDLE_LIB_CODEGEN_EXPAND_EXPAND_H
