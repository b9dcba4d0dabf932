#ifndef HEDDLE_MAPPING_MAPPING_H
#define HEDDLE_MAPPING_MAPPING_H

#include "heddle/Mapping/Plan.h"
#include "mlir/IR/PatternMatch.h"

namespace heddle {

/// Plans mappings without touching the IR. A failure has been reported as an
/// error at the loop to blame. One planner should serve many kernels, since it
/// remembers what it has proved.
class Planner {
public:
  explicit Planner(MappingOptions options) : options(std::move(options)) {}

  using Result = mlir::FailureOr<std::unique_ptr<KernelPlan>>;

  /// Plans the loops in `launch`.
  Result planLaunch(mlir::gpu::LaunchOp launch);

  /// Plans a new launch around `loop`.
  Result planNewLaunch(mlir::scf::ForallOp loop);

  /// Plans the loops in `body`, the serial code of a kernel that is no
  /// `gpu.launch`. The options must give the sizes of the levels to map.
  Result planBlock(mlir::Block &body);

private:
  Result complete(std::unique_ptr<KernelPlan> plan);

  MappingOptions options;
  ConflictSolver solver;
};

/// How a kernel that is no `gpu.launch` gets what it needs. Each function is
/// called with the builder at the start of the kernel.
struct KernelHooks {
  using IdBuilder = std::function<mlir::Value(mlir::OpBuilder &, mlir::Location,
                                              mlir::gpu::Dimension)>;
  /// These return an `index`. If unset, the `gpu` dialect's ops are used.
  IdBuilder buildThreadId, buildBlockId;
  /// Returns workgroup memory of the given type, aligned to 16 bytes. If unset,
  /// the kernel must be in a `gpu.func`, or the plan must add no bytes.
  std::function<mlir::Value(mlir::OpBuilder &, mlir::Location,
                            mlir::MemRefType)>
      buildWorkgroupBuffer;
};

/// Rewrites the kernel as planned, moving ops and cloning none. Returns the
/// launch, which is null for a plan from `planBlock`.
mlir::gpu::LaunchOp applyPlan(mlir::RewriterBase &rewriter,
                              const KernelPlan &plan,
                              const KernelHooks &hooks = {});

/// The dialects that `applyPlan` makes ops of.
void getMappingDialects(mlir::DialectRegistry &registry);

} // namespace heddle

#endif // HEDDLE_MAPPING_MAPPING_H
