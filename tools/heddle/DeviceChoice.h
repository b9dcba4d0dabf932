#ifndef HEDDLE_TOOLS_HEDDLE_DEVICECHOICE_H
#define HEDDLE_TOOLS_HEDDLE_DEVICECHOICE_H

#include "Job.h"

namespace heddle {

/// Whether to run on the GPU; that becomes the job's default target.
mlir::FailureOr<bool> chooseGpu(Job &job);

std::string describeDevice(const Job &job, bool onGpu);

} // namespace heddle

#endif // HEDDLE_TOOLS_HEDDLE_DEVICECHOICE_H
