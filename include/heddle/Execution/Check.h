#ifndef HEDDLE_EXECUTION_CHECK_H
#define HEDDLE_EXECUTION_CHECK_H

#include "heddle/Codegen/Compile.h"
#include "heddle/Execution/Array.h"

namespace heddle {

struct ThreadName {
  Dim3 block, thread;
};

/// One fault, with the details of the first time that it was seen.
struct Finding {
  enum class Kind : uint8_t {
    Race,
    DivergentBarrier,
    OutOfBounds,
    Uninitialized,
    Mismatch,
    Timeout
  };
  Kind kind = Kind::Race;
  mlir::LocationAttr loc;
  std::string message;
  int64_t count = 1;
  /// The buffer, or for a mismatch the output; may be empty.
  std::string buffer;
  llvm::SmallVector<int64_t> element;
  std::optional<ThreadName> thread;
  /// The other access or barrier, if there is one.
  mlir::LocationAttr noteLoc;
  std::string note;
  /// For a mismatch.
  std::string expected, actual;
};

/// The name of `kind` in messages and in JSON.
llvm::StringRef getFindingName(Finding::Kind kind);

struct Counts {
  /// Once for each block, and once for each set of lanes.
  int64_t barriers = 0, warpSyncs = 0;
  /// Of global memory, summed over the requests of warps.
  int64_t sectorsMoved = 0, bytesNeeded = 0;
  /// The passes over workgroup memory beyond the fewest possible.
  int64_t bankConflicts = 0;

  Counts &operator+=(const Counts &other);
};

struct KernelCounts {
  KernelInfo kernel;
  int64_t launches = 0;
  /// Those of the first launch.
  Dim3 grid = {}, block = {};
  Counts total = {};
  /// In the order of the source; one entry for each line.
  std::vector<std::pair<mlir::Location, Counts>> lines = {};
  /// The distinct sectors and bytes of global memory that each block touches,
  /// summed.
  int64_t blockSectors = 0, blockBytes = 0;
};

struct CheckReport {
  std::vector<Finding> findings;
  /// What could not be compared, and why.
  std::vector<std::string> notes;
  std::vector<KernelCounts> kernels;
  /// Whether the results were compared with those of an original.
  bool compared = false;
};

struct CheckOptions {
  CompileOptions compile;
  std::string entry;
  /// Floats match if |actual - expected| <= atol + rtol * |expected|. By
  /// default rtol depends on the type, and atol is rtol times the median
  /// magnitude of the expected output's nonzero elements.
  std::optional<double> rtol, atol;
  /// Whether to count sectors and bank conflicts, which takes time.
  bool countsTraffic = true;
  /// The least default rtol. `check` raises it to suit what a kernel narrows.
  double leastRtol = 0;
};

/// Runs `mapped` under instrumentation and, unless `original` is null, compares
/// it with that run in order. Neither module is changed. A failure means that
/// the program could not be checked, and has been reported.
mlir::FailureOr<CheckReport> check(mlir::ModuleOp mapped,
                                   mlir::ModuleOp original,
                                   llvm::ArrayRef<Array> inputs,
                                   const CheckOptions &options);

} // namespace heddle

#endif // HEDDLE_EXECUTION_CHECK_H
