// What each strategy asks of a configuration.

#include "Candidates.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace heddle;

/// More would only spill.
static constexpr int64_t kMaxPerThread = 64;

static std::string findRowsObstacle(const Config &config, const Kernel &kernel,
                                    int64_t threads) {
  int64_t abreast = config.tile[0], kept = config.tile[1];
  if (abreast != 1 && abreast != config.warps)
    return "a block takes one row, or one for each of its warps";
  if (kept == 0)
    return "";
  if (kernel.countSweeps() <= 1)
    return "this kernel reads each row once, so there is nothing to keep";
  if (kept > kMaxPerThread || kept % config.vector != 0)
    return llvm::formatv(
        "a thread keeps whole vectors, of at most {0} elements in all",
        kMaxPerThread);
  Index length = kernel.getLength();
  if (length.isStatic() && length.constant > kept * threads / abreast)
    return llvm::formatv(
        "{0} threads that keep {1} elements each cannot hold a row of {2}",
        threads / abreast, kept, length.constant);
  return "";
}

std::string heddle::findObstacle(const Config &config, const Kernel &kernel,
                                 const Target &target) {
  int64_t threads = config.getThreads(target), size = config.tile[0];
  if (config.splits != 1 && kernel.countSweeps() > 1)
    return "this kernel goes over each row more than once, so no row can be "
           "split";
  switch (config.strategy) {
  case Strategy::Contraction:
    return findContractionObstacle(config, kernel, target);
  case Strategy::Rows:
    return findRowsObstacle(config, kernel, threads);
  case Strategy::Columns:
    return llvm::isPowerOf2_64(size) && size <= threads
               ? ""
               : "the width must be a power of two, and at most the block's "
                 "threads";
  case Strategy::Transpose:
    if (config.vector != 1 &&
        config.vector != target.vectorBytes / target.bankBytes)
      return "a transpose moves whole vectors or single elements";
    return llvm::isPowerOf2_64(size) && size >= kTransposePatch &&
                   size <= threads &&
                   threads * config.vector <= size * kTransposePatch
               ? ""
               : "the tile's side must be a power of two, from 32 to the "
                 "block's "
                 "threads, and leave no thread idle";
  default:
    return size >= 1 && size * config.vector <= 2 * kMaxPerThread
               ? ""
               : "a thread takes from 1 vector to 128 elements";
  }
}

std::string heddle::findObstacle(const Config &config, const Nest &nest,
                                 const Target &) {
  if (config.tile.empty() || config.tile[0] == 1)
    return "";
  if (config.tile[0] < 1 || config.tile[0] > kMaxPerThread)
    return llvm::formatv("a thread takes from 1 to {0} rows", kMaxPerThread);
  return nest.ranges.size() > 1 ? ""
                                : "a thread takes several rows only in a nest "
                                  "of two loops or more";
}
