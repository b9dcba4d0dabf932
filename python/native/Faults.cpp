#include "Native.h"
#include "heddle/Runtime/Device.h"

#include <array>
#include <csignal>
#include <vector>

using heddle::python::FaultScope;

static constexpr std::array kFaults = {SIGSEGV, SIGBUS, SIGFPE, SIGILL,
                                       SIGTRAP};
static constexpr size_t kStackBytes = 65536;

static std::array<struct sigaction, kFaults.size()> outerActions;
static int numScopes = 0;
static thread_local bool isInScope = false;
static thread_local stack_t outerStack;

static void restoreActions() {
  for (size_t index = 0; index < kFaults.size(); ++index)
    sigaction(kFaults[index], &outerActions[index], nullptr);
}

static void onFault(int signal) {
  if (isInScope && heddle::runtime::canEscape())
    heddleFail(signal == SIGFPE
                   ? "the program divided an integer by zero"
                   : "the program faulted, most likely by an access out of "
                     "bounds or endless recursion; heddle.check finds such "
                     "accesses");
  restoreActions();
  std::raise(signal);
}

FaultScope::FaultScope() {
  // An overflow leaves no room on the thread's own stack.
  static thread_local std::vector<char> memory(kStackBytes);
  stack_t stack = {memory.data(), 0, memory.size()};
  sigaltstack(&stack, &outerStack);
  isInScope = true;
  if (numScopes++ != 0)
    return;
  struct sigaction action = {};
  action.sa_handler = onFault;
  // The handler does not return, so it must not leave the signal blocked.
  action.sa_flags = SA_ONSTACK | SA_NODEFER;
  for (size_t index = 0; index < kFaults.size(); ++index)
    sigaction(kFaults[index], &action, &outerActions[index]);
}

FaultScope::~FaultScope() {
  if (--numScopes == 0)
    restoreActions();
  isInScope = false;
  sigaltstack(&outerStack, nullptr);
}
