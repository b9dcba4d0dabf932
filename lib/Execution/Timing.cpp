#include "heddle/Execution/Timing.h"

#include "Session.h"

using namespace mlir;
using namespace heddle;

static constexpr int64_t kCopyBytes = int64_t{256} << 20;
static constexpr unsigned kWarmUps = 2;

static double getMedian(MutableArrayRef<double> times) {
  llvm::sort(times);
  return times[times.size() / 2];
}

static int64_t countBytes(const Signature &signature,
                          ArrayRef<ArrayView> inputs, const Session &session) {
  int64_t bytes = 0;
  for (auto [parameter, input] : llvm::zip(signature.arguments, inputs))
    if (parameter.buffer)
      bytes += static_cast<int64_t>(input.bytes.size()) *
               (parameter.isRead + parameter.isWritten);
  for (const Parameter &result : signature.results)
    if (result.buffer && session.slots[result.getAllocationSlot()] != 0)
      bytes += DeviceArray(result, session.slots).getSpan().second;
  return bytes;
}

llvm::Expected<Timing> heddle::measure(const Executable &executable,
                                       runtime::Device &device,
                                       ArrayRef<Array> inputs, unsigned runs) {
  return measureOnViews(executable, device, SmallVector<ArrayView>(inputs),
                        runs);
}

llvm::Expected<Timing> heddle::measureOnViews(const Executable &executable,
                                              runtime::Device &device,
                                              ArrayRef<ArrayView> inputs,
                                              unsigned runs) {
  const Signature &signature = executable.getSignature();
  Session session(device, signature);
  void *from = nullptr, *to = nullptr;
  if (!session.upload(inputs) || !session.keep(kCopyBytes, &from) ||
      !session.keep(kCopyBytes, &to))
    return getLastError();
  auto copy = [&] {
    return device.copy(to, from, kCopyBytes, runtime::Direction::OnDevice,
                       nullptr);
  };
  // Memory that nothing has written may have no pages of its own.
  std::swap(from, to);
  if (!copy())
    return getLastError();
  std::swap(from, to);

  Timing timing;
  SmallVector<double> times, copyTimes;
  for (unsigned run = 0; run < kWarmUps + runs; ++run) {
    double seconds = 0, copySeconds = 0;
    // The second copy also keeps the device busy while the host catches up.
    if (!device.startTimer(nullptr) || !copy() ||
        !device.stopTimer(nullptr, &copySeconds) || !copy())
      return getLastError();
    session.startsTimer = true;
    if (!session.invoke(executable.getProgram()))
      return getLastError();
    if (session.startsTimer)
      return llvm::createStringError(
          "the program launches no kernel, so there is nothing to time");
    timing.bytes = countBytes(signature, inputs, session);
    if (!device.stopTimer(nullptr, &seconds) || !session.freeResults())
      return getLastError();
    if (run < kWarmUps)
      continue;
    times.push_back(seconds);
    copyTimes.push_back(copySeconds);
  }
  if (!session.close())
    return getLastError();
  timing.seconds = getMedian(times);
  timing.copyBytesPerSecond = 2 * kCopyBytes / getMedian(copyTimes);
  return timing;
}

llvm::Expected<std::map<int64_t, double>>
heddle::measureKernels(const Executable &executable, runtime::Device &device,
                       ArrayRef<ArrayView> inputs, unsigned runs) {
  Session session(device, executable.getSignature());
  void *from = nullptr, *to = nullptr;
  if (!session.upload(inputs) || !session.keep(kCopyBytes, &from) ||
      !session.keep(kCopyBytes, &to))
    return getLastError();
  std::map<int64_t, SmallVector<double>> times;
  unsigned run = 0;
  session.wrapLaunch = [&](int64_t kernel, function_ref<bool()> launch) {
    double seconds = 0;
    bool ok = device.copy(to, from, kCopyBytes, runtime::Direction::OnDevice,
                          nullptr) &&
              device.startTimer(nullptr) && launch() &&
              device.stopTimer(nullptr, &seconds);
    times[kernel].resize(run + 1);
    times[kernel].back() += seconds;
    return ok;
  };
  // The first run loads the kernels, so a median needs three.
  auto end = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  for (; run < 3 || (run < runs && std::chrono::steady_clock::now() < end);
       ++run)
    if (!session.invoke(executable.getProgram()) || !session.freeResults())
      return getLastError();
  if (!session.close())
    return getLastError();
  std::map<int64_t, double> medians;
  for (auto &[kernel, own] : times)
    medians[kernel] = getMedian(own);
  return medians;
}
