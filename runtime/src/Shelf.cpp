#include "Shelf.h"
#include <algorithm>
#include <utility>

using namespace heddle::runtime;

/// Streams come and go, and nothing tells us when.
static constexpr size_t kMaxIdleWorkspaces = 16;

std::unique_ptr<Workspace> LoadedProgram::take(uint64_t stream) {
  std::scoped_lock lock(mutex);
  auto found = std::find_if(idle.rbegin(), idle.rend(), [&](const auto &one) {
    return one->stream == stream;
  });
  if (found == idle.rend()) {
    auto fresh = std::make_unique<Workspace>();
    fresh->stream = stream;
    return fresh;
  }
  std::unique_ptr<Workspace> workspace = std::move(*found);
  idle.erase(std::next(found).base());
  return workspace;
}

bool LoadedProgram::giveBack(std::unique_ptr<Workspace> workspace,
                             Device &device) {
  std::scoped_lock lock(mutex);
  idle.push_back(std::move(workspace));
  if (idle.size() <= kMaxIdleWorkspaces)
    return true;
  void *memory = idle.front()->memory;
  idle.erase(idle.begin());
  return !memory || device.free(memory);
}

void *LoadedProgram::getConstant(void *host,
                                 const std::function<void *()> &upload) {
  std::scoped_lock lock(mutex);
  void *&copy = constants[host];
  if (!copy)
    copy = upload();
  return copy;
}

void LoadedProgram::keep(void *memory) {
  std::scoped_lock lock(mutex);
  kept.push_back(memory);
}

bool LoadedProgram::freeAll(Device &device) {
  for (const std::unique_ptr<Workspace> &workspace : idle)
    kept.push_back(workspace->memory);
  for (auto [host, copy] : constants)
    kept.push_back(copy);
  bool ok = true;
  for (void *memory : kept)
    ok &= !memory || device.free(memory);
  return ok;
}

LoadedProgram &Shelf::get(Program &program, int64_t *token, uint64_t context) {
  static std::atomic<int64_t> tokens = 0;
  int64_t own = __atomic_load_n(token, __ATOMIC_RELAXED);
  if (own == 0)
    if (int64_t next = ++tokens; __atomic_compare_exchange_n(
            token, &own, next, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
      own = next;
  std::scoped_lock lock(mutex);
  return programs[{&program, own, context}];
}

bool Shelf::clear(Program *program, Device &device) {
  std::scoped_lock lock(mutex);
  bool ok = true;
  for (auto entry = programs.begin(); entry != programs.end();) {
    if (program && std::get<Program *>(entry->first) != program) {
      ++entry;
      continue;
    }
    ok &= entry->second.freeAll(device);
    entry = programs.erase(entry);
  }
  return ok;
}

bool heddle::runtime::unload(Program &program, Device &device) {
  bool ok = device.getShelf().clear(&program, device);
  return device.unloadKernels(program) && ok;
}
