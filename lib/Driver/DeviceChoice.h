#ifndef HEDDLE_LIB_DRIVER_DEVICECHOICE_H
#define HEDDLE_LIB_DRIVER_DEVICECHOICE_H

#include "Job.h"

namespace heddle {

/// Whether to run on the GPU; that becomes the job's default target.
mlir::FailureOr<bool> chooseGpu(Job &job);

std::string describeDevice(const Job &job, bool onGpu);

} // namespace heddle

#endif // HEDDLE_LIB_DRIVER_DEVICECHOICE_H
