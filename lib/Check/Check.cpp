#include "heddle/Execution/Check.h"

#include "Checker.h"
#include "Codegen/Expand/Expand.h"
#include "Compare.h"
#include "heddle/Execution/Reference.h"
#include "heddle/Mapping/Report.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/FormatVariadic.h"

#include <future>

using namespace mlir;
using namespace heddle;
using Kind = Finding::Kind;

/// Orders are tried until this many in a row show nothing new.
static constexpr uint64_t kOrders = 12;

namespace {
/// One instrumented run, of the mapped program or of a reference.
struct Trial {
  Sites sites;
  std::optional<CompiledProgram> program;
  std::optional<Checker> checker;
  bool reversed = false;
  /// A program prints in its first run alone.
  bool prints = false;
  std::optional<Outputs> outputs;
  std::string error;

  /// Without `reference`, `source` is run as it is.
  LogicalResult compile(ModuleOp source,
                        std::optional<ReferenceOptions> reference,
                        const CheckOptions &options);
  /// Does not use MLIR's context, so another thread may.
  void run(ArrayRef<Array> inputs);
};

/// An output that may differ from the reference, and the elements that do.
struct Suspect {
  bool isResult;
  size_t number;
  std::vector<int64_t> elements = {};

  const Array &of(const Outputs &outputs) const {
    return (isResult ? outputs.results : outputs.arguments)[number];
  }
  std::string getName() const {
    return llvm::formatv("{0} {1}", isResult ? "result" : "argument", number);
  }
};
} // namespace

static void silence(ModuleOp module) {
  module.getContext()
      ->loadDialect<arith::ArithDialect, gpu::GPUDialect, memref::MemRefDialect,
                    scf::SCFDialect>();
  expandPrints(module);
  module.walk([](gpu::PrintfOp print) { print.erase(); });
}

LogicalResult Trial::compile(ModuleOp source,
                             std::optional<ReferenceOptions> reference,
                             const CheckOptions &options) {
  OwningOpRef<ModuleOp> module = source.clone();
  if (reference && failed(makeReference(*module, *reference)))
    return failure();
  if (!prints)
    silence(*module);
  prepareToInstrument(*module, sites);
  CompileOptions settings = options.compile;
  settings.forCpu = true;
  settings.sharesMemory = reference.has_value();
  settings.fuseMultiplyAdd &= !reference;
  settings.instrument = [&](ModuleOp lowered) {
    return instrument(lowered, options.entry, reference.has_value(), sites);
  };
  program = heddle::compile(*module, options.entry, settings);
  if (!program)
    return failure();
  reversed = reference && (reference->reverse || reference->shuffle % 2 != 0);
  checker.emplace(sites, *program, *settings.target, reference.has_value());
  checker->countsTraffic = options.countsTraffic && !reference;
  return success();
}

void Trial::run(ArrayRef<Array> inputs) {
  llvm::Expected<Outputs> result = checker->run(*program, inputs, reversed);
  if (!result) {
    error = toString(result.takeError());
    return;
  }
  for (Array &array : llvm::concat<Array>(result->arguments, result->results))
    array = std::move(array).toParts();
  outputs = std::move(*result);
}

static Finding makeMismatch(const Suspect &suspect, const Array &expected,
                            const Array &actual, Location loc) {
  Finding finding;
  finding.kind = Kind::Mismatch;
  finding.loc = loc;
  finding.buffer = suspect.getName();
  if (suspect.elements.empty()) {
    finding.actual = formatType(actual.element, actual.shape);
    finding.expected = formatType(expected.element, expected.shape);
  } else {
    finding.count = static_cast<int64_t>(suspect.elements.size());
    finding.element = getIndices(suspect.elements.front(), expected.shape);
    finding.actual = actual.format(suspect.elements.front());
    finding.expected = expected.format(suspect.elements.front());
  }
  finding.message =
      llvm::formatv("{0}{1} is {2}, and the original run in order gives {3}",
                    finding.element.empty()
                        ? ""
                        : "element " + formatIndices(finding.element) + " of ",
                    finding.buffer, finding.actual, finding.expected);
  return finding;
}

