#include "Job.h"

#include "Guards.h"
#include "Partition/Partition.h"
#include "Pipeline.h"
#include "heddle/Transform/Program.h"
#include "heddle/Transform/TransformOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
using namespace heddle;

static constexpr unsigned kMaxDepth = 200;

LogicalResult heddle::report(const Twine &message) {
  llvm::WithColor::error() << message << '\n';
  return failure();
}

LogicalResult heddle::report(llvm::Error error) {
  return error ? report(toString(std::move(error))) : success();
}

/// A line of a binary file, or of megabytes, is not worth showing.
static void printDiagnostic(const llvm::SMDiagnostic &full, void *) {
  constexpr size_t maxLine = 1024, maxMessage = 16384;
  StringRef line = full.getLineContents();
  if (line.size() <= maxLine && full.getMessage().size() <= maxMessage &&
      llvm::json::isUTF8(line) &&
      llvm::none_of(line, [](unsigned char c) { return c < ' ' && c != '\t'; }))
    return full.print(nullptr, llvm::errs());
  llvm::SMDiagnostic(llvm::formatv("{0}:{1}:{2}", full.getFilename(),
                                   full.getLineNo(), full.getColumnNo() + 1)
                         .str(),
                     full.getKind(), full.getMessage().take_front(maxMessage))
      .print(nullptr, llvm::errs());
}

Job::Job(const Options &options) : options(options) {
  DialectRegistry registry;
  registerEverything(registry);
  registerHeddle(registry);
  context.appendDialectRegistry(registry);
  context.printOpOnDiagnostic(false);
  sources.setDiagHandler(printDiagnostic);
  handler.emplace(sources, &context);
  applyDefaultTimingManagerCLOptions(timing);
  timer = timing.getRootScope();
}

/// Analyses recurse through regions, so their depth is bounded here.
static LogicalResult checkDepth(Operation *op, unsigned depth) {
  // The text does not show the terminator of an `scf.forall`.
  if (op->getNumRegions() != 0 &&
      depth > kMaxDepth + isa<scf::InParallelOp>(op))
    return emitError(op->getLoc())
           << "regions are nested more than " << kMaxDepth
           << " deep here; move the inner code to a function";
  for (Region &region : op->getRegions())
    for (Operation &inner : region.getOps())
      if (failed(checkDepth(&inner, depth + 1)))
        return failure();
  return success();
}

OwningOpRef<ModuleOp> Job::parse(StringRef path) {
  Progress progress("reading");
  TimingScope parsing = timer.nest("Parser");
  auto contents = readSource(path);
  if (!contents) {
    (void)report("cannot read '" + path +
                 "': " + toString(contents.takeError()));
    return nullptr;
  }
  unsigned id = sources.AddNewSourceBuffer(std::move(*contents), SMLoc());
  llvm::SourceMgr one;
  one.AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBuffer(*sources.getMemoryBuffer(id)), SMLoc());
  FaultGuard guard("error: cannot parse the source: it is corrupt, or nested "
                   "far more than 200 deep\n");
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(one, &context);
  if (!module)
    return nullptr;
  dropPages(*sources.getMemoryBuffer(id));
  // A function's own body does not count.
  for (Operation &op : *module->getBody())
    if (failed(checkDepth(&op, 0)))
      return nullptr;
  return module;
}

/// Parts a file's schedule from its program, which may be a nested module.
static OwningOpRef<ModuleOp> separate(OwningOpRef<ModuleOp> &program) {
  OwningOpRef<ModuleOp> schedule = takeSchedule(*program);
  while (llvm::hasSingleElement(*program->getBody())) {
    auto nested = dyn_cast<ModuleOp>(program->getBody()->front());
    if (!nested)
      break;
    nested->remove();
    program = nested;
  }
  return schedule;
}

LogicalResult Job::findEntry() {
  SmallVector<StringRef> names;
  for (auto function : program->getOps<func::FuncOp>()) {
    if (function.isExternal())
      continue;
    if (function.getName() == options.entry)
      entry = options.entry;
    if (function.isPublic())
      names.push_back(function.getName());
  }
  if (options.entry.empty() && names.size() == 1)
    entry = names.front();
  // No text at all is what a step before this one leaves when it fails.
  bool isNeeded = options.command != Command::Map || !options.entry.empty() ||
                  options.hasInputs() ||
                  sources.getMemoryBuffer(1)->getBuffer().trim().empty();
  if (!entry.empty() || !isNeeded)
    return success();
  if (names.empty() && options.entry.empty())
    return report("'" + options.file + "' has no public func.func to run");
  return report((options.entry.empty()
                     ? "'" + options.file + "' has several public functions"
                     : "there is no function '" + options.entry + "'") +
                "; choose one with --entry: " + llvm::join(names, ", "));
}

LogicalResult Job::bindInputs(func::FuncOp function) {
  if (failed(report(resolveInputs(function, options.inputs,
                                  {options.inputDir, options.weights})
                        .moveInto(inputs))))
    return failure();
  if (!options.specialize || !options.hasInputs())
    return success();
  // MLIR's tiling crashes on a loop that is known to have no iterations.
  if (schedule &&
      llvm::any_of(inputs,
                   [](const Input &input) {
                     return llvm::is_contained(input.shape, 0);
                   }) &&
      function.walk([](linalg::LinalgOp) { return WalkResult::interrupt(); })
          .wasInterrupted())
    return success();
  specialize(function, inputs, target->vectorBytes);
  // Sizes that disagree show only now.
  return verify(function);
}

