#include "Guards.h"

#include "Job.h"
#include "heddle/Runtime/Abi.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/Signals.h"

#include <csignal>
#include <unistd.h>

using namespace heddle;

static constexpr const char *kProgramFault =
    "error: the program faulted, most likely by an access out of bounds or "
    "endless recursion; `heddle check` finds such accesses\n";

static constexpr const char *kInternalFault =
    "error: internal fault: this is a bug in Heddle or in MLIR, unless types "
    "or expressions are nested far more than 200 deep; set HEDDLE_BACKTRACE=1 "
    "to see where\n";
static std::atomic<const char *> faultMessage = kInternalFault;

/// Does only what is safe in a signal handler.
[[noreturn]] static void refuse(std::initializer_list<llvm::StringRef> parts,
                                Status status = Status::Refused) {
  // Several threads may fault at once, and the first ends the process; a fault
  // on its way there must not hang it.
  static std::atomic<pid_t> ending = 0;
  if (pid_t first = 0; !ending.compare_exchange_strong(first, gettid())) {
    while (first != gettid())
      pause();
    _exit(static_cast<int>(status));
  }
  for (llvm::StringRef part : parts) {
    [[maybe_unused]] ssize_t written =
        write(STDERR_FILENO, part.data(), part.size());
  }
  // Removes the outputs that are half written.
  llvm::sys::RunInterruptHandlers();
  _exit(static_cast<int>(status));
}

static void onFault(int signal) {
  refuse({signal == SIGFPE && faultMessage == kProgramFault
              ? "error: the program divided an integer by zero\n"
              : faultMessage.load()},
         faultMessage == kInternalFault ? Status::Internal : Status::Refused);
}

static void onFatalError(void *, const char *text, bool isBug) {
  llvm::StringRef reason = llvm::StringRef(text).split('\n').first;
  if (!isBug)
    refuse({"error: ", reason, "\n"});
  if (reason.consume_front("Cannot select: intrinsic %"))
    refuse({"error: the target does not have the instruction ", reason,
            "; choose a newer one with --target\n"});
  refuse({"error: internal fault: this is a bug in Heddle, which gave LLVM "
          "what it cannot take",
          std::getenv("HEDDLE_BACKTRACE")
              ? "\n" + std::string(text)
              : "; set HEDDLE_BACKTRACE=1 to see what",
          "\n"},
         Status::Internal);
}

void heddle::installHandlers() {
  llvm::install_bad_alloc_error_handler(
      [](void *, const char *, bool) { refuse({"error: out of memory\n"}); });
  llvm::install_fatal_error_handler(onFatalError);
  std::set_terminate([] { refuse({"error: out of memory or threads\n"}); });
  // The write then fails like one to a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGXCPU, [](int) { refuse({"error: out of CPU time\n"}); });
  // LLVM would print a stack trace, and ask for a bug report.
  std::signal(SIGQUIT, [](int) { refuse({"error: told to quit\n"}); });
  if (std::getenv("HEDDLE_BACKTRACE"))
    return;
  struct sigaction action = {};
  action.sa_handler = onFault;
  // LLVM has set up a stack on which an overflow can be handled.
  action.sa_flags = SA_ONSTACK;
  for (int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT})
    sigaction(fault, &action, nullptr);
}

FaultGuard::FaultGuard(const char *message)
    : outer(faultMessage.exchange(message)) {}

FaultGuard::~FaultGuard() { faultMessage = outer; }

RunGuard::~RunGuard() {
  finished.set_value();
  std::fflush(stdout);
  if (output >= 0) {
    dup2(output, STDOUT_FILENO);
    close(output);
  }
}

RunGuard::RunGuard(const Options &options) : faults(kProgramFault) {
  if (options.json) {
    output = dup(STDOUT_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
  }
  std::optional<double> seconds = options.timeout;
  if (seconds)
    watchdog =
        std::async(std::launch::async, [done = finished.get_future(),
                                        limit = std::min(*seconds, 1e9)] {
          if (done.wait_for(std::chrono::duration<double>(limit)) ==
              std::future_status::timeout)
            heddleInterrupted = 1;
        });
}
