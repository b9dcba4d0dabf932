#include "Trial.h"
#include "Check/Compare.h"
#include "Guards.h"
#include "Resources.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Program.h"
#include <csignal>
#include <thread>

using namespace mlir;
using namespace heddle;

namespace json = llvm::json;

static std::string readText(const Twine &path) {
  auto contents = llvm::MemoryBuffer::getFile(path);
  return contents ? (*contents)->getBuffer().trim().str() : "";
}

Trial Trial::run(const Options &options, StringRef folder, const Tuning &tuning,
                 function_ref<bool()> mustStop) {
  std::string flag = ("--trial=" + folder).str(),
              figures = (folder + "/figures.json").str(),
              log = (folder + "/log.txt").str(), message;
  if (llvm::Error error =
          writeFiles({{(folder + "/" + kTrialTuning).str(),
                       [&](raw_ostream &out) { tuning.print(out); }},
                      {log, [](raw_ostream &) {}}}))
    return {toString(std::move(error))};
  SmallVector<StringRef> arguments(options.arguments.begin(),
                                   options.arguments.end());
  arguments.insert(arguments.begin() + 2, flag);
  llvm::sys::ProcessInfo child = llvm::sys::ExecuteNoWait(
      llvm::sys::fs::getMainExecutable(options.arguments.front().c_str(),
                                       nullptr),
      arguments, std::nullopt, {StringRef(), StringRef(), StringRef(log)}, 0,
      &message);
  if (child.Pid == llvm::sys::ProcessInfo::InvalidPid)
    return {message};
  llvm::sys::ProcessInfo end;
  while ((end = llvm::sys::Wait(child, 0, &message)).Pid == 0) {
    if (mustStop()) {
      kill(child.Pid, SIGKILL);
      llvm::sys::Wait(child, std::nullopt);
      return {"it takes too long"};
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  if (end.ReturnCode != 0) {
    std::string printed = readText(log);
    StringRef error =
        StringRef(printed).split("error: ").second.split('\n').first;
    return {error.empty() ? "its process died: " + message : error.str()};
  }
  llvm::Expected<json::Value> root = json::parse(readText(figures));
  if (!root)
    return {toString(root.takeError())};
  Trial trial;
  for (const auto &[kernel, pair] : *root->getAsObject())
    trial.kernels[kernel] = {
        pair.getAsArray()->front().getAsNumber().value_or(0),
        pair.getAsArray()->back().getAsInteger().value_or(0)};
  return trial;
}

/// Holds `actual` to the array at `path`, or else leaves it there.
static LogicalResult verify(const Array &actual, const std::string &path,
                            double leastRtol) {
  auto contents = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                              /*RequiresNullTerminator=*/false);
  if (!contents)
    return report(writeFiles(OutputFile{path, [&](raw_ostream &out) {
                                          out.write(actual.bytes.data(),
                                                    actual.bytes.size());
                                        }}));
  Array expected{actual.element,
                 actual.shape,
                 {(*contents)->getBufferStart(), (*contents)->getBufferEnd()}};
  CheckOptions options;
  options.leastRtol = leastRtol;
  auto toNumbers = [](Array array) {
    return isa<ComplexType>(array.element) ? std::move(array).toParts() : array;
  };
  if (expected.bytes.size() == actual.bytes.size() &&
      findDifferences(toNumbers(std::move(expected)), toNumbers(actual),
                      options)
          .empty())
    return success();
  return report("its results differ from the default's");
}

LogicalResult heddle::performTrial(Job &job) {
  const std::string &folder = job.options.trial;
  auto function = job.program->lookupSymbol<func::FuncOp>(job.entry);
  SmallVector<Type> argumentTypes(function.getArgumentTypes());
  // A launch's name starts with that of its function.
  SmallVector<std::string> keys;
  auto rename = [&](func::FuncOp kernel) {
    auto name = StringAttr::get(
        &job.context, "k" + keys.emplace_back(identifyKernel(kernel)));
    (void)SymbolTable::replaceAllSymbolUses(kernel, name,
                                            kernel->getParentOp());
    kernel.setSymName(name);
  };
  if (failed(job.map(rename)))
    return failure();
  double leastRtol = findLeastRtol(*job.program);
  std::optional<CompiledProgram> program = job.compile(job.getCompileOptions());
  std::vector<Array> made;
  std::optional<std::vector<ArrayView>> inputs;
  if (!program || !(inputs = job.getViews(made)))
    return failure();
  // Without `ptxas`, a spill shows only in the time.
  std::vector<Resources> resources =
      llvm::expectedToOptional(findResources(*program, *job.target))
          .value_or(std::vector<Resources>(program->kernels.size()));
  llvm::Expected<Executable> executable =
      Executable::load(*program, /*quickly=*/true);
  if (!executable)
    return report(executable.takeError());

  RunGuard guard(job.options);
  runtime::Device &device = runtime::getCudaDevice();
  llvm::Expected<Outputs> outputs =
      runOnViews(*executable, device, *inputs, [&](size_t index) {
        return isa<MemRefType>(argumentTypes[index]) &&
               program->signature.arguments[index].isWritten;
      });
  if (!outputs)
    return report(outputs.takeError());
  for (auto [number, array] : llvm::enumerate(
           llvm::concat<Array>(outputs->arguments, outputs->results)))
    if (!array.bytes.empty() &&
        failed(verify(array, llvm::formatv("{0}/output{1}", folder, number),
                      leastRtol)))
      return failure();
  auto times = measureKernels(*executable, device, *inputs, job.options.runs);
  if (!times)
    return report(times.takeError());
  json::Object figures;
  for (const std::string &key : keys) {
    std::optional<Trial::Figures> own;
    for (auto [kernel, seconds] : *times)
      if (StringRef(program->kernels[kernel].name).starts_with("k" + key)) {
        Trial::Figures sum = own.value_or(Trial::Figures());
        own = {sum.seconds + seconds,
               sum.spillBytes + resources[kernel].spillBytes.value_or(0)};
      }
    if (own)
      figures[key] = json::Array{own->seconds, own->spillBytes};
  }
  return report(
      writeFiles(OutputFile{folder + "/figures.json", [&](raw_ostream &out) {
                              out << json::Value(std::move(figures));
                            }}));
}
