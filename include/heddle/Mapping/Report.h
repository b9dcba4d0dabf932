#ifndef HEDDLE_MAPPING_REPORT_H
#define HEDDLE_MAPPING_REPORT_H

#include "heddle/Mapping/Plan.h"
#include "mlir/IR/Action.h"

namespace heddle {

/// Announces a plan just before it is applied. A handler registered on the
/// context can read the plan, but cannot keep it from being applied.
struct ApplyPlanAction : mlir::tracing::ActionImpl<ApplyPlanAction> {
  ApplyPlanAction(llvm::ArrayRef<mlir::IRUnit> units, const KernelPlan &plan)
      : ActionImpl(units), plan(plan) {}
  // NOLINTNEXTLINE(readability-identifier-naming): MLIR looks for this name.
  static constexpr llvm::StringLiteral tag = "heddle-apply-plan";
  const KernelPlan &plan;
};

/// How one loop uses its workers. A figure is absent if it is not static.
struct LoopUsage {
  std::optional<int64_t> iterations, workers, iterationsPerWorker;
  /// The share of the threads on offer that have no iteration in a pass.
  std::optional<double> idleShare;
};

LoopUsage getUsage(const Scope &scope);

/// Such as "32 x 8 x 1", with "?" for a size known only at run time.
std::string formatSizes(const Dim3 &sizes);

/// `file:line`, or an empty string.
std::string describeLocation(mlir::Location loc);

/// A name for a buffer that a user would recognise; `buffer` may be null.
std::string describeBuffer(mlir::Value buffer);

/// Why `sync` is there.
std::string describeCause(const Sync &sync);

/// What would make `sync` needless, or an empty string.
std::string describeRemedy(const Sync &sync);

/// Emits the plan's remarks and its `ApplyPlanAction`.
void reportPlan(const KernelPlan &plan);

} // namespace heddle

MLIR_DECLARE_EXPLICIT_TYPE_ID(heddle::ApplyPlanAction)

#endif // HEDDLE_MAPPING_REPORT_H
