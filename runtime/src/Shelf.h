// What programs keep on a device from one call to the next.

#ifndef HEDDLE_RUNTIME_SRC_SHELF_H
#define HEDDLE_RUNTIME_SRC_SHELF_H

#include "TensorMap.h"
#include "heddle/Runtime/Device.h"
#include <map>
#include <mutex>
#include <unordered_map>

namespace heddle::runtime {

/// What one call has to itself. Later calls on its stream reuse it, since their
/// work comes after its own.
struct Workspace {
  uint64_t stream = 0;
  void *memory = nullptr;
  Batch batch;
  /// One for each batch of a call.
  std::vector<std::unique_ptr<Replay>> replays;
  /// Spares warm calls the lock on the program's constants.
  std::unordered_map<void *, void *> constants;
  std::vector<TensorMap> tensorMaps;
};

/// One program in one context.
class LoadedProgram {
public:
  /// An idle workspace of `stream`'s, or a new one that has no memory yet.
  std::unique_ptr<Workspace> take(uint64_t stream);
  /// May free the workspace that has been idle the longest.
  bool giveBack(std::unique_ptr<Workspace> workspace, Device &device);

  /// The device's copy of the constant at `host`, which `upload` makes on first
  /// use. Null if that fails.
  void *getConstant(void *host, const std::function<void *()> &upload);
  /// Frees `memory` on unloading.
  void keep(void *memory);
  bool freeAll(Device &device);

private:
  std::mutex mutex;
  std::vector<std::unique_ptr<Workspace>> idle;
  std::map<void *, void *> constants;
  std::vector<void *> kept;
};

class Shelf {
public:
  /// `token` tells `program` from an earlier one at the same address.
  LoadedProgram &get(Program &program, int64_t *token, uint64_t context);
  /// Unloads `program` or, if that is null, all programs.
  bool clear(Program *program, Device &device);

private:
  std::mutex mutex;
  std::map<std::tuple<Program *, int64_t, uint64_t>, LoadedProgram> programs;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_SRC_SHELF_H
