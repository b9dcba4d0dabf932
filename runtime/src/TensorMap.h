#ifndef HEDDLE_RUNTIME_SRC_TENSORMAP_H
#define HEDDLE_RUNTIME_SRC_TENSORMAP_H

#include "heddle/Runtime/Abi.h"
#include <array>

namespace heddle::runtime {

/// A tensor map, with what it was last made of.
struct TensorMap {
  /// Asks the CUDA driver, unless the fields are the same.
  bool update(const TensorMapFields &wanted);

  alignas(64) std::array<char, kTensorMapBytes> bytes = {};
  TensorMapFields fields = {};
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_SRC_TENSORMAP_H
