#include "heddle/Target/Target.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

using namespace heddle;

static constexpr int64_t kKiB = 1024;

static Target makeGfx942() {
  Target target{"gfx942", Vendor::Amd, "", 64 * kKiB, 64 * kKiB, 2048, 32};
  target.warpSize = 64;
  target.maxBlock = {1024, 1024, 1024};
  // A dispatch counts threads, not blocks, in 32 bits.
  target.maxGrid = {4194303, 65535, 65535};
  target.maxStaticWorkgroupBytes = target.maxWorkgroupBytes;
  target.maxPrivateBytes = 128 * kKiB;
  return target;
}

llvm::ArrayRef<Target> heddle::getTargets() {
  constexpr Vendor nvidia = Vendor::Nvidia;
  static const Target targets[] = {
      {"sm_75", nvidia, "+ptx80", 64 * kKiB, 64 * kKiB, 1024, 16},
      {"sm_80", nvidia, "+ptx80", 163 * kKiB, 164 * kKiB, 2048, 32},
      {"sm_86", nvidia, "+ptx80", 99 * kKiB, 100 * kKiB, 1536, 16},
      {"sm_89", nvidia, "+ptx80", 99 * kKiB, 100 * kKiB, 1536, 24},
      {"sm_90", nvidia, "+ptx80", 227 * kKiB, 228 * kKiB, 2048, 32},
      {"sm_100", nvidia, "+ptx87", 227 * kKiB, 228 * kKiB, 2048, 32},
      {"sm_120", nvidia, "+ptx87", 99 * kKiB, 100 * kKiB, 1536, 24},
      makeGfx942()};
  return targets;
}

const Target *heddle::findTarget(llvm::StringRef name) {
  for (const Target &target : getTargets())
    if (target.name == name)
      return &target;
  return nullptr;
}

const Target &heddle::getDefaultTarget() { return *findTarget("sm_80"); }

std::string heddle::describeUnknownTarget(llvm::StringRef name) {
  auto names = llvm::map_range(getTargets(),
                               [](const Target &known) { return known.name; });
  return "unknown target '" + name.str() + "'; use one of " +
         llvm::join(names, ", ");
}

const Target *heddle::findNewestTarget(llvm::StringRef architecture) {
  auto getNumber = [](llvm::StringRef name) {
    unsigned number = 0;
    return name.consume_front("sm_") && !name.getAsInteger(10, number) ? number
                                                                       : 0;
  };
  const Target *best = nullptr;
  for (const Target &target : getTargets())
    if (target.vendor == Vendor::Nvidia &&
        getNumber(target.name) <= getNumber(architecture))
      best = &target;
  return best;
}
