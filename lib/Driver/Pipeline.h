#ifndef HEDDLE_LIB_DRIVER_PIPELINE_H
#define HEDDLE_LIB_DRIVER_PIPELINE_H

#include "Options.h"
#include "heddle/Target/Target.h"
#include "mlir/Pass/PassManager.h"

namespace heddle {

struct PipelineOptions {
  const Target *target = nullptr;
  Stage last = Stage::Map;
  /// Whether the module holds a schedule of the user's.
  bool hasSchedule = false;
  /// Reports name each use of a kernel at its own line, and so need it apart.
  bool mergesKernels = true;
  bool reassociates = true, allowsTf32 = false;
  unsigned candidate = 0;
  /// The path of a tuning file, and the name of the card; either may be empty.
  std::string tuning = {}, card = {};
  /// The tuner knows a launch by the function that it is in.
  bool inlinesKernels = true;
};

/// Adds the stages up to `options.last`.
void populatePipeline(mlir::OpPassManager &passes,
                      const PipelineOptions &options);

} // namespace heddle

#endif // HEDDLE_LIB_DRIVER_PIPELINE_H
