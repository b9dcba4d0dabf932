#include "Invocation.h"
#include "heddle/runtime.h"

using namespace heddle::runtime;

Device *heddle::runtime::openDevice(int64_t kind) {
  static const std::unique_ptr<Device> cpu = makeCpuDevice();
  if (kind != HeddleDeviceCpu && kind != HeddleDeviceCuda) {
    fail("there is no device " + std::to_string(kind));
    return nullptr;
  }
  Device &device = kind == HeddleDeviceCpu ? *cpu : getCudaDevice();
  return device.open() ? &device : nullptr;
}

template <typename Action>
static int with(int64_t kind, Action action) {
  Device *device = openDevice(kind);
  return device && action(*device) ? 0 : 1;
}

const char *heddleGetDeviceName(HeddleDevice device) {
  Device *opened = openDevice(device);
  return opened ? opened->getName().c_str() : nullptr;
}

int heddleAllocate(HeddleDevice device, size_t bytes, void **pointer) {
  return with(device, [&](Device &on) { return on.allocate(bytes, pointer); });
}

int heddleFree(HeddleDevice device, void *pointer) {
  return with(device, [&](Device &on) { return !pointer || on.free(pointer); });
}

int heddleFreeAsync(HeddleDevice device, void *pointer, void *stream) {
  return with(device, [&](Device &on) {
    return !pointer || on.freeInOrder(pointer, stream);
  });
}

int heddleCopyToDevice(HeddleDevice device, void *to, const void *from,
                       size_t bytes, void *stream) {
  return with(device, [&](Device &on) {
    return on.copy(to, from, bytes, Direction::ToDevice, stream);
  });
}

int heddleCopyToHost(HeddleDevice device, void *to, const void *from,
                     size_t bytes, void *stream) {
  return with(device, [&](Device &on) {
    return on.copy(to, from, bytes, Direction::ToHost, stream);
  });
}

int heddleSynchronize(HeddleDevice device, void *stream) {
  return with(device, [&](Device &on) { return on.synchronize(stream); });
}

int heddleInvoke(Program *program, int64_t *slots, void *stream) {
  return with(program->device,
              [&](Device &on) { return invoke(*program, on, slots, stream); });
}

int heddleUnload(Program *program) {
  return with(program->device,
              [&](Device &on) { return unload(*program, on); });
}
