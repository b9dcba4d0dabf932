// All kernels try their next candidates in one trial, so a model takes hardly
// more trials than one kernel. A trial that fails is halved until the cause is
// alone.

#include "DeviceChoice.h"
#include "Schedule/Kernels.h"
#include "Trial.h"
#include "heddle/Mapping/Report.h"
#include "heddle/runtime.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include <csignal>

using namespace mlir;
using namespace heddle;

static constexpr double kUsualBudget = 60;
/// A candidate must gain more than times vary by.
static constexpr double kLeastGain = 0.01;
/// A trial hangs if it takes this many times as long as the first, and then
/// some.
static constexpr double kPatience = 5, kGraceSeconds = 2;

static volatile std::sig_atomic_t isInterrupted;

namespace {
struct Contest {
  /// The best so far.
  Tuning::Entry entry;
  SmallVector<std::string> candidates;
  int64_t defaultSpillBytes = 0;
  size_t tried = 1;
  /// Whether the second candidate is the file's, which stays until it was
  /// tried.
  bool hasChampion = false;
};

struct Tuner {
  const Options &options;
  std::string folder;
  Tuning file;
  std::vector<Contest> contests;
  std::chrono::steady_clock::time_point start =
      std::chrono::steady_clock::now();
  double trialSeconds = 0;

  double getSeconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() -
                                         start)
        .count();
  }
  bool isOver() const {
    return isInterrupted ||
           getSeconds() > options.budget.value_or(kUsualBudget);
  }
  void show(const Contest &contest, size_t number, const Twine &outcome) const;
  LogicalResult save();
  LogicalResult timeDefaults();
  LogicalResult attempt(ArrayRef<Contest *> group, size_t number);
  LogicalResult run();
};
} // namespace

static std::string formatTime(double seconds) {
  return llvm::formatv("{0:f1} us", seconds * 1e6);
}

void Tuner::show(const Contest &contest, size_t number,
                 const Twine &outcome) const {
  llvm::errs() << llvm::formatv("[{0:f0} s] {1}, {2} of {3}: {4}: {5}\n",
                                getSeconds(), contest.entry.place, number + 1,
                                contest.candidates.size(),
                                contest.candidates[number], outcome);
}

LogicalResult Tuner::save() {
  for (const Contest &contest : contests)
    if (!contest.hasChampion || contest.tried > 1)
      file.add(contest.entry);
  return report(writeFiles(
      OutputFile{options.output, [&](raw_ostream &out) { file.print(out); }}));
}

LogicalResult Tuner::timeDefaults() {
  Trial trial =
      Trial::run(options, folder, {}, [] { return isInterrupted != 0; });
  if (!trial.fault.empty())
    return report(isInterrupted
                      ? "interrupted before anything was timed"
                      : "the program fails in its default configurations: " +
                            trial.fault);
  trialSeconds = kPatience * getSeconds() + kGraceSeconds;
  llvm::erase_if(contests, [&](const Contest &contest) {
    return !trial.kernels.contains(contest.entry.kernel);
  });
  for (Contest &contest : contests) {
    Trial::Figures figures = trial.kernels.at(contest.entry.kernel);
    contest.entry.seconds = contest.entry.defaultSeconds = figures.seconds;
    contest.defaultSpillBytes = figures.spillBytes;
    show(contest, 0, formatTime(figures.seconds));
  }
  return save();
}

LogicalResult Tuner::attempt(ArrayRef<Contest *> group, size_t number) {
  if (group.empty() || isOver())
    return success();
  Tuning tuning;
  for (const Contest *contest : group)
    tuning.entries.emplace_back(contest->entry).config =
        contest->candidates[number];
  double end = getSeconds() + trialSeconds;
  Trial trial = Trial::run(options, folder, tuning,
                           [&] { return isOver() || getSeconds() > end; });
  if (!trial.fault.empty() && (isOver() || group.size() > 1))
    return failure(
        failed(attempt(group.take_front(group.size() / 2), number)) ||
        failed(attempt(group.drop_front(group.size() / 2), number)));
  for (Contest *contest : group) {
    ++contest->tried;
    Trial::Figures figures = trial.kernels.lookup(contest->entry.kernel);
    std::string fault = !trial.fault.empty() ? trial.fault
                        : !trial.kernels.contains(contest->entry.kernel)
                            ? "it is never launched"
                        : figures.spillBytes > contest->defaultSpillBytes
                            ? "it spills registers"
                            : "";
    show(*contest, number,
         fault.empty() ? formatTime(figures.seconds) : "skipped: " + fault);
    if (fault.empty() &&
        figures.seconds < contest->entry.seconds * (1 - kLeastGain))
      std::tie(contest->entry.config, contest->entry.seconds) =
          std::tie(contest->candidates[number], figures.seconds);
  }
  return save();
}