static bool isComparable(const Array &a, const Array &b) {
  return a.element == b.element && a.shape == b.shape;
}

/// Whether `module` holds one of the given ops.
template <typename... Ops>
static bool holds(ModuleOp module) {
  return module
      .walk([](Operation *op) {
        return isa<Ops...>(op) ? WalkResult::interrupt()
                               : WalkResult::advance();
      })
      .wasInterrupted();
}

static LogicalResult compareOutputs(const Outputs &expected,
                                    const Outputs &actual, ModuleOp original,
                                    Location loc, ArrayRef<Array> inputs,
                                    const CheckOptions &options,
                                    CheckReport &report) {
  if (expected.results.size() != actual.results.size())
    return emitError(loc) << "this function has " << actual.results.size()
                          << " results, and the original has "
                          << expected.results.size()
                          << "; keep all results when mapping";
  // What becomes of a tensor argument's buffer is not defined.
  std::vector<Suspect> suspects;
  for (auto [number, type] :
       llvm::enumerate(original.lookupSymbol<func::FuncOp>(options.entry)
                           .getArgumentTypes()))
    if (isa<MemRefType>(type))
      suspects.push_back({false, number});
  for (size_t number : llvm::seq(expected.results.size()))
    suspects.push_back({true, number});
  llvm::erase_if(suspects, [&](Suspect &suspect) {
    const Array &wanted = suspect.of(expected), &got = suspect.of(actual);
    if (isComparable(wanted, got))
      suspect.elements = findDifferences(wanted, got, options);
    else
      report.findings.push_back(makeMismatch(suspect, wanted, got, loc));
    return suspect.elements.empty();
  });

  // Runs another reference, which may clear some of the suspects.
  auto appeal = [&](ReferenceOptions variant,
                    function_ref<bool(Suspect &, const Array &)> clears) {
    Trial trial;
    if (suspects.empty() || failed(trial.compile(original, variant, options)))
      return;
    trial.run(inputs);
    llvm::erase_if(suspects, [&](Suspect &suspect) {
      return trial.outputs &&
             isComparable(suspect.of(*trial.outputs), suspect.of(actual)) &&
             clears(suspect, suspect.of(*trial.outputs));
    });
  };
  // A kernel that rounds just as the original does is not wrong.
  if (llvm::any_of(suspects,
                   [&](const Suspect &s) { return s.of(actual).isFloat(); }))
    appeal({/*widen=*/false, /*reverse=*/false},
           [&](Suspect &suspect, const Array &narrow) {
             std::vector<int64_t> others =
                 findDifferences(narrow, suspect.of(actual), options);
             llvm::erase_if(suspect.elements, [&](int64_t element) {
               return !llvm::binary_search(others, element);
             });
             return suspect.elements.empty();
           });
  // An element is excused only if it was seen to change with the order. It may
  // be the same in a few orders by chance.
  std::map<std::string, size_t> excused;
  bool hasAtomics =
      holds<memref::AtomicRMWOp, memref::GenericAtomicRMWOp>(original);
  for (uint64_t order = 0, last = kOrders; hasAtomics && order < last; ++order)
    appeal({/*widen=*/true, /*reverse=*/order == 0, order},
           [&](Suspect &suspect, const Array &other) {
             std::vector<int64_t> unsteady =
                 findDifferences(suspect.of(expected), other, options);
             size_t before = suspect.elements.size();
             llvm::erase_if(suspect.elements, [&](int64_t element) {
               return llvm::binary_search(unsteady, element);
             });
             if (suspect.elements.size() < before) {
               excused[suspect.getName()] += before - suspect.elements.size();
               last = order + kOrders;
             }
             return suspect.elements.empty();
           });
  for (auto &[name, count] : excused)
    report.notes.push_back(
        llvm::formatv("{0} depends on the order of atomics in {1} of its "
                      "elements, so {2} not compared",
                      name, count, count == 1 ? "that was" : "those were"));
  report.compared = true;
  for (const Suspect &suspect : suspects)
    report.findings.push_back(
        makeMismatch(suspect, suspect.of(expected), suspect.of(actual), loc));
  return success();
}

