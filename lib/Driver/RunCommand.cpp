#include "DeviceChoice.h"
#include "Guards.h"
#include "heddle/Execution/Executable.h"
#include "heddle/Execution/Reference.h"
#include "heddle/Mapping/Report.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace heddle;

static void summarize(StringRef name, const Array &array) {
  llvm::outs() << name << ": " << formatType(array.element, array.shape);
  if (isa<ComplexType>(array.element))
    return summarize(", parts", Array(array).toParts());
  int64_t size = array.size(), lowest = 0, highest = 0, nans = 0;
  double sum = 0, low = INFINITY, high = -INFINITY;
  for (int64_t index = 0; index < size; ++index) {
    double value = array.getDouble(index);
    nans += std::isnan(value);
    sum += std::isnan(value) ? 0 : value;
    if (value < low)
      std::tie(low, lowest) = std::pair(value, index);
    if (value > high)
      std::tie(high, highest) = std::pair(value, index);
  }
  if (size == 1)
    llvm::outs() << " = " << array.format(0);
  else if (size > nans)
    llvm::outs() << ", min " << array.format(lowest) << ", max "
                 << array.format(highest)
                 << llvm::format(", mean %g",
                                 sum / static_cast<double>(size - nans));
  if (size > 1 && nans != 0)
    llvm::outs() << ", " << nans << " NaN";
  llvm::outs() << '\n';
}

static LogicalResult present(const Outputs &outputs,
                             ArrayRef<Type> argumentTypes, StringRef folder) {
  for (const auto &[launch, count] : outputs.launches)
    llvm::outs() << llvm::formatv(
        "launch: grid {0}, block {1}{2}\n", formatSizes(launch.grid),
        formatSizes(launch.block),
        count == 1 ? "" : llvm::formatv(" ({0} times)", count).str());
  std::vector<std::pair<std::string, const Array *>> named;
  // What becomes of a tensor argument's buffer is not defined.
  for (auto [index, array] : llvm::enumerate(outputs.arguments))
    if (isa<MemRefType>(argumentTypes[index]))
      named.emplace_back(llvm::formatv("arg{0}", index), &array);
  for (auto [index, array] : llvm::enumerate(outputs.results))
    named.emplace_back(llvm::formatv("result{0}", index), &array);
  std::vector<OutputFile> files;
  for (const auto &[name, array] : named) {
    summarize(name, *array);
    if (!folder.empty())
      files.push_back(
          {(folder + "/" + name + ".npy").str(),
           [array = array](raw_ostream &out) { writeNpy(*array, out); }});
  }
  return report(writeFiles(files));
}

static LogicalResult run(Job &job) {
  const Options &options = job.options;
  std::optional<bool> onGpu = chooseGpu(job);
  if (!onGpu || failed(job.load(/*needsInputs=*/true)))
    return failure();
  SmallVector<Type> argumentTypes(
      job.program->lookupSymbol<func::FuncOp>(job.entry).getArgumentTypes());
  if (failed(options.inOrder ? makeReference(*job.program, {}) : job.map()))
    return failure();
  CompileOptions settings = job.getCompileOptions();
  settings.forCpu = !*onGpu;
  settings.sharesMemory = options.inOrder;
  settings.fuseMultiplyAdd &= !options.inOrder;
  std::optional<Executable> executable = job.link(settings);
  std::vector<Array> made;
  std::optional<std::vector<ArrayView>> inputs;
  if (!executable || !(inputs = job.getViews(made)))
    return failure();
  if (!options.outputDir.empty())
    if (std::error_code code = llvm::sys::fs::create_directories(
            options.outputDir, /*IgnoreExisting=*/true, llvm::sys::fs::all_all))
      return report(llvm::createFileError(options.outputDir, code));

  std::unique_ptr<runtime::Device> cpu =
      runtime::makeCpuDevice({nullptr, false, /*parallel=*/!options.inOrder});
  runtime::Device &device = *onGpu ? runtime::getCudaDevice() : *cpu;
  llvm::outs() << "device: " << describeDevice(job, *onGpu) << "\n";
  llvm::outs().flush();
  llvm::Expected<Outputs> outputs = [&] {
    RunGuard guard(options);
    return runOnViews(*executable, device, *inputs, [&](size_t index) {
      return isa<MemRefType>(argumentTypes[index]);
    });
  }();
  if (!outputs)
    return report(outputs.takeError());
  return present(*outputs, argumentTypes, options.outputDir);
}

Status heddle::runCommand(Job &job) {
  return succeeded(run(job)) ? Status::Done : Status::Refused;
}
