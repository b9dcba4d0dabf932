#include "CpuBlock.h"
#include "Shelf.h"
#include "heddle/runtime.h"

#include <algorithm>
#include <cstring>
#include <thread>

using namespace heddle::runtime;

namespace {
class CpuDevice final : public Device {
public:
  explicit CpuDevice(CpuOptions options) : options(options) {}
  ~CpuDevice() override { getShelf().clear(nullptr, *this); }

  bool open() override { return true; }
  const std::string &getName() override { return name; }
  bool allocate(size_t bytes, void **pointer) override {
    *pointer = allocateAligned(bytes).release();
    // What a program leaves unwritten must compare equal between its runs.
    if (*pointer && options.observer)
      std::memset(*pointer, 0, bytes);
    return *pointer || fail("the CPU device is out of memory for " +
                            std::to_string(bytes) + " bytes");
  }
  bool free(void *pointer) override {
    std::free(pointer);
    return true;
  }
  bool copy(void *to, const void *from, size_t bytes, Direction,
            void *) override {
    if (bytes != 0)
      std::memmove(to, from, bytes);
    return true;
  }
  bool launch(Program &program, const Launch &launch, void *) override;
  bool synchronize(void *) override { return true; }

private:
  CpuOptions options;
  std::string name = "CPU";
};
} // namespace

static CpuProgress progress;

const CpuProgress &heddle::runtime::getCpuProgress() { return progress; }

bool CpuDevice::launch(Program &program, const Launch &launch, void *) {
  int64_t blocks = launch.grid[0] * launch.grid[1] * launch.grid[2];
  int64_t workers = 1;
  if (options.parallel && !options.observer)
    workers =
        std::clamp<int64_t>(std::thread::hardware_concurrency(), 1, blocks);
  // Batches keep the cores off one another's counter and cache lines.
  int64_t batch = std::max<int64_t>(1, blocks / workers / 64);
  std::atomic<int64_t> next = 0;
  std::atomic<bool> failed = false;
  std::string error;
  auto work = [&] {
    CpuBlock block(program, launch, options);
    for (int64_t first = 0; (first = next.fetch_add(batch)) < blocks;)
      for (int64_t n = first; n < std::min(first + batch, blocks); ++n) {
        if (failed)
          return;
        if (n == first)
          progress.started = first + 1;
        if (!block.run(options.reversed ? blocks - 1 - n : n) &&
            !failed.exchange(true))
          error = heddleGetLastError();
      }
  };

  if (options.observer)
    options.observer->beginLaunch(launch);
  progress.blocks = blocks;
  std::vector<std::thread> helpers;
  for (int64_t helper = 1; helper < workers; ++helper)
    helpers.emplace_back(work);
  work();
  for (std::thread &helper : helpers)
    helper.join();
  progress.blocks = 0;
  if (options.observer)
    options.observer->endLaunch();
  return !failed || fail(error);
}

std::unique_ptr<Device> heddle::runtime::makeCpuDevice(CpuOptions options) {
  return std::make_unique<CpuDevice>(options);
}