/// Adds the faults of the original itself, which no mapping is to blame for.
static void addOwnFaults(std::vector<Finding> own,
                         std::vector<Finding> &findings) {
  auto isOf = [](Kind kind) {
    return [kind](const Finding &finding) { return finding.kind == kind; };
  };
  if (llvm::any_of(own, isOf(Kind::Race)))
    llvm::erase_if(findings, isOf(Kind::Race));
  llvm::erase_if(own, [&](const Finding &finding) {
    return llvm::any_of(findings, isOf(finding.kind));
  });
  findings.insert(findings.begin(), own.begin(), own.end());
}

/// Whether `mapped` gives other outputs when absent lanes hold other values.
static bool dependsOnAbsentLanes(ModuleOp mapped, const Outputs &first,
                                 ArrayRef<Array> inputs,
                                 const CheckOptions &options) {
  // As floats or integers of any width, one is very large and the other
  // negative.
  return llvm::any_of(std::array{0x7b7b7b7b, -0x05050506}, [&](int64_t value) {
    Trial trial;
    if (failed(trial.compile(mapped, std::nullopt, options)))
      return false;
    trial.checker->absentValue = value;
    trial.run(inputs);
    auto same = [](const Array &a, const Array &b) {
      return a.bytes == b.bytes;
    };
    return !trial.outputs ||
           !llvm::equal(first.arguments, trial.outputs->arguments, same) ||
           !llvm::equal(first.results, trial.outputs->results, same);
  });
}

FailureOr<CheckReport> heddle::check(ModuleOp mapped, ModuleOp original,
                                     ArrayRef<Array> inputs,
                                     const CheckOptions &given) {
  CheckOptions options = given;
  options.leastRtol = std::max(options.leastRtol, findLeastRtol(mapped));
  CheckReport report;
  Location loc = mapped.lookupSymbol(options.entry)->getLoc();
  if (Operation *op = original ? findOpWithoutOrder(original) : nullptr) {
    report.notes.push_back(llvm::formatv(
        "results were not compared: '{0}' at {1} has no meaning in a loop that "
        "runs in order",
        op->getName(), describeLocation(op->getLoc())));
    original = nullptr;
  }
  Trial trial, reference;
  trial.prints = true;
  if (failed(trial.compile(mapped, std::nullopt, options)))
    return failure();
  std::future<void> running =
      std::async(std::launch::async, [&] { trial.run(inputs); });
  if (original) {
    if (failed(reference.compile(original, ReferenceOptions(), options)))
      return failure();
    // Each run's records take several times the memory of the inputs.
    if (llvm::sum_of(llvm::map_range(inputs, [](const Array &array) {
          return array.bytes.size();
        })) > 256 << 20)
      running.wait();
    reference.run(inputs);
  }
  running.wait();

  report.findings = std::move(trial.checker->findings);
  report.kernels = std::move(trial.checker->kernels);
  bool isSound = original && reference.checker->findings.empty();
  if (original)
    addOwnFaults(std::move(reference.checker->findings), report.findings);
  if (const std::string &error = trial.outputs ? reference.error : trial.error;
      !error.empty()) {
    if (!heddleInterrupted) {
      if (report.findings.empty())
        return emitError(loc)
               << (trial.outputs ? "the original" : "the program")
               << " failed: " << error;
      report.notes.push_back("the run ended early: " + error);
      return report;
    }
    Finding &timeout = report.findings.emplace_back();
    LocationAttr kernel = trial.checker->lastKernel;
    timeout.kind = Kind::Timeout;
    timeout.loc = kernel ? kernel : LocationAttr(loc);
    timeout.message =
        llvm::formatv("this {0} did not end within the time allowed",
                      kernel ? "kernel" : "program");
    return report;
  }
  if (trial.checker->absentRead &&
      dependsOnAbsentLanes(mapped, *trial.outputs, inputs, options))
    report.findings.push_back(*trial.checker->absentRead);
  if (isSound && failed(compareOutputs(*reference.outputs, *trial.outputs,
                                       original, loc, inputs, options, report)))
    return failure();
  return report;
}
