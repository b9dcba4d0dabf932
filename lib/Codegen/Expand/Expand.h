// Rewrites of ops that MLIR cannot lower, or lowers wrongly, into simpler ones.

#ifndef HEDDLE_LIB_CODEGEN_EXPAND_EXPAND_H
#define HEDDLE_LIB_CODEGEN_EXPAND_EXPAND_H

#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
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

/// Turns the mbarriers of `nvgpu` into those of `nvvm`, and moves each tensor
/// map into the launch that uses it, so that the launch is seen to use its
/// buffer.
mlir::LogicalResult expandBulkOps(mlir::ModuleOp module);

/// An `nvgpu.tma.async.load` or `store`, as `expandBulkOps` leaves it.
struct BulkCopy {
  /// Builds the pointers before `op`.
  static std::optional<BulkCopy> match(mlir::Operation *op);

  mlir::nvgpu::TmaCreateDescriptorOp map;
  /// Pointers to shared memory; a store has no mbarrier.
  mlir::Value shared, barrier;
  /// Of type `i32`, from the densest dimension on.
  llvm::SmallVector<mlir::Value> coordinates;
};

/// The ranked buffer that `map` describes.
mlir::Value getTensor(mlir::nvgpu::TmaCreateDescriptorOp map);

/// Runs matrix ops and asynchronous copies as shuffles, loads and stores, which
/// the CPU device has and the checker follows.
void emulateMatrices(mlir::ModuleOp module, bool inOrder);
void emulateFragments(mlir::ModuleOp module);
void emulateWarpgroups(mlir::ModuleOp module);
void emulateBulkOps(mlir::ModuleOp module);

/// The `bytes` at `pointer` as a buffer, with the base that the pointer came
/// from, by which the checker knows whose they are.
mlir::Value viewBytes(mlir::ImplicitLocOpBuilder &builder, mlir::Value pointer,
                      int64_t bytes);
/// A vector of the `size` bytes at `pointer`, of which only the first `present`
/// are read, and the others are zeros.
mlir::Value loadBytes(mlir::ImplicitLocOpBuilder &builder, mlir::Value pointer,
                      int64_t size, mlir::Value present = nullptr);
void storeBytes(mlir::ImplicitLocOpBuilder &builder, mlir::Value bytes,
                mlir::Value pointer);
/// Where an element of `buffer` is, as a pointer to the address space `space`.
mlir::Value getPointer(mlir::ImplicitLocOpBuilder &builder, mlir::Value buffer,
                       mlir::ValueRange indices, unsigned space);

/// On an op, the alignment that its kernel's workgroup memory needs.
constexpr llvm::StringLiteral kAlignmentAttrName = "heddle.alignment";

/// What `emulateFragments` calls where a whole warp must meet. The others are
/// for a warpgroup, and for the phase of an mbarrier.
constexpr llvm::StringLiteral kMeetName = "heddleCpuMeet",
                              kMeetWarpgroupName = "heddleCpuMeetWarpgroup",
                              kAwaitName = "heddleCpuAwait";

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
