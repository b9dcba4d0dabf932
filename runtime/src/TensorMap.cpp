#include "TensorMap.h"
#include "CudaDriver.h"
#include <cstring>

using namespace heddle::runtime;

bool TensorMap::update(const TensorMapFields &wanted) {
  if (std::memcmp(&fields, &wanted, sizeof fields) == 0)
    return true;
  std::array<uint64_t, 5> sizes = {}, strides = {};
  std::array<uint32_t, 5> box = {}, steps = {1, 1, 1, 1, 1};
  for (int64_t dim = 0; dim < wanted.rank; ++dim) {
    auto [size, stride, side] = wanted.dimensions[dim];
    sizes[dim] = size;
    // The driver wants a valid stride even where none is taken.
    strides[dim] = size == 1 ? 16 : stride;
    box[dim] = static_cast<uint32_t>(side);
  }
  // Values from cuda.h: whole numbers of 1, 2, 4 and 8 bytes.
  int type = static_cast<int>(wanted.elementBytes / 2), plain = 0;
  fields = {};
  if (!getCudaDriver().call("cuTensorMapEncodeTiled", bytes.data(), type,
                            static_cast<uint32_t>(wanted.rank), wanted.base,
                            sizes.data(), &strides[1], box.data(), steps.data(),
                            plain, static_cast<int>(wanted.swizzle),
                            static_cast<int>(wanted.promotion), plain))
    return false;
  fields = wanted;
  return true;
}
