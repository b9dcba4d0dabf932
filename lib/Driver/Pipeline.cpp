// The whole pipeline. After `map`, `compile` goes on with its own passes:
//
//   heddle-isolate, heddle-expand-ops, heddle-simplify-host,
//   heddle-lower-to-loops, heddle-outline, heddle-add-interface,
//   heddle-call-runtime, heddle-lower-kernels, heddle-compile-kernels,
//   heddle-compile-host

#include "Pipeline.h"
#include "heddle/Transform/Passes.h"

using namespace mlir;
using namespace heddle;

void heddle::populatePipeline(OpPassManager &passes,
                              const PipelineOptions &options) {
  std::string target = options.target->name.str();
  auto add = [&](Stage stage, std::unique_ptr<Pass> pass) {
    if (stage <= options.last)
      passes.addPass(std::move(pass));
  };
  if (!options.hasSchedule) {
    add(Stage::Prepare,
        createHeddlePrepare({options.reassociates, options.allowsTf32}));
    add(Stage::Partition,
        createHeddlePartition({target, options.mergesKernels}));
  }
  if (!options.tuning.empty())
    add(Stage::Configure,
        createHeddleApplyTuning({options.tuning, target, options.card}));
  if (options.hasSchedule) {
    add(Stage::Map, createHeddleApplySchedule(
                        {target, options.reassociates, options.allowsTf32}));
  } else {
    add(Stage::Configure, createHeddleConfigure({options.candidate, target}));
    add(Stage::Schedule, createHeddleScheduleKernels({target}));
    if (options.inlinesKernels)
      add(Stage::Schedule, createHeddleInlineKernels());
    add(Stage::Distribute, createHeddleDistribute({target}));
    add(Stage::Map, createHeddleMap({target}));
  }
  add(Stage::Map, createHeddleFinishMapping());
  add(Stage::Map, createHeddleVerifyKernels({target}));
}
