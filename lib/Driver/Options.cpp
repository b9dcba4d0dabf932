#include "Options.h"

#include "mlir/IR/AsmState.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Support/Timing.h"
#include "llvm/Support/CommandLine.h"

#include <cmath>

using namespace heddle;
namespace cl = llvm::cl;

std::optional<Options> heddle::parseOptions(int argc, char **argv,
                                            const char *version) {
  static cl::OptionCategory category("Heddle options");
  static cl::SubCommand map("map", "Print the mapped program");
  static cl::SubCommand compile(
      "compile", "Compile to assembly, a cubin, LLVM IR or an object");
  static cl::SubCommand run("run", "Run on a GPU or on the CPU device");
  static cl::SubCommand check("check", "Look for races and wrong results");
  static cl::SubCommand explain("explain", "Say what mapping did, and why");
  static cl::SubCommand bench("bench", "Time a program, beside a copy");
  static cl::SubCommand tune("tune",
                             "Find the fastest configurations on a GPU");
  static cl::SubCommandGroup all = {&map,     &compile, &run, &check,
                                    &explain, &bench,   &tune};
  cl::cat ours(category);
  using Text = cl::opt<std::string>;

  static Text file(cl::Positional, cl::Required, cl::desc("FILE"), cl::sub(all),
                   ours);
  static Text target("target",
                     cl::desc("The GPU (default: sm_80, or the one that runs)"),
                     cl::value_desc("name"), cl::sub(all), ours);
  static Text entry("entry",
                    cl::desc("The function (default: the only public one)"),
                    cl::value_desc("name"), cl::sub(all), ours);
  static Text schedule("schedule", cl::desc("A schedule in a file of its own"),
                       cl::value_desc("file"), cl::sub(all), ours);
  static cl::list<std::string> inputs(
      "input", cl::desc("The next argument: data.npy, 4x8xf32 or a number"),
      cl::value_desc("value"), cl::sub(all), ours);
  static cl::alias shortInputs("i", cl::desc("Short for --input"),
                               cl::aliasopt(inputs), cl::NotHidden);
  static Text inputDir("input-dir",
                       cl::desc("A folder with each argument as argN.npy"),
                       cl::value_desc("folder"), cl::sub(all), ours);
  static Text weights(
      "weights",
      cl::desc(
          "A .safetensors file, for the arguments that have a heddle.name"),
      cl::value_desc("file"), cl::sub(all), ours);
  static cl::opt<uint64_t> seed("seed", cl::desc("The seed of random inputs"),
                                cl::sub(all), ours);
  static cl::opt<bool> general(
      "no-specialize",
      cl::desc("Do not assume the inputs' shapes or that they are distinct"),
      cl::sub(all), ours);
  static cl::opt<bool> noFma("no-fma",
                             cl::desc("Do not fuse multiplies with adds"),
                             cl::sub(all), ours);
  static cl::opt<bool> noReassociate(
      "no-reassociate",
      cl::desc("Keep the order of sums and products of floats, at any cost"),
      cl::sub(all), ours);
  static cl::opt<bool> allowTf32(
      "allow-tf32",
      cl::desc("Let tensor cores round the operands of f32 products to tf32"),
      cl::sub(all), ours);
  static cl::opt<unsigned> candidate(
      "candidate", cl::desc("Give each kernel its Nth other configuration"),
      cl::value_desc("N"), cl::sub(all), ours);
  static Text tuning(
      "tuning", cl::desc("Configure kernels as `heddle tune` found best"),
      cl::value_desc("file"), cl::sub(map), cl::sub(compile), cl::sub(run),
      cl::sub(check), cl::sub(explain), cl::sub(bench), ours);
  static cl::opt<double> budget(
      "budget",
      cl::desc("Try no more candidates after this long (default: 60)"),
      cl::value_desc("seconds"), cl::sub(tune), ours);
  static Text trial("trial", cl::ReallyHidden, cl::sub(tune), ours);
  static cl::opt<bool> candidates(
      "candidates",
      cl::desc("List each kernel's configurations, and run nothing"),
      cl::sub(explain), ours);
  static Text output("o", cl::desc("The output file"), cl::value_desc("file"),
                     cl::init("-"), cl::sub(map), cl::sub(compile),
                     cl::sub(tune), ours);
  static cl::opt<Stage> stopAfter(
      "stop-after", cl::desc("The last stage to run"), cl::init(Stage::Map),
      cl::values(clEnumValN(Stage::Prepare, "prepare",
                            "Print the program, inlined and folded"),
                 clEnumValN(Stage::Partition, "partition",
                            "Print each distinct kernel as a function"),
                 clEnumValN(Stage::Configure, "configure",
                            "Print those with their configurations"),
                 clEnumValN(Stage::Schedule, "schedule",
                            "Print the automatic schedule, as mapped loops"),
                 clEnumValN(Stage::Distribute, "distribute",
                            "Print that with its tiles spread over threads"),
                 clEnumValN(Stage::Map, "map", "Print launches (default)")),
      cl::sub(map), ours);
  static cl::opt<Emit> emit(
      "emit", cl::desc("What to write"), cl::init(Emit::Isa),
      cl::values(
          clEnumValN(Emit::Isa, "isa",
                     "The kernels as PTX or AMD assembly (default)"),
          clEnumValN(Emit::Ptx, "ptx", "The kernels as PTX"),
          clEnumValN(Emit::Cubin, "cubin", "The kernels, assembled by ptxas"),
          clEnumValN(Emit::Llvm, "llvm", "The kernels as LLVM IR"),
          clEnumValN(Emit::Object, "object", "A host object, and a C header")),
      cl::sub(compile), ours);
  // The Python package holds its own copy of this command, so these may change.
  static cl::opt<bool> bridge("bridge", cl::ReallyHidden, cl::sub(compile),
                              ours);
  static Text gpu("bridge-gpu", cl::ReallyHidden, cl::sub(compile), ours);
  static cl::opt<bool> lendsResults("bridge-lend-results", cl::ReallyHidden,
                                    cl::sub(compile), ours);
  static Text symbol("symbol",
                     cl::desc("The object's function (default: heddle_ENTRY)"),
                     cl::value_desc("name"), cl::sub(compile), ours);
  static cl::opt<DeviceChoice> device(
      "device", cl::desc("Where kernels run"), cl::init(DeviceChoice::Auto),
      cl::values(clEnumValN(DeviceChoice::Auto, "auto",
                            "CUDA; to run with no GPU, the CPU device"),
                 clEnumValN(DeviceChoice::Cuda, "cuda", "An NVIDIA GPU"),
                 clEnumValN(DeviceChoice::Cpu, "cpu", "The CPU device")),
      cl::sub(compile), cl::sub(run), cl::sub(bench), ours);
  static cl::opt<unsigned> runs(
      "runs", cl::desc("The runs to take the median of (default: 21)"),
      cl::init(21), cl::sub(bench), cl::sub(tune), ours);
  static Text outputDir("output-dir",
                        cl::desc("Where to write argN.npy and resultN.npy"),
                        cl::value_desc("folder"), cl::sub(run), ours);
  static cl::opt<bool> inOrder(
      "in-order",
      cl::desc("Run the original with its loops in order, unmapped"),
      cl::sub(run), ours);
  static cl::opt<double> timeout(
      "timeout", cl::desc("End a run on the CPU after this long"),
      cl::value_desc("seconds"), cl::sub(run), cl::sub(check), cl::sub(explain),
      cl::sub(bench), ours);
  static cl::opt<bool> json("json", cl::desc("Print JSON"), cl::sub(check),
                            cl::sub(bench), cl::sub(explain), ours);
  static Text reference("reference",
                        cl::desc("The original of an already mapped FILE"),
                        cl::value_desc("file"), cl::sub(check), ours);
  static cl::opt<double> rtol("rtol",
                              cl::desc("The relative tolerance for floats"),
                              cl::sub(check), ours);
  static cl::opt<double> atol("atol",
                              cl::desc("The absolute tolerance for floats"),
                              cl::sub(check), ours);
  static cl::opt<bool> counters(
      "counters",
      cl::desc("Print barriers, sectors and bank conflicts by line"),
      cl::sub(check), ours);
  static Text html("html", cl::desc("Write a page that draws the mapping"),
                   cl::value_desc("file"), cl::sub(explain), ours);

  mlir::registerMLIRContextCLOptions();
  mlir::registerAsmPrinterCLOptions();
  mlir::registerPassManagerCLOptions();
  mlir::registerDefaultTimingManagerCLOptions();
  cl::HideUnrelatedOptions(category);
  cl::SetVersionPrinter(
      [=](llvm::raw_ostream &out) { out << "heddle " << version << '\n'; });
  if (!cl::ParseCommandLineOptions(
          argc, argv, "Maps scf.forall loops onto GPUs\n", &llvm::errs()))
    return std::nullopt;
  const auto *chosen =
      llvm::find_if(all.getSubCommands(), [](const cl::SubCommand *command) {
        return bool(*command);
      });
  if (chosen == all.getSubCommands().end()) {
    llvm::errs() << "error: give a command: map, compile, run, check, explain, "
                    "bench or tune; see heddle --help\n";
    return std::nullopt;
  }

  Options options;
  options.command = static_cast<Command>(chosen - all.getSubCommands().begin());
  if (bridge)
    options.command = Command::Bridge;
  options.lastStage = stopAfter;
  options.gpu = gpu;
  options.lendsResults = lendsResults;
  options.file = file;
  options.schedule = schedule;
  options.reference = reference;
  options.entry = entry;
  options.target = target;
  options.output = output;
  options.outputDir = outputDir;
  options.symbol = symbol;
  options.html = html;
  options.inputs = inputs;
  options.inputDir = inputDir;
  options.weights = weights;
  options.tuning = tuning;
  options.arguments.assign(argv, argv + argc);
  options.trial = trial;
  if (!trial.empty())
    options.tuning = trial + "/" + kTrialTuning;
  else if (options.command == Command::Tune)
    options.lastStage = Stage::Partition;
  options.candidates = candidates;
  options.emit = emit;
  options.device = device;
  options.seed = seed;
  options.runs = runs;
  if (runs == 0) {
    llvm::errs() << "error: --runs must be at least 1\n";
    return std::nullopt;
  }
  options.specialize = !general;
  options.reassociates = !noReassociate;
  options.candidate = candidate;
  options.fuseMultiplyAdd = !noFma;
  options.allowsTf32 = allowTf32;
  options.inOrder = inOrder;
  options.json = json;
  options.counters = counters;
  for (auto [flag, value] :
       {std::pair(&rtol, &options.rtol), std::pair(&atol, &options.atol),
        std::pair(&timeout, &options.timeout),
        std::pair(&budget, &options.budget)}) {
    if (flag->getNumOccurrences() == 0)
      continue;
    *value = *flag;
    if (!std::isfinite(*flag) || *flag < 0) {
      llvm::errs() << "error: --" << flag->ArgStr
                   << " must be finite and not negative\n";
      return std::nullopt;
    }
  }
  return options;
}
