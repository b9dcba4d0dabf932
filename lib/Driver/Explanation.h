#ifndef HEDDLE_LIB_DRIVER_EXPLANATION_H
#define HEDDLE_LIB_DRIVER_EXPLANATION_H

#include "heddle/Execution/Check.h"
#include "heddle/IR/Heddle.h"
#include "heddle/Mapping/Report.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"

namespace heddle {

struct LoopExplanation {
  mlir::Location loc;
  Level level;
  LoopUsage usage;
  /// Fastest first. Either figure may be `ShapedType::kDynamic`.
  struct Axis {
    int64_t trips, workers;
  };
  llvm::SmallVector<Axis, 3> axes = {};
  std::optional<uint64_t> mask = {};
};

struct BarrierExplanation {
  /// "block", "warpgroup" or "warp".
  llvm::StringRef scope;
  mlir::Location earlier, later;
  /// See `PlacedSync`.
  mlir::Location anchor;
  bool isAtEnd;
  std::string buffer, reason, remedy;
};

struct BufferExplanation {
  mlir::Location loc;
  int64_t bytes, offset, copies, padding;
};

/// What all mapping steps decided for one kernel, and what came of it.
struct KernelExplanation {
  mlir::Location loc;
  /// May hold `ShapedType::kDynamic`.
  Dim3 grid = {1, 1, 1}, block = {1, 1, 1};
  std::string gridReason = "the launch gives it", blockReason = gridReason;
  bool hasThreads = false;
  /// Null unless an automatic schedule built the kernel.
  ConfigAttr config = {};
  /// What the tuner would try, if that was asked.
  llvm::SmallVector<ConfigAttr> candidates = {};
  /// Known for the first launch of `linalg` ops of static shape.
  std::optional<int64_t> bytes = {}, operations = {};
  std::vector<LoopExplanation> loops = {};
  std::vector<BarrierExplanation> barriers = {};
  std::vector<BufferExplanation> buffers = {};
  std::vector<std::string> remarks = {};
  /// Where each tile of a tile program is, and how its products run.
  std::vector<std::string> tiles = {};
  int64_t workgroupBytes = 0;
  /// Known only with `ptxas`.
  std::optional<int64_t> registers = {}, spillBytes = {};
  /// Known only with inputs.
  std::optional<KernelCounts> counts = {};
};

struct Explanation {
  const Target *target = nullptr;
  std::vector<KernelExplanation> kernels;
  std::vector<std::string> notes;
  /// Known only if the program compiles.
  std::optional<int64_t> workspaceBytes;

  /// Adds what `plan` decides, to the kernel that an earlier step began if any.
  void add(const KernelPlan &plan);
};

/// The kernels by bytes moved, most first, with their shares of bytes and of
/// arithmetic; the first row is the heading. Empty for a program of few
/// kernels.
std::vector<std::array<std::string, 6>>
summarize(const Explanation &explanation);

/// One sentence on how `loop` uses its workers.
std::string formatUsage(const LoopExplanation &loop);
/// One sentence on memory and registers.
std::string formatResources(const KernelExplanation &kernel);

void printText(const Explanation &explanation, llvm::raw_ostream &out);
llvm::json::Object toJson(const Explanation &explanation);
/// One page with no scripts and no links, which shows `source` beside it all.
void printHtml(const Explanation &explanation, const llvm::MemoryBuffer &source,
               llvm::raw_ostream &out);

} // namespace heddle

#endif // HEDDLE_LIB_DRIVER_EXPLANATION_H
