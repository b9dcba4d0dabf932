#include "DeviceChoice.h"

#include "heddle/Runtime/Device.h"
#include "heddle/runtime.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
using namespace heddle;

FailureOr<bool> heddle::chooseGpu(Job &job) {
  const Options &options = job.options;
  if (options.device == DeviceChoice::Cuda && options.inOrder)
    return report("--in-order runs on the CPU; drop --device cuda");
  const Target *named = findTarget(options.target);
  bool isForeign = named && named->vendor != Vendor::Nvidia;
  if (isForeign && options.device == DeviceChoice::Cuda)
    return report("code for " + named->name +
                  " cannot run on a CUDA device; use --device cpu");
  if (options.device == DeviceChoice::Cpu || options.inOrder || isForeign)
    return false;
  runtime::Device &gpu = runtime::getCudaDevice();
  if (!gpu.open()) {
    StringRef reason = heddleGetLastError();
    if (options.device != DeviceChoice::Auto)
      return report("cannot use a CUDA device: " + reason +
                    "; use --device cpu to run without a GPU");
    if (!reason.starts_with("no CUDA driver"))
      llvm::WithColor::warning()
          << "using the CPU device, since CUDA failed: " << reason << '\n';
    return false;
  }
  job.card = gpu.getName();
  job.target = findNewestTarget(gpu.getArchitecture());
  if (!job.target)
    return report(gpu.getName() + " is " + gpu.getArchitecture() +
                  ", which is older than any target; use --device cpu");
  return true;
}

std::string heddle::describeDevice(const Job &job, bool onGpu) {
  return (onGpu ? "cuda (" + runtime::getCudaDevice().getName() + ", "
                : "cpu (as ") +
         job.target->name.str() + ")";
}
