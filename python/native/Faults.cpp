#include "Native.h"
#include "heddle/Runtime/Device.h"

#include <array>
#include <csignal>
#include <vector>

using heddle::python::FaultScope;

static constexpr std::array kFaults = {SIGSEGV, SIGBUS, SIGFPE, SIGILL,
                                       SIGTRAP};
static constexpr size_t kStackBytes = 65536;

static std::array<struct sigaction, NSIG> outerActions;
static thread_local bool isInScope = false;

static void onFault(int signal, siginfo_t *info, void *context) {
  if (isInScope && heddle::runtime::canEscape())
    heddleFail(signal == SIGFPE
                   ? "the program divided an integer by zero"
                   : "the program faulted, most likely by an access out of "
                     "bounds or endless recursion; heddle.check finds such "
                     "accesses");
  const struct sigaction &outer = outerActions[signal];
  if (outer.sa_flags & SA_SIGINFO) {
    outer.sa_sigaction(signal, info, context);
  } else if (outer.sa_handler == SIG_DFL || outer.sa_handler == SIG_IGN) {
    sigaction(signal, &outer, nullptr);
    std::raise(signal);
  } else {
    outer.sa_handler(signal);
  }
}

static bool installHandlers() {
  struct sigaction action = {};
  action.sa_sigaction = onFault;
  // The handler does not return, so it must not leave the signal blocked.
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
  for (int signal : kFaults)
    sigaction(signal, &action, &outerActions[signal]);
  return true;
}

namespace {
/// An overflow leaves the handler no room on the thread's own stack.
struct SpareStack {
  SpareStack() {
    stack_t stack = {memory.data(), 0, memory.size()};
    sigaltstack(&stack, nullptr);
  }
  ~SpareStack() {
    stack_t none = {nullptr, SS_DISABLE, 0};
    sigaltstack(&none, nullptr);
  }
  std::vector<char> memory = std::vector<char>(kStackBytes);
};
} // namespace

FaultScope::FaultScope() {
  [[maybe_unused]] static const bool installed = installHandlers();
  static thread_local SpareStack stack;
  isInScope = true;
}

FaultScope::~FaultScope() { isInScope = false; }
