#ifndef HEDDLE_LIB_EXECUTION_SESSION_H
#define HEDDLE_LIB_EXECUTION_SESSION_H

#include "Running.h"

#include <map>

namespace heddle {

/// The runtime's last error on this thread.
llvm::Error getLastError();

/// A buffer on the device, as its slots describe it.
struct DeviceArray {
  char *first;
  llvm::ArrayRef<int64_t> shape, strides;
  int64_t width;

  DeviceArray(const Parameter &parameter, llvm::ArrayRef<int64_t> slots);
  bool isDense() const;
  /// The offsets of the lowest byte, and of the end.
  std::pair<int64_t, int64_t> getSpan() const;
};

/// Holds a program's arguments and results on a device. The program runs on the
/// session, which notes each launch and passes everything on.
class Session final : public runtime::Device {
public:
  Session(runtime::Device &device, const Signature &signature)
      : slots(signature.numSlots), device(device), signature(signature) {}
  ~Session() override { close(); }

  bool upload(llvm::ArrayRef<ArrayView> inputs);
  bool invoke(runtime::Program &program);
  llvm::Expected<Array> download(const Parameter &parameter);
  /// Allocates memory that lasts until `close`.
  bool keep(size_t bytes, void **pointer);
  bool freeResults();
  bool close();

  bool open() override { return device.open(); }
  const std::string &getName() override { return device.getName(); }
  bool allocate(size_t bytes, void **pointer) override {
    return device.allocate(bytes, pointer);
  }
  bool free(void *pointer) override { return device.free(pointer); }
  bool allocateInOrder(size_t bytes, void **pointer, void *stream) override {
    return device.allocateInOrder(bytes, pointer, stream);
  }
  bool freeInOrder(void *pointer, void *stream) override {
    return device.freeInOrder(pointer, stream);
  }
  bool copy(void *to, const void *from, size_t bytes,
            runtime::Direction direction, void *stream) override {
    return beginWork(stream) && device.copy(to, from, bytes, direction, stream);
  }
  bool synchronize(void *stream) override { return device.synchronize(stream); }
  bool launch(runtime::Program &program, const runtime::Launch &launch,
              void *stream) override;
  bool identify(void *stream, runtime::Queue *queue) override {
    bool ok = device.identify(stream, queue);
    queue->takesBatches &= !wrapLaunch;
    return ok;
  }
  bool launchAll(runtime::Program &program, runtime::Batch &batch,
                 std::unique_ptr<runtime::Replay> &replay,
                 void *stream) override;
  bool unloadKernels(runtime::Program &program) override {
    return device.unloadKernels(program);
  }

  llvm::SmallVector<int64_t> slots;
  std::vector<std::pair<runtime::Launch, int64_t>> launches;
  /// Whether the next launch or copy starts the device's timer.
  bool startsTimer = false;
  /// If set, launches go one by one, each from a call of this.
  std::function<bool(int64_t kernel, llvm::function_ref<bool()>)> wrapLaunch;

private:
  bool beginWork(void *stream) {
    return !std::exchange(startsTimer, false) || device.startTimer(stream);
  }
  void count(const runtime::Launch &launch);
  bool upload(const Parameter &parameter, const ArrayView &array);

  runtime::Device &device;
  const Signature &signature;
  runtime::Program *invoked = nullptr;
  std::vector<void *> kept, results;
  std::map<std::tuple<int64_t, Dim3, Dim3>, size_t> numbers;
};

} // namespace heddle

#endif // HEDDLE_LIB_EXECUTION_SESSION_H
