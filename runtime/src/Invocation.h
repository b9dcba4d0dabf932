#ifndef HEDDLE_RUNTIME_SRC_INVOCATION_H
#define HEDDLE_RUNTIME_SRC_INVOCATION_H

#include "heddle/Runtime/Device.h"

namespace heddle::runtime {

/// Like `invoke`, but in the caller's `workspace`, unless that is null. It must
/// be as large as the program's, and aligned as `kAlignment` says for a GPU.
bool invokeIn(Program &program, Device &device, int64_t *slots, void *stream,
              void *workspace);

/// The `HeddleDevice` of that number, ready for this thread, or null with the
/// last error set.
Device *openDevice(int64_t kind);

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_SRC_INVOCATION_H
