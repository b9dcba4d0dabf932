#include "Escape.h"
#include "heddle/Runtime/Device.h"
#include "heddle/runtime.h"

#include <csetjmp>

using namespace heddle::runtime;

static thread_local std::string lastError;
static thread_local std::jmp_buf *escapePoint;

std::atomic<int32_t> heddleInterrupted;

bool heddle::runtime::fail(std::string message) {
  lastError = std::move(message);
  return false;
}

const char *heddleGetLastError() { return lastError.c_str(); }

bool heddle::runtime::runEscapable(const std::function<void()> &body) {
  std::jmp_buf here;
  std::jmp_buf *outer = escapePoint;
  if (setjmp(here) != 0) {
    escapePoint = outer;
    return false;
  }
  escapePoint = &here;
  body();
  escapePoint = outer;
  return true;
}

bool heddle::runtime::canEscape() { return escapePoint; }

void heddle::runtime::escape() { std::longjmp(*escapePoint, 1); }

void heddleFail(const char *message) {
  fail(message);
  escape();
}

void heddleInterrupt() { heddleFail("the program ran out of time"); }
