// How a layout meets the banks of shared memory.

#include "Tile/Layout.h"
#include "llvm/ADT/STLExtras.h"

using namespace heddle;
using llvm::ArrayRef;

BitMap heddle::orderBy(const Shape &shape, unsigned dim) {
  BitMap offsets = BitMap::identity(shape.countBits());
  if (shape.sizes.empty())
    return offsets;
  BitMap elements = coalesce(shape, dim, 1, 1).registers;
  for (uint32_t &image : offsets.images)
    image = elements.invert(image).value_or(0);
  return offsets;
}

Transfer::Transfer(const Layout &layout, const BitMap &offsets, int64_t bytes,
                   bool mayUseMatrices, const Target &target)
    : addresses(layout.threads) {
  // The elements of the first vector.
  BitMap line = BitMap::identity(std::min<size_t>(
      llvm::Log2_64(std::max<int64_t>(target.vectorBytes / bytes, 1)),
      offsets.images.size()));
  for (uint32_t &image : line.images)
    image = offsets.invert(image).value_or(0);
  int64_t run = layout.countRun(line);
  ArrayRef<uint32_t> vector = line.images,
                     lanes = ArrayRef(layout.threads.images).take_front(5);
  auto takeRegisters = [&](ArrayRef<uint32_t> images) {
    llvm::append_range(within.images, images);
    across = layout.registers;
    llvm::erase_if(across.images, [&](uint32_t image) {
      return llvm::is_contained(within.images, image);
    });
  };

  // `ldmatrix` gives four lanes a line, or else eight lanes its transpose.
  BitMap rows;
  mayUseMatrices &=
      line.size() * bytes == target.vectorBytes && bytes <= target.bankBytes;
  if (mayUseMatrices && run * bytes == target.bankBytes &&
      lanes.take_front(2) == vector.take_back(2)) {
    form = Form::Matrices;
    takeRegisters(vector.drop_back(2));
    rows.images.assign(lanes.drop_front(2));
  } else if (mayUseMatrices && bytes == 2 && lanes.drop_front(2) == vector &&
             !layout.registers.images.empty()) {
    form = Form::TransposedMatrices;
    takeRegisters(layout.registers.images.front());
    rows.images = {within.images.front(), lanes[0], lanes[1]};
  } else {
    takeRegisters(vector.take_front(llvm::Log2_64(run)));
    phaseBits = llvm::Log2_64(target.banks * target.bankBytes /
                              std::max(run * bytes, target.bankBytes));
    return;
  }
  // The other lanes give the lines of up to three more matrices.
  llvm::SmallVector<uint32_t> more(ArrayRef(across.images).take_front(2));
  takeRegisters(more);
  rows.images.append(more);
  rows.images.resize(lanes.size());
  llvm::copy(rows.images, addresses.images.begin());
  phaseBits = 3;
}

int64_t Transfer::countConflicts(const BitMap &offsets, int64_t bytes,
                                 const Target &target) const {
  BitMap words, banks;
  for (uint32_t element : ArrayRef(addresses.images).take_front(phaseBits)) {
    words.images.push_back(offsets(element) * bytes / target.bankBytes);
    banks.images.push_back(words.images.back() % target.banks);
  }
  return words.getBasis().size() / banks.getBasis().size();
}

BitMap heddle::swizzle(const BitMap &offsets, ArrayRef<Transfer> transfers,
                       int64_t bytes, const Target &target) {
  auto countConflicts = [&](const BitMap &map) {
    int64_t all = 0;
    for (const Transfer &transfer : transfers)
      all += transfer.countConflicts(map, bytes, target);
    return all;
  };
  // Each bit that chooses a line of the banks may also flip some of those that
  // choose a vector within it.
  int64_t line = target.banks * target.bankBytes / bytes,
          vector = std::max<int64_t>(target.vectorBytes / bytes, 1);
  BitMap best = offsets;
  for (int64_t least = countConflicts(best), before = least + 1;
       least < before;) {
    before = least;
    for (auto [bit, offset] : llvm::enumerate(offsets.images))
      for (int64_t flips = 0; offset >= line && flips < line; flips += vector) {
        BitMap other = best;
        other.images[bit] = offset ^ flips;
        if (int64_t conflicts = countConflicts(other); conflicts < least)
          std::tie(best, least) = std::pair(other, conflicts);
      }
  }
  return best;
}

Panels::Panels(const Shape &shape, unsigned dense, int64_t bytes)
    : width(std::min<int64_t>(shape.sizes[dense] * bytes, 128)),
      size(shape.countPoints() / shape.sizes[dense] * width),
      count(shape.sizes[dense] * bytes / width),
      offsets(orderBy(shape, dense)) {
  int64_t row = shape.sizes[dense] * bytes;
  for (uint32_t &image : offsets.images) {
    int64_t plain = image * bytes, place = plain % row / width * size +
                                           plain / row * width + plain % width;
    image = (place ^ (place >> 3 & (width - 16))) / bytes;
  }
}
