#include "CheckOutput.h"
#include "Guards.h"
#include "Job.h"
#include "heddle/Mapping/Report.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace heddle;

static void printText(const Job &job, const CheckReport &report) {
  for (const Finding &finding : report.findings) {
    InFlightDiagnostic error = emitError(finding.loc)
                               << getFindingName(finding.kind) << ": "
                               << finding.message;
    if (finding.count > 1)
      error << " (" << finding.count
            << (finding.kind == Finding::Kind::Mismatch ? " elements differ)"
                                                        : " times)");
    if (finding.noteLoc)
      error.attachNote(Location(finding.noteLoc)) << finding.note;
  }
  raw_ostream &out = llvm::outs();
  for (const std::string &note : report.notes)
    out << "note: " << note << '\n';
  int64_t launches = 0;
  for (const KernelCounts &kernel : report.kernels) {
    launches += kernel.launches;
    if (!job.options.counters)
      continue;
    out << "kernel at " << describeLocation(kernel.kernel.loc) << '\n';
    printCounts(kernel, *job.target, out);
  }
  if (report.findings.empty())
    out << llvm::formatv(
        "ok: no findings in {0} launch{1}{2}\n", launches,
        launches == 1 ? "" : "es",
        !report.compared ? "; the results were not compared with an original"
        : report.notes.empty()
            ? ", and the results match the original run in order"
            : ", and the other results match the original run in order");
}

/// Whether running `program` in order could show anything that running it as it
/// is would not.
static bool hasOriginal(ModuleOp program) {
  bool hasLaunch = false, hasWork = false;
  program.walk([&](Operation *op) {
    hasLaunch |= isa<gpu::LaunchOp, gpu::LaunchFuncOp>(op);
    hasWork |= isa<scf::ForallOp, scf::ParallelOp>(op) ||
               isa_and_present<linalg::LinalgDialect>(op->getDialect()) ||
               llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>);
  });
  return hasWork || !hasLaunch;
}

Status heddle::checkCommand(Job &job) {
  const Options &options = job.options;
  if (failed(job.load(/*needsInputs=*/true)))
    return Status::Refused;
  OwningOpRef<ModuleOp> original;
  if (!options.reference.empty()) {
    if (!(original = job.loadReference()))
      return Status::Refused;
  } else if (job.schedule || hasOriginal(*job.program)) {
    original = job.program->clone();
  }
  std::optional<std::vector<Array>> inputs;
  if (failed(job.map()) || !(inputs = job.getArrays()))
    return Status::Refused;

  std::optional<CheckReport> report = [&] {
    RunGuard guard(options);
    return check(*job.program, original.get(), *inputs,
                 {job.getCompileOptions(), job.entry, options.rtol,
                  options.atol,
                  /*countsTraffic=*/options.json || options.counters});
  }();
  if (!report)
    return Status::Refused;
  if (options.json)
    llvm::outs() << llvm::formatv(
        "{0:2}\n", llvm::json::Value(toJson(*report, *job.target)));
  else
    printText(job, *report);
  return report->findings.empty() ? Status::Done : Status::Fault;
}
