#include "Progress.h"

#include "heddle/Runtime/Device.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Process.h"

using namespace heddle;

/// Leaves the cursor at the start, so that a diagnostic overwrites the line.
static void show(const std::string &line) {
  std::fputs(("\033[K" + line + "\r").c_str(), stderr);
}

Progress::Progress(const char *activity) {
  if (!llvm::sys::Process::StandardErrIsDisplayed())
    return;
  display =
      std::async(std::launch::async, [activity, done = finished.get_future()] {
        int seconds = 0;
        while (done.wait_for(std::chrono::seconds(1)) ==
               std::future_status::timeout) {
          std::string line = llvm::formatv("{0}: {1} s", activity, ++seconds);
          const runtime::CpuProgress &cpu = runtime::getCpuProgress();
          if (int64_t blocks = cpu.blocks)
            line +=
                llvm::formatv(", block {0} of {1}", cpu.started.load(), blocks);
          show(line);
        }
        if (seconds != 0)
          show("");
      });
}