LogicalResult Job::load(bool needsInputs) {
  if (!options.target.empty() && !(target = findTarget(options.target)))
    return report(describeUnknownTarget(options.target));
  if (!options.gpu.empty() && !(target = findNewestTarget(options.gpu)))
    return report(options.gpu +
                  " is older than any target; use the CPU device");
  if (runtime::Device &gpu = runtime::getCudaDevice();
      !options.gpu.empty() && !options.tuning.empty() && gpu.open())
    card = gpu.getName();
  if (!(program = parse(options.file)))
    return failure();
  schedule = separate(program);
  if (!options.schedule.empty()) {
    OwningOpRef<ModuleOp> file = parse(options.schedule);
    if (!file)
      return failure();
    if (!(schedule = takeSchedule(*file)))
      return report("'" + options.schedule + "' holds no transform ops");
  } else if (schedule && isAlreadyApplied(*schedule, *program, *target)) {
    emitRemark(schedule->getBody()->front().getLoc())
        << "the program is mapped already and this schedule fails on it, so it "
           "is skipped";
    schedule = nullptr;
  }
  if (failed(findEntry()))
    return failure();
  if (!needsInputs && !options.hasInputs())
    return success();
  return bindInputs(program->lookupSymbol<func::FuncOp>(entry));
}

OwningOpRef<ModuleOp> Job::loadReference() {
  OwningOpRef<ModuleOp> original = parse(options.reference);
  if (!original)
    return nullptr;
  separate(original);
  auto function = original->lookupSymbol<func::FuncOp>(entry);
  if (!function || function.isExternal()) {
    (void)report("'" + options.reference + "' has no function '" + entry + "'");
    return nullptr;
  }
  bool takesInputs = llvm::equal(
      function.getArgumentTypes(), inputs, [](Type type, const Input &input) {
        auto shaped = dyn_cast<ShapedType>(type);
        return getElementTypeOrSelf(type) == input.element &&
               (shaped ? shaped.hasRank() &&
                             succeeded(verifyCompatibleShape(shaped.getShape(),
                                                             input.shape))
                       : input.shape.empty());
      });
  if (!takesInputs) {
    emitError(function.getLoc())
        << "the reference must take the same arguments as the mapped program";
    return nullptr;
  }
  return original;
}

LogicalResult Job::observe(PassManager &passes) const {
  passes.enableTiming(timer);
  return applyPassManagerCLOptions(passes);
}

namespace {
struct KernelWatcher : PassInstrumentation {
  explicit KernelWatcher(const Job::Visitor &visit) : visit(visit) {}
  void runAfterPass(Pass *pass, Operation *program) override {
    if (pass->getArgument() != "heddle-partition")
      return;
    program->walk([&](func::FuncOp function) {
      if (isKernelFunction(function))
        visit(function);
    });
  }
  const Job::Visitor &visit;
};
} // namespace

LogicalResult Job::map(const Visitor &visit) {
  Progress progress("mapping");
  if (schedule && options.lastStage != Stage::Map)
    return report("--stop-after prints a stage of an automatic schedule, and "
                  "this program has one of its own; drop either");
  bool reportsUses =
      options.command == Command::Check || options.command == Command::Explain;
  PassManager &passes = mappingPasses.emplace(&context);
  populatePipeline(passes,
                   {target, options.lastStage, static_cast<bool>(schedule),
                    !reportsUses, options.reassociates, options.allowsTf32,
                    options.candidate, options.tuning, card,
                    /*inlinesKernels=*/options.command != Command::Tune});
  if (visit)
    passes.addInstrumentation(std::make_unique<KernelWatcher>(visit));
  if (schedule)
    program->push_back(schedule.release());
  if (failed(observe(passes)) || failed(passes.run(*program)))
    return failure();
  if (!entry.empty() && !program->lookupSymbol<func::FuncOp>(entry))
    return report("the schedule removed or lowered @" + entry +
                  "; end the schedule after mapping");
  return success();
}

FailureOr<std::vector<Array>> Job::getArrays() const {
  Progress progress("making inputs");
  std::vector<Array> arrays(inputs.size());
  for (auto [index, array] : llvm::enumerate(arrays))
    if (failed(report(getArray(index).moveInto(array))))
      return failure();
  return arrays;
}

FailureOr<std::vector<ArrayView>>
Job::getViews(std::vector<Array> &made) const {
  Progress progress("making inputs");
  made.resize(inputs.size());
  std::vector<ArrayView> views;
  for (auto [index, input] : llvm::enumerate(inputs)) {
    std::optional<ArrayView> view = ArrayView::find(input);
    if (!view && failed(report(getArray(index).moveInto(made[index]))))
      return failure();
    views.push_back(view.value_or(made[index]));
  }
  return views;
}

LogicalResult Job::protectSources(StringRef path) const {
  for (const std::string &source :
       {options.file, options.schedule, options.weights, options.tuning})
    if (llvm::sys::fs::is_regular_file(path) &&
        llvm::sys::fs::equivalent(path, source))
      return report("'" + path +
                    "' is an input of this command; write to another file");
  return success();
}

CompileOptions Job::getCompileOptions() const {
  CompileOptions compile;
  compile.target = target;
  compile.fuseMultiplyAdd = options.fuseMultiplyAdd;
  compile.observePasses = [this](PassManager &passes) {
    return observe(passes);
  };
  compile.interruptible = options.timeout.has_value();
  return compile;
}

FailureOr<CompiledProgram> Job::compile(const CompileOptions &settings) {
  Progress progress("compiling");
  return heddle::compile(*program, entry, settings);
}

FailureOr<Executable> Job::link(const CompileOptions &settings) {
  std::optional<CompiledProgram> compiled = compile(settings);
  if (!compiled)
    return failure();
  llvm::Expected<Executable> executable =
      Executable::load(*compiled, /*quickly=*/false);
  if (!executable)
    return report(executable.takeError());
  return std::move(*executable);
}
