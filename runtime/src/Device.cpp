// What a device does unless it knows better.

#include "Shelf.h"

using namespace heddle::runtime;

Device::Device() : shelf(std::make_shared<Shelf>()) {}

bool Device::startTimer(void *stream) {
  bool ok = synchronize(stream);
  started = std::chrono::steady_clock::now();
  return ok;
}

bool Device::stopTimer(void *stream, double *seconds) {
  bool ok = synchronize(stream);
  *seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - started)
          .count();
  return ok;
}

bool Device::identify(void *stream, Queue *queue) {
  queue->stream = reinterpret_cast<uintptr_t>(stream);
  return true;
}

Launch Batch::read(int64_t *words, std::vector<void *> &pointers) {
  // The driver takes no null list, even of no parameters.
  pointers.resize(words[CountWord] + 1);
  for (int64_t index = 0; index < words[CountWord]; ++index)
    pointers[index] = words + ParametersWord + index;
  const int64_t *sizes = words + SizesWord;
  return {words[KernelWord],
          {sizes[0], sizes[1], sizes[2]},
          {sizes[3], sizes[4], sizes[5]},
          sizes[6],
          pointers.data()};
}

bool Device::launchAll(Program &program, Batch &batch,
                       std::unique_ptr<Replay> &, void *stream) {
  std::vector<void *> pointers;
  for (size_t start : batch.starts)
    if (!launch(program, Batch::read(&batch.words[start], pointers), stream))
      return false;
  return true;
}
