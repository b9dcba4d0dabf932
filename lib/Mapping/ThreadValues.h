#ifndef HEDDLE_LIB_MAPPING_THREADVALUES_H
#define HEDDLE_LIB_MAPPING_THREADVALUES_H

#include "heddle/Target/Target.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include <map>

namespace heddle {

/// What an integer holds in each thread of one block, as an expression over
/// unknowns that are the same for all. Equal expressions are equal values.
class ThreadValues {
public:
  ThreadValues(mlir::gpu::LaunchOp launch, const Dim3 &block, int64_t warpSize)
      : launch(launch), block(block), warpSize(warpSize) {}

  mlir::AffineExpr get(mlir::Value value, int64_t thread);
  mlir::AffineExpr getTrips(mlir::scf::ForOp loop, int64_t thread);

private:
  mlir::AffineExpr compute(mlir::Value value, int64_t thread);
  mlir::AffineExpr computeResult(mlir::OpResult result, int64_t thread);
  std::optional<int64_t> getId(mlir::Value value, int64_t thread);
  bool dependsOnThread(mlir::Value value);
  /// The same unknown for the same `owner` and `operands`.
  mlir::AffineExpr getUnknown(const void *owner,
                              llvm::ArrayRef<mlir::AffineExpr> operands);

  mlir::gpu::LaunchOp launch;
  Dim3 block;
  int64_t warpSize;
  llvm::DenseMap<std::pair<mlir::Value, int64_t>, mlir::AffineExpr> values;
  llvm::DenseMap<mlir::Value, bool> varying;
  std::map<llvm::SmallVector<const void *, 4>, unsigned> unknowns;
};

} // namespace heddle

#endif // HEDDLE_LIB_MAPPING_THREADVALUES_H
