#include "DeviceChoice.h"
#include "Guards.h"
#include "heddle/Execution/Timing.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace heddle;

static LogicalResult bench(Job &job) {
  std::optional<bool> onGpu = chooseGpu(job);
  if (!onGpu || failed(job.load(/*needsInputs=*/true)) || failed(job.map()))
    return failure();
  CompileOptions settings = job.getCompileOptions();
  settings.forCpu = !*onGpu;
  std::optional<Executable> executable = job.link(settings);
  std::vector<Array> made;
  std::optional<std::vector<ArrayView>> inputs;
  if (!executable || !(inputs = job.getViews(made)))
    return failure();

  std::unique_ptr<runtime::Device> cpu = runtime::makeCpuDevice();
  runtime::Device &device = *onGpu ? runtime::getCudaDevice() : *cpu;
  llvm::Expected<Timing> timing = [&] {
    RunGuard guard(job.options);
    return measureOnViews(*executable, device, *inputs, job.options.runs);
  }();
  if (!timing)
    return report(timing.takeError());
  double rate = static_cast<double>(timing->bytes) / timing->seconds / 1e9;
  double copyRate = timing->copyBytesPerSecond / 1e9;
  if (job.options.json) {
    llvm::outs() << llvm::formatv(
        "{0:2}\n", llvm::json::Value(llvm::json::Object{
                       {"device", describeDevice(job, *onGpu)},
                       {"runs", job.options.runs},
                       {"seconds", timing->seconds},
                       {"bytes", timing->bytes},
                       {"gigabytes_per_second", rate},
                       {"copy_gigabytes_per_second", copyRate}}));
    return success();
  }
  llvm::outs() << llvm::formatv(
      "device: {0}\ntime: {1:f1} us, the median of {2} run{7}\n"
      "bandwidth: {3:f1} GB/s over {4} bytes, {5:p0} of a copy's {6:f1} GB/s\n",
      describeDevice(job, *onGpu), timing->seconds * 1e6, job.options.runs,
      rate, timing->bytes, rate / copyRate, copyRate,
      job.options.runs == 1 ? "" : "s");
  if (!*onGpu)
    llvm::outs() << "note: the CPU device's times say nothing about a GPU's\n";
  return success();
}

Status heddle::benchCommand(Job &job) {
  return succeeded(bench(job)) ? Status::Done : Status::Refused;
}
