#include "Explanation.h"
#include "Guards.h"
#include "Job.h"
#include "Resources.h"
#include "Schedule/Kernels.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace heddle;

/// Hands out the explanations of the kernels at each place, in order; inlining
/// wraps locations, so only the place in the file is compared.
static auto makeMatcher(Explanation &explanation) {
  return [&, taken = DenseSet<size_t>()](
             Location loc) mutable -> KernelExplanation * {
    for (auto [index, kernel] : llvm::enumerate(explanation.kernels))
      if (kernel.loc->findInstanceOf<FileLineColLoc>() ==
              loc->findInstanceOf<FileLineColLoc>() &&
          taken.insert(index).second)
        return &kernel;
    return nullptr;
  };
}

/// Reads sizes from the final launches, which also finds hand-written ones.
static void addLaunches(ModuleOp program, Explanation &explanation) {
  auto match = makeMatcher(explanation);
  std::vector<KernelExplanation> others;
  auto add = [&](auto launch, Location loc,
                 ArrayRef<BlockArgument> attributions) {
    KernelExplanation *kernel = match(loc);
    if (!kernel)
      kernel = &others.emplace_back(KernelExplanation{loc});
    kernel->grid = getStaticSizes(launch.getGridSizeOperandValues());
    kernel->block = getStaticSizes(launch.getBlockSizeOperandValues());
    if (Value bytes = launch.getDynamicSharedMemorySize())
      kernel->workgroupBytes = getConstantIntValue(bytes).value_or(0);
    for (Value buffer : attributions)
      kernel->workgroupBytes +=
          getBufferBytes(cast<MemRefType>(buffer.getType())).value_or(0);
  };
  program.walk([&](gpu::LaunchOp launch) {
    add(launch, launch.getLoc(), launch.getWorkgroupAttributions());
  });
  program.walk([&](gpu::LaunchFuncOp launch) {
    if (auto kernel = program.lookupSymbol<gpu::GPUFuncOp>(launch.getKernel()))
      add(launch, kernel.getLoc(), kernel.getWorkgroupAttributions());
  });
  llvm::append_range(explanation.kernels, others);
}

static void addRegisters(const Job &job, Explanation &explanation) {
  std::string reason;
  OwningOpRef<ModuleOp> copy = job.program.get().clone();
  // The rest of the explanation is of use without a CUDA toolkit.
  ScopedDiagnosticHandler capture(
      copy->getContext(), [&](Diagnostic &error) { reason = error.str(); });
  if (std::optional<CompiledProgram> program =
          compile(*copy, job.entry, job.getCompileOptions())) {
    explanation.workspaceBytes = program->workspaceBytes;
    auto resources = findResources(*program, *job.target);
    if (resources) {
      auto match = makeMatcher(explanation);
      for (auto [info, own] : llvm::zip(program->kernels, *resources))
        if (KernelExplanation *kernel = match(info.loc))
          std::tie(kernel->registers, kernel->spillBytes) =
              std::tie(own.registers, own.spillBytes);
      return;
    }
    reason = toString(resources.takeError());
  }
  explanation.notes.push_back("registers are not known: " + reason);
}

static LogicalResult addCounts(const Job &job, Explanation &explanation) {
  std::optional<std::vector<Array>> inputs = job.getArrays();
  if (!inputs)
    return failure();
  RunGuard guard(job.options);
  std::optional<CheckReport> report =
      check(job.program.get(), nullptr, *inputs,
            {job.getCompileOptions(), job.entry, {}, {}});
  if (!report)
    return failure();
  auto match = makeMatcher(explanation);
  for (const KernelCounts &counts : report->kernels)
    if (KernelExplanation *kernel = match(counts.kernel.loc))
      kernel->counts = counts;
  if (llvm::any_of(report->findings, [](const Finding &finding) {
        return finding.kind == Finding::Kind::Timeout;
      }))
    explanation.notes.emplace_back(
        "the run timed out, so the counters cover only a part of it");
  else if (!report->findings.empty())
    explanation.notes.emplace_back(
        "this program has faults, which `heddle check` shows");
  return success();
}

Status heddle::explainCommand(Job &job) {
  const Options &options = job.options;
  if (failed(job.protectSources(options.html)) ||
      failed(job.load(/*needsInputs=*/false)))
    return Status::Refused;
  Explanation explanation;
  explanation.target = job.target;
  // Plans are applied on this thread alone.
  job.context.registerActionHandler(
      [&](function_ref<void()> perform, const tracing::Action &action) {
        if (const auto *applied = dyn_cast<ApplyPlanAction>(&action))
          explanation.add(applied->plan);
        perform();
      });
  std::vector<std::pair<Location, SmallVector<ConfigAttr>>> lists;
  LogicalResult mapped = job.map([&](func::FuncOp kernel) {
    if (options.json || options.candidates)
      lists.emplace_back(kernel.getLoc(), listConfigs(kernel, *job.target));
  });
  job.context.registerActionHandler(nullptr);
  if (failed(mapped))
    return Status::Refused;
  auto match = makeMatcher(explanation);
  for (const auto &[loc, configs] : lists)
    if (KernelExplanation *kernel = match(loc))
      kernel->candidates = configs;
  addLaunches(*job.program, explanation);
  if (explanation.kernels.empty())
    explanation.notes.emplace_back("this program has no kernels");
  else
    addRegisters(job, explanation);
  if (!options.hasInputs())
    explanation.notes.emplace_back(
        "give --input for sector efficiency and bank conflicts");
  else if (!options.candidates && failed(addCounts(job, explanation)))
    return Status::Refused;

  if (!options.html.empty() &&
      failed(report(writeFiles(OutputFile{
          options.html, [&](raw_ostream &out) {
            printHtml(explanation, *job.sources.getMemoryBuffer(1), out);
          }}))))
    return Status::Refused;
  if (options.json)
    llvm::outs() << llvm::formatv("{0:2}\n",
                                  llvm::json::Value(toJson(explanation)));
  else if (options.html != "-")
    printText(explanation, llvm::outs());
  return Status::Done;
}
