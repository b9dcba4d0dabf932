#ifndef HEDDLE_LIB_SCHEDULE_EMIT_CONFIG_H
#define HEDDLE_LIB_SCHEDULE_EMIT_CONFIG_H

#include "heddle/IR/Heddle.h"
#include "heddle/Target/Target.h"

namespace heddle {

enum class Strategy : uint8_t {
  Pointwise,
  Transpose,
  Rows,
  Columns,
  Contraction,
  Scan,
  Attention,
  FlatLoop,
  NestedLoops,
  ReducingLoop,
  Table
};

/// A `ConfigAttr` with all its fields filled in.
struct Config {
  Strategy strategy = Strategy::Pointwise;
  llvm::SmallVector<int64_t, 3> tile;
  int64_t warps = 1, vector = 1, stages = 1, splits = 1;

  bool isOfTiles() const {
    return strategy == Strategy::Contraction || strategy == Strategy::Attention;
  }
  int64_t getThreads(const Target &target) const {
    return warps * target.warpSize;
  }
};

} // namespace heddle

#endif // HEDDLE_LIB_SCHEDULE_EMIT_CONFIG_H