LogicalResult Tuner::run() {
  for (Contest &contest : contests)
    if (const Tuning::Entry *old = file.find(contest.entry);
        old && old->config != contest.entry.config) {
      llvm::erase(contest.candidates, old->config);
      contest.candidates.insert(contest.candidates.begin() + 1, old->config);
      contest.hasChampion = true;
    }
  if (failed(timeDefaults()))
    return failure();
  for (size_t number = 1;; ++number) {
    SmallVector<Contest *> group;
    for (Contest &contest : contests)
      if (number < contest.candidates.size())
        group.push_back(&contest);
    if (group.empty())
      break;
    if (failed(attempt(group, number)))
      return failure();
  }
  size_t untried = 0;
  for (const Contest &contest : contests) {
    const Tuning::Entry &entry = *file.find(contest.entry);
    llvm::outs() << llvm::formatv("{0}: {1}, and {2} by default: {3}\n",
                                  entry.place, formatTime(entry.seconds),
                                  formatTime(entry.defaultSeconds),
                                  entry.config);
    untried += contest.candidates.size() - contest.tried;
  }
  if (untried != 0)
    llvm::outs() << (isInterrupted ? "interrupted" : "the budget is spent")
                 << "; candidates not tried: " << untried << '\n';
  return success();
}

static LogicalResult tune(Job &job) {
  const Options &options = job.options;
  if (options.output == "-" || !llvm::sys::fs::is_regular_file(options.file) ||
      options.candidate != 0)
    return report("tuning takes a program in a file, a file to write with -o, "
                  "and no --candidate");
  if (!runtime::getCudaDevice().open())
    return report("tuning needs a GPU, so nothing was timed: " +
                  Twine(heddleGetLastError()) +
                  "; `heddle explain --candidates` lists what it would try");
  std::optional<bool> onGpu = chooseGpu(job);
  if (onGpu == false)
    return report("code for " + options.target +
                  " cannot run on this GPU; drop --target");
  if (!onGpu || failed(job.protectSources(options.output)) ||
      failed(job.load(/*needsInputs=*/true)))
    return failure();
  if (!options.trial.empty())
    return performTrial(job);

  Tuning file;
  if (llvm::sys::fs::exists(options.output) &&
      failed(report(Tuning::read(options.output).moveInto(file))))
    return failure();
  std::vector<Contest> contests;
  auto enter = [&](func::FuncOp kernel) {
    auto candidates = llvm::map_to_vector(
        listConfigs(kernel, *job.target),
        [](Attribute config) { return llvm::formatv("{0}", config).str(); });
    if (!candidates.empty())
      contests.push_back(
          {{identifyKernel(kernel), job.target->name.str(), job.card,
            candidates.front(),
            llvm::json::fixUTF8(describeLocation(kernel.getLoc()))},
           candidates});
  };
  if (!job.schedule && failed(job.map(enter)))
    return failure();
  if (contests.empty())
    return report("there is nothing to tune: only the kernels of an automatic "
                  "schedule have candidates, "
                  "unless they have a heddle.config");

  SmallString<128> folder;
  if (std::error_code code =
          llvm::sys::fs::createUniqueDirectory("heddle-tune", folder))
    return report(llvm::createFileError(folder, code));
  llvm::scope_exit cleanUp(
      [&] { (void)llvm::sys::fs::remove_directories(folder); });
  for (int signal : {SIGINT, SIGTERM})
    std::signal(signal, [](int) { isInterrupted = 1; });
  return Tuner{options, folder.str().str(), file, contests}.run();
}

Status heddle::tuneCommand(Job &job) {
  return succeeded(tune(job)) ? Status::Done : Status::Refused;
}
