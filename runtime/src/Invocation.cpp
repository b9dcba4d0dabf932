// One run of a program's host code, and the calls that the code makes.

#include "Invocation.h"
#include "Arguments.h"
#include "Escape.h"
#include "Mirrors.h"
#include "Shelf.h"
#include "heddle/runtime.h"
#include <algorithm>
#include <utility>

using namespace heddle::runtime;

/// These bound what a host loop around launches can pile up.
static constexpr size_t kMaxBatch = 4096, kMaxReplays = 64;

namespace {
struct Global {
  char *device;
  size_t bytes;
  bool writable;
};

struct Invocation {
  Program &program;
  Device &device;
  void *stream;
  /// The caller's workspace, if any.
  void *lent;
  Mirrors mirrors{device, stream};
  Arguments arguments = {};
  std::map<void *, Global> globals = {};
  /// The sizes of the allocations to free at the end, and of those left to the
  /// caller.
  std::map<char *, int64_t> owned = {}, returned = {};
  /// Objects of the first release set none of these.
  Queue queue = {};
  LoadedProgram *loaded = nullptr;
  std::unique_ptr<Workspace> workspace = nullptr;
  size_t batches = 0;
  std::vector<void *> pointers = {};

  bool begin(int64_t *token, int64_t bytes);
  bool allocateLasting(int64_t bytes, const void *contents, void **pointer);
  char *allocate(int64_t bytes);
  bool free(char *allocation);
  char *mapGlobal(void *host, int64_t bytes, bool writable);
  void *mapConstant(void *host, int64_t bytes);
  /// Comes before any work of the device's.
  bool handOver() { return arguments.areDistinct() && mirrors.release(); }
  bool enqueue(int64_t *words);
  bool flush();
  bool canWait() const;
  bool writeBack();
  bool end();
};
} // namespace

static thread_local Invocation *current;

/// Takes effect now, even if the stream's work is only being recorded.
bool Invocation::allocateLasting(int64_t bytes, const void *contents,
                                 void **pointer) {
  auto work = [&](void *on) {
    if (!device.allocate(bytes, pointer))
      return false;
    if (!contents ||
        device.copy(*pointer, contents, bytes, Direction::ToDevice, on))
      return true;
    std::string error = heddleGetLastError();
    device.free(std::exchange(*pointer, nullptr));
    return fail(error);
  };
  return queue.isCapturing ? device.bypassCapture(work) : work(stream);
}

bool Invocation::begin(int64_t *token, int64_t bytes) {
  if (!device.identify(stream, &queue))
    return false;
  loaded = &device.getShelf().get(program, token, queue.context);
  // The caller may launch its graph at any time, and on any stream.
  workspace = queue.isCapturing ? std::make_unique<Workspace>()
                                : loaded->take(queue.stream);
  return bytes == 0 || lent || workspace->memory ||
         allocateLasting(bytes, nullptr, &workspace->memory);
}

char *Invocation::allocate(int64_t bytes) {
  void *pointer = nullptr;
  if (bytes < 0)
    fail("the program asked for a buffer of negative size");
  else if (queue.isCapturing
               ? allocateLasting(bytes, nullptr, &pointer)
               : device.allocateInOrder(bytes, &pointer, stream)) {
    bytes = std::max<int64_t>(bytes, 1);
    owned[static_cast<char *>(pointer)] = bytes;
    mirrors.add(static_cast<char *>(pointer), bytes);
  }
  return static_cast<char *>(pointer);
}

bool Invocation::free(char *allocation) {
  if (!queue.isCapturing)
    return flush() && device.freeInOrder(allocation, stream);
  loaded->keep(allocation);
  return true;
}

char *Invocation::mapGlobal(void *host, int64_t bytes, bool writable) {
  if (auto found = globals.find(host); found != globals.end())
    return found->second.device;
  char *copy = canWait() ? allocate(bytes) : nullptr;
  if (!copy || !device.copy(copy, host, bytes, Direction::ToDevice, stream))
    return nullptr;
  globals[host] = {copy, static_cast<size_t>(bytes), writable};
  return copy;
}

void *Invocation::mapConstant(void *host, int64_t bytes) {
  void *&copy = workspace->constants[host];
  if (!copy)
    copy = loaded->getConstant(host, [&] {
      void *pointer = nullptr;
      allocateLasting(bytes, host, &pointer);
      return pointer;
    });
  if (copy)
    mirrors.add(static_cast<char *>(copy), std::max<int64_t>(bytes, 1));
  return copy;
}

bool Invocation::enqueue(int64_t *words) {
  if (!handOver())
    return false;
  if (!queue.takesBatches || queue.isCapturing)
    return device.launch(program, Batch::read(words, pointers), stream);
  Batch &batch = workspace->batch;
  batch.starts.push_back(batch.words.size());
  batch.words.insert(batch.words.end(), words,
                     words + ParametersWord + words[CountWord]);
  return batch.starts.size() < kMaxBatch || flush();
}

