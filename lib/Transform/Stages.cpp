// The passes around the scheduler: thin shells, one for each stage.

#include "Mapping/Verifier.h"
#include "Partition/Partition.h"
#include "Preparation.h"
#include "Schedule/Config/Tuning.h"
#include "Schedule/Kernels.h"
#include "Tile/Distribute.h"
#include "heddle/Mapping/Mapping.h"
#include "heddle/Schedule/Schedule.h"
#include "heddle/Transform/Passes.h"
#include "heddle/Transform/Program.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Threading.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace heddle;

namespace heddle {
#define GEN_PASS_DEF_HEDDLEPREPARE
#define GEN_PASS_DEF_HEDDLEPARTITION
#define GEN_PASS_DEF_HEDDLEAPPLYTUNING
#define GEN_PASS_DEF_HEDDLECONFIGURE
#define GEN_PASS_DEF_HEDDLESCHEDULEKERNELS
#define GEN_PASS_DEF_HEDDLEINLINEKERNELS
#define GEN_PASS_DEF_HEDDLEDISTRIBUTE
#define GEN_PASS_DEF_HEDDLEAPPLYSCHEDULE
#define GEN_PASS_DEF_HEDDLEFINISHMAPPING
#define GEN_PASS_DEF_HEDDLEVERIFYKERNELS
#define GEN_PASS_DEF_HEDDLESCHEDULE
#include "heddle/Transform/Passes.h.inc"
} // namespace heddle

namespace {
/// What the stages share: their dialects, and the finding of their target.
template <typename Generated>
struct Stage : Generated {
  using Generated::Generated;

  void getDependentDialects(DialectRegistry &registry) const override {
    getScheduleDialects(registry);
    getMappingDialects(registry);
    getTileDialects(registry);
    registry.insert<bufferization::BufferizationDialect, math::MathDialect,
                    tensor::TensorDialect>();
  }

  void runFor(StringRef name,
              function_ref<LogicalResult(const Target &)> work) {
    const Target *target = findTarget(name);
    if (!target)
      emitError(this->getOperation().getLoc(), describeUnknownTarget(name));
    if (!target || failed(work(*target)))
      this->signalPassFailure();
  }
};

struct PreparePass : Stage<heddle::impl::HeddlePrepareBase<PreparePass>> {
  using Stage::Stage;
  void runOnOperation() override {
    if (failed(prepare(getOperation(), {reassociate, tf32})))
      signalPassFailure();
  }
};

struct PartitionPass : Stage<heddle::impl::HeddlePartitionBase<PartitionPass>> {
  using Stage::Stage;
  void runOnOperation() override {
    runFor(target, [&](const Target &gpu) {
      ModuleOp program = getOperation();
      if (!needsSchedule(program))
        return bufferize(program);
      fuseTensorOps(program);
      markOverwritten(program);
      if (failed(bufferize(program)))
        return failure();
      updateArguments(program);
      outlineWork(program, gpu);
      if (merge)
        mergeKernels(program);
      return success();
    });
  }
};

struct ApplyTuningPass
    : Stage<heddle::impl::HeddleApplyTuningBase<ApplyTuningPass>> {
  using Stage::Stage;
  void runOnOperation() override {
    runFor(target, [&](const Target &gpu) -> LogicalResult {
      llvm::Expected<Tuning> tuning = Tuning::read(file);
      if (!tuning)
        return emitError(UnknownLoc::get(&getContext()),
                         toString(tuning.takeError()));
      tuning->apply(getOperation(), gpu, card);
      return success();
    });
  }
};

struct ConfigurePass : Stage<heddle::impl::HeddleConfigureBase<ConfigurePass>> {
  using Stage::Stage;
  void runOnOperation() override {
    runFor(target, [&](const Target &gpu) {
      return configureKernels(getOperation(), gpu, candidate);
    });
  }
};

struct ScheduleKernelsPass
    : Stage<heddle::impl::HeddleScheduleKernelsBase<ScheduleKernelsPass>> {
  using Stage::Stage;
  void runOnOperation() override {
    runFor(target, [&](const Target &gpu) {
      return scheduleKernels(getOperation(), gpu);
    });
  }
};

struct InlineKernelsPass
    : heddle::impl::HeddleInlineKernelsBase<InlineKernelsPass> {
  using Base::Base;
  void runOnOperation() override { inlineKernels(getOperation(), all); }
};

struct DistributePass
    : Stage<heddle::impl::HeddleDistributeBase<DistributePass>> {
  using Stage::Stage;
  void runOnOperation() override {
    runFor(target, [&](const Target &gpu) {
      return failableParallelForEach(
          &getContext(),
          llvm::to_vector(llvm::make_pointer_range(getOperation().getOps())),
          [&](Operation *op) -> LogicalResult {
            IRRewriter rewriter(&getContext());
            return distributeTiles(rewriter, op, {&gpu});
          });
    });
  }
};

struct SchedulePass : Stage<heddle::impl::HeddleScheduleBase<SchedulePass>> {
  using Stage::Stage;
  void runOnOperation() override {
    OpPassManager passes(ModuleOp::getOperationName());
    passes.addPass(createHeddlePrepare());
    passes.addPass(createHeddlePartition({target, /*merge=*/false}));
    passes.addPass(createHeddleScheduleKernels({target}));
    passes.addPass(createHeddleInlineKernels({/*all=*/true}));
    if (failed(runPipeline(passes, getOperation())))
      signalPassFailure();
  }
};

struct ApplySchedulePass
    : Stage<heddle::impl::HeddleApplyScheduleBase<ApplySchedulePass>> {
  using Stage::Stage;
  void runOnOperation() override {
    runFor(target, [&](const Target &gpu) -> LogicalResult {
      OwningOpRef<ModuleOp> schedule = takeSchedule(getOperation());
      if (!schedule)
        return emitError(getOperation().getLoc(),
                         "this module holds no transform ops");
      markNumerics(getOperation(), {reassociate, tf32});
      return applySchedule(getOperation(), *schedule, gpu);
    });
  }
};

struct VerifyKernelsPass
    : Stage<heddle::impl::HeddleVerifyKernelsBase<VerifyKernelsPass>> {
  using Stage::Stage;
  void runOnOperation() override {
    runFor(target, [&](const Target &gpu) {
      return verifyKernels(getOperation(), gpu);
    });
    markAllAnalysesPreserved();
  }
};

struct FinishMappingPass
    : Stage<heddle::impl::HeddleFinishMappingBase<FinishMappingPass>> {
  using Stage::Stage;
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    getOperation().walk([&](memref::CopyOp copy) {
      if (!copy->getParentOfType<gpu::LaunchOp>() ||
          !llvm::all_of(copy->getOperandTypes(), llvm::IsaPred<MemRefType>))
        return;
      rewriter.setInsertionPoint(copy);
      rewriter.replaceOpWithNewOp<linalg::CopyOp>(copy, copy.getSource(),
                                                  copy.getTarget());
    });
  }
};
} // namespace
