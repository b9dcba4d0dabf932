// Which of the host's ops are kernels already, and which may become ones.

#ifndef HEDDLE_LIB_PARTITION_HOSTWORK_H
#define HEDDLE_LIB_PARTITION_HOSTWORK_H

#include "mlir/IR/Operation.h"

namespace heddle {

bool isKernel(mlir::Operation *op);
bool holdsKernel(mlir::Operation *root);

bool isUnmappedLoop(mlir::Operation *op);
/// A copy of whole buffers is best left to the device's own.
bool isStridedCopy(mlir::Operation *op);
bool isParallelWork(mlir::Operation *op);

} // namespace heddle

#endif // HEDDLE_LIB_PARTITION_HOSTWORK_H
