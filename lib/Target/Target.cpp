#include "heddle/Target/Target.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

using namespace heddle;

static constexpr int64_t kKiB = 1024;

static Target makeNvidia(llvm::StringRef name, llvm::StringRef ptx,
                         int64_t blockKiB, int64_t coreKiB, int64_t threads,
                         int64_t blocks, int64_t cores) {
  Target target{name,           Vendor::Nvidia, ptx,   blockKiB * kKiB,
                coreKiB * kKiB, threads,        blocks};
  target.cores = cores;
  target.hasMatrixInstructions = target.hasAsyncCopies = name != "sm_75";
  target.hasWarpgroupInstructions = name == "sm_90a";
  return target;
}

static Target makeGfx942() {
  Target target{"gfx942", Vendor::Amd, "", 64 * kKiB, 64 * kKiB, 2048, 32};
  target.warpSize = 64;
  target.cores = 304;
  target.maxBlock = {1024, 1024, 1024};
  // A dispatch counts threads, not blocks, in 32 bits.
  target.maxGrid = {4194303, 65535, 65535};
  target.maxStaticWorkgroupBytes = target.maxWorkgroupBytes;
  target.maxPrivateBytes = 128 * kKiB;
  return target;
}

llvm::ArrayRef<Target> heddle::getTargets() {
  static const Target targets[] = {
      makeNvidia("sm_75", "+ptx80", 64, 64, 1024, 16, 40),
      makeNvidia("sm_80", "+ptx80", 163, 164, 2048, 32, 108),
      makeNvidia("sm_86", "+ptx80", 99, 100, 1536, 16, 84),
      makeNvidia("sm_89", "+ptx80", 99, 100, 1536, 24, 128),
      makeNvidia("sm_90", "+ptx80", 227, 228, 2048, 32, 132),
      makeNvidia("sm_90a", "+ptx80", 227, 228, 2048, 32, 132),
      makeNvidia("sm_100", "+ptx87", 227, 228, 2048, 32, 148),
      makeNvidia("sm_120", "+ptx87", 99, 100, 1536, 24, 170),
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
    return name.consume_front("sm_") && !name.consumeInteger(10, number)
               ? number
               : 0;
  };
  const Target *best = nullptr;
  for (const Target &target : getTargets())
    if (target.vendor == Vendor::Nvidia &&
        // The code of `sm_90a` runs on no later architecture.
        (target.name.ends_with("a")
             ? getNumber(target.name) == getNumber(architecture)
             : getNumber(target.name) <= getNumber(architecture)))
      best = &target;
  return best;
}