/// Hands the device the launches that wait.
bool Invocation::flush() {
  if (!workspace || workspace->batch.starts.empty())
    return true;
  std::unique_ptr<Replay> none;
  auto &replays = workspace->replays;
  if (batches == replays.size() && batches < kMaxReplays)
    replays.emplace_back();
  bool ok =
      device.launchAll(program, workspace->batch,
                       batches < kMaxReplays ? replays[batches] : none, stream);
  ++batches;
  workspace->batch.words.clear();
  workspace->batch.starts.clear();
  return ok;
}

/// Asking the driver would spoil the caller's capture.
bool Invocation::canWait() const {
  return !queue.isCapturing ||
         fail("this program's host code exchanges data with the GPU, so it "
              "cannot be captured; call it outside the capture");
}

bool Invocation::writeBack() {
  return flush() && handOver() &&
         std::all_of(globals.begin(), globals.end(), [&](const auto &entry) {
           const Global &global = entry.second;
           return !global.writable ||
                  device.copy(entry.first, global.device, global.bytes,
                              Direction::ToHost, stream);
         });
}

bool Invocation::end() {
  bool ok = flush();
  for (auto [allocation, bytes] : owned)
    ok &= free(allocation);
  if (workspace && queue.isCapturing)
    loaded->keep(workspace->memory);
  else if (workspace)
    ok &= loaded->giveBack(std::move(workspace), device);
  return ok;
}

bool heddle::runtime::invoke(Program &program, Device &device, int64_t *slots,
                             void *stream) {
  return invokeIn(program, device, slots, stream, nullptr);
}

bool heddle::runtime::invokeIn(Program &program, Device &device, int64_t *slots,
                               void *stream, void *workspace) {
  Invocation invocation{program, device, stream, workspace};
  Invocation *outer = std::exchange(current, &invocation);
  bool ok = runEscapable([&] { program.body(slots); });
  current = outer;
  if (ok && invocation.writeBack())
    return invocation.end();
  // The first error is the one that explains the rest.
  std::string error = heddleGetLastError();
  invocation.owned.merge(invocation.returned);
  invocation.end();
  return fail(error);
}

template <typename T>
static T orEscape(T result) {
  if (!result)
    escape();
  return result;
}

void *heddleBegin(int64_t *token, int64_t workspaceBytes) {
  orEscape(current->begin(token, workspaceBytes));
  return current->lent ? current->lent : current->workspace->memory;
}

void heddleBindArgument(int64_t index, void *begin, int64_t bytes,
                        int64_t alignment, int64_t flags) {
  if (bytes == 0)
    return;
  auto *first = static_cast<char *>(begin);
  orEscape(
      current->arguments.add({index, first, first + bytes, flags}, alignment));
  current->mirrors.add(first, bytes);
}

void *heddleNewBuffer(int64_t bytes) {
  return orEscape(current->allocate(bytes));
}

void heddleDeleteBuffer(void *pointer) {
  auto *begin = static_cast<char *>(pointer);
  if (current->owned.erase(begin) == 0)
    heddleFail("the program freed a buffer twice, or one that it did not make");
  current->mirrors.remove(begin);
  orEscape(current->free(begin));
}

void *heddleReturnBuffer(void *pointer) {
  auto *inside = static_cast<char *>(pointer);
  auto next = current->owned.upper_bound(inside);
  // The results of a captured call must outlast all launches of its graph.
  if (current->queue.isCapturing || next == current->owned.begin())
    return nullptr;
  auto [begin, bytes] = *std::prev(next);
  if (inside >= begin + bytes)
    return nullptr;
  current->returned.insert(current->owned.extract(begin));
  return begin;
}

void *heddleMapGlobal(void *host, int64_t bytes, int64_t writable) {
  return orEscape(current->mapGlobal(host, bytes, writable != 0));
}

void *heddleMapConstant(void *host, int64_t bytes) {
  return orEscape(current->mapConstant(host, bytes));
}

void *heddleHostAccess(void *pointer, int64_t bytes, int64_t writes) {
  orEscape(current->arguments.areDistinct() && current->canWait() &&
           current->flush());
  return orEscape(current->mirrors.access(static_cast<char *>(pointer), bytes,
                                          writes != 0));
}

void heddleCopyBuffer(void *to, void *from, int64_t bytes) {
  orEscape(current->flush() && current->handOver() &&
           current->device.copy(to, from, bytes, Direction::OnDevice,
                                current->stream));
}

void heddleLaunch(int64_t kernel, const int64_t *sizes, void **arguments) {
  Launch launch{kernel,
                {sizes[0], sizes[1], sizes[2]},
                {sizes[3], sizes[4], sizes[5]},
                sizes[6],
                arguments};
  orEscape(current->flush() && current->handOver() &&
           current->device.launch(current->program, launch, current->stream));
}

void heddleQueue(int64_t *words) { orEscape(current->enqueue(words)); }

void heddleMakeTensorMap(int64_t number, const TensorMapFields *fields,
                         void *map) {
  std::vector<TensorMap> &maps = current->workspace->tensorMaps;
  maps.resize(std::max<size_t>(maps.size(), number + 1));
  orEscape(maps[number].update(*fields));
  std::copy(maps[number].bytes.begin(), maps[number].bytes.end(),
            static_cast<char *>(map));
}
