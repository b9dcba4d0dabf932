// The tensor maps of a kernel are made at each launch, and passed by value as
// one last parameter.

#ifndef HEDDLE_LIB_CODEGEN_HOST_TENSORMAPS_H
#define HEDDLE_LIB_CODEGEN_HOST_TENSORMAPS_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"

namespace heddle {

class TensorMaps {
public:
  /// Lowers the bulk copies of `kernel`, whose parameters are still buffers.
  explicit TensorMaps(mlir::gpu::GPUFuncOp kernel);
  int64_t countBytes() const;
  /// Comes after all other changes to the kernel's parameters.
  void addParameter();
  /// Makes the maps of `launch` at `memory`. `made` counts the program's.
  void build(mlir::ImplicitLocOpBuilder &builder,
             mlir::gpu::LaunchFuncOp launch, mlir::Value memory,
             int64_t &made) const;

private:
  mlir::gpu::GPUFuncOp kernel;
  /// For each map, its type and the number of the buffer that it describes.
  llvm::SmallVector<std::pair<mlir::nvgpu::TensorMapDescriptorType, unsigned>>
      maps;
  /// Stands for the parameter until there is one.
  mlir::Value parameter;
};

/// Room for a `type` on the stack of the function being built.
mlir::Value reserve(mlir::ImplicitLocOpBuilder &builder, mlir::Type type);

} // namespace heddle

#endif // HEDDLE_LIB_CODEGEN_HOST_TENSORMAPS_H
