// One run of a program's host code, and the calls that the code makes.

#include "Escape.h"
#include "Mirrors.h"
#include "heddle/runtime.h"

#include <algorithm>
#include <set>
#include <utility>

using namespace heddle::runtime;

namespace {
struct Argument {
  int64_t index;
  char *begin, *end;
  int64_t flags;
};

struct Global {
  char *device;
  size_t bytes;
  bool writable;
};

struct Invocation {
  Program &program;
  Device &device;
  void *stream;
  Mirrors mirrors{device, stream};
  std::vector<Argument> arguments = {};
  std::map<void *, Global> globals = {};
  /// The allocations to free at the end, and those left to the caller.
  std::set<char *> owned = {}, returned = {};

  bool bind(const Argument &argument, int64_t alignment);
  char *allocate(int64_t bytes);
  char *mapGlobal(void *host, int64_t bytes, bool writable);
  bool launch(int64_t kernel, const int64_t *sizes, void **parameters);
  bool writeBack();
  bool freeAll(const std::set<char *> &allocations);
};
} // namespace

static thread_local Invocation *current;

bool Invocation::bind(const Argument &argument, int64_t alignment) {
  if (argument.end == argument.begin)
    return true;
  std::string name = "argument " + std::to_string(argument.index);
  if (argument.end < argument.begin)
    return fail(name + " has a negative size or stride");
  if (!argument.begin)
    return fail(name + " is a null pointer");
  if (reinterpret_cast<uintptr_t>(argument.begin) % alignment != 0)
    return fail(name + " is not aligned to " + std::to_string(alignment) +
                " bytes, as the compiled code assumes");
  for (const Argument &other : arguments) {
    int64_t flags = argument.flags | other.flags;
    if ((flags & NoAlias) && (flags & Written) && argument.begin < other.end &&
        other.begin < argument.end)
      return fail(name + " overlaps argument " + std::to_string(other.index) +
                  ", and the compiled code assumes that it does not");
  }
  arguments.push_back(argument);
  mirrors.add(argument.begin, argument.end - argument.begin);
  return true;
}

char *Invocation::allocate(int64_t bytes) {
  void *pointer = nullptr;
  if (bytes < 0)
    fail("the program asked for a buffer of negative size");
  else if (device.allocateInOrder(bytes, &pointer, stream)) {
    owned.insert(static_cast<char *>(pointer));
    mirrors.add(static_cast<char *>(pointer), std::max<int64_t>(bytes, 1));
  }
  return static_cast<char *>(pointer);
}

char *Invocation::mapGlobal(void *host, int64_t bytes, bool writable) {
  if (auto found = globals.find(host); found != globals.end())
    return found->second.device;
  char *copy = allocate(bytes);
  if (!copy || !device.copy(copy, host, bytes, Direction::ToDevice, stream))
    return nullptr;
  globals[host] = {copy, static_cast<size_t>(bytes), writable};
  return copy;
}

bool Invocation::launch(int64_t kernel, const int64_t *sizes,
                        void **parameters) {
  Launch launch{kernel,
                {sizes[0], sizes[1], sizes[2]},
                {sizes[3], sizes[4], sizes[5]},
                sizes[6],
                parameters};
  return mirrors.release() && device.launch(program, launch, stream);
}

bool Invocation::writeBack() {
  return mirrors.release() &&
         std::all_of(globals.begin(), globals.end(), [&](const auto &entry) {
           const Global &global = entry.second;
           return !global.writable ||
                  device.copy(entry.first, global.device, global.bytes,
                              Direction::ToHost, stream);
         });
}

bool Invocation::freeAll(const std::set<char *> &allocations) {
  bool ok = true;
  for (char *allocation : allocations)
    ok &= device.freeInOrder(allocation, stream);
  return ok;
}

bool heddle::runtime::invoke(Program &program, Device &device, int64_t *slots,
                             void *stream) {
  Invocation invocation{program, device, stream};
  Invocation *outer = std::exchange(current, &invocation);
  bool ok = runEscapable([&] { program.body(slots); });
  current = outer;
  if (ok && invocation.writeBack())
    return invocation.freeAll(invocation.owned);
  // The first error is the one that explains the rest.
  std::string error = heddleGetLastError();
  invocation.owned.merge(invocation.returned);
  invocation.freeAll(invocation.owned);
  return fail(error);
}

template <typename T>
static T orEscape(T result) {
  if (!result)
    escape();
  return result;
}

void heddleBindArgument(int64_t index, void *begin, int64_t bytes,
                        int64_t alignment, int64_t flags) {
  auto *first = static_cast<char *>(begin);
  orEscape(current->bind({index, first, first + bytes, flags}, alignment));
}

void *heddleNewBuffer(int64_t bytes) {
  return orEscape(current->allocate(bytes));
}

void heddleDeleteBuffer(void *pointer) {
  if (current->owned.erase(static_cast<char *>(pointer)) == 0)
    heddleFail("the program freed a buffer twice, or one that it did not make");
  current->mirrors.remove(static_cast<char *>(pointer));
  orEscape(current->device.freeInOrder(pointer, current->stream));
}

void *heddleReturnBuffer(void *pointer) {
  char *begin = current->mirrors.findBegin(static_cast<char *>(pointer));
  if (current->owned.erase(begin) == 0)
    return nullptr;
  current->returned.insert(begin);
  return begin;
}

void *heddleMapGlobal(void *host, int64_t bytes, int64_t writable) {
  return orEscape(current->mapGlobal(host, bytes, writable != 0));
}

void *heddleHostAccess(void *pointer, int64_t bytes, int64_t writes) {
  return orEscape(current->mirrors.access(static_cast<char *>(pointer), bytes,
                                          writes != 0));
}

void heddleCopyBuffer(void *to, void *from, int64_t bytes) {
  orEscape(current->mirrors.release() &&
           current->device.copy(to, from, bytes, Direction::OnDevice,
                                current->stream));
}

void heddleLaunch(int64_t kernel, const int64_t *sizes, void **arguments) {
  orEscape(current->launch(kernel, sizes, arguments));
}
