#include "Guards.h"

#include "Job.h"
#include "heddle/Runtime/Abi.h"
#include "llvm/Support/ErrorHandling.h"

#include <csignal>
#include <unistd.h>

using namespace heddle;

static constexpr std::array kFaults = {SIGSEGV, SIGBUS,  SIGFPE,
                                       SIGILL,  SIGTRAP, SIGABRT};

/// Does only what is safe in a signal handler.
[[noreturn]] static void refuse(llvm::StringRef message) {
  [[maybe_unused]] ssize_t written =
      write(STDERR_FILENO, message.data(), message.size());
  _exit(static_cast<int>(Status::Refused));
}

static void onFault(int signal) {
  refuse(signal == SIGFPE
             ? "error: the program divided an integer by zero\n"
             : "error: the program faulted, most likely by an access out of "
               "bounds or endless recursion; `heddle check` finds such "
               "accesses\n");
}

RunGuard::RunGuard(std::optional<double> seconds) {
  struct sigaction action = {};
  action.sa_handler = onFault;
  // LLVM has set up a stack on which an overflow can be handled.
  action.sa_flags = SA_ONSTACK;
  for (int fault : kFaults)
    sigaction(fault, &action, nullptr);
  if (seconds)
    watchdog =
        std::async(std::launch::async, [this, limit = std::min(*seconds, 1e9)] {
          if (finished.get_future().wait_for(std::chrono::duration<double>(
                  limit)) == std::future_status::timeout)
            heddleInterrupted = 1;
        });
}

RunGuard::~RunGuard() {
  finished.set_value();
  for (int fault : kFaults)
    std::signal(fault, SIG_DFL);
}

void heddle::installMemoryHandler() {
  llvm::install_bad_alloc_error_handler(
      [](void *, const char *, bool) { refuse("error: out of memory\n"); });
}
