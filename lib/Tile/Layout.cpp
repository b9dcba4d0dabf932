#include "Tile/Layout.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

using namespace heddle;
using llvm::ArrayRef;

BitMap BitMap::identity(unsigned bits) {
  BitMap map;
  for (unsigned bit = 0; bit < bits; ++bit)
    map.images.push_back(uint32_t{1} << bit);
  return map;
}

uint32_t BitMap::operator()(uint32_t argument) const {
  uint32_t result = 0;
  for (auto [bit, image] : llvm::enumerate(images))
    result ^= (argument >> bit & 1) * image;
  return result;
}

BitMap BitMap::then(const BitMap &next) const {
  BitMap map = *this;
  for (uint32_t &image : map.images)
    image = next(image);
  return map;
}

std::optional<uint32_t> BitMap::invert(uint32_t image) const {
  // Gaussian elimination, on pairs of an image and its argument.
  using Pair = std::pair<uint32_t, uint32_t>;
  llvm::SmallVector<Pair, 16> pivots;
  auto reduce = [&](Pair pair) {
    for (auto [pivot, argument] : pivots)
      if ((pair.first ^ pivot) < pair.first)
        pair = {pair.first ^ pivot, pair.second ^ argument};
    return pair;
  };
  for (auto [bit, own] : llvm::enumerate(images))
    if (Pair rest = reduce({own, uint32_t{1} << bit}); rest.first != 0)
      pivots.push_back(rest);
  auto [rest, argument] = reduce({image, 0});
  return rest == 0 ? std::optional(argument) : std::nullopt;
}

bool BitMap::covers(const BitMap &other) const {
  return llvm::all_of(
      other.images, [&](uint32_t image) { return invert(image).has_value(); });
}

BitMap BitMap::getBasis() const {
  BitMap basis;
  for (uint32_t image : images)
    if (!basis.invert(image))
      basis.images.push_back(image);
  return basis;
}

uint32_t BitMap::getSupport() const {
  uint32_t support = 0;
  for (uint32_t image : images)
    support |= image;
  return support;
}

unsigned Shape::countBits() const {
  return llvm::Log2_64(llvm::product_of(sizes));
}

BitMap Shape::embed(unsigned dim) const {
  BitMap map = BitMap::identity(countBits(dim));
  for (uint32_t &image : map.images)
    image *= llvm::product_of(ArrayRef(sizes).drop_front(dim + 1));
  return map;
}

BitMap Shape::extract(unsigned dim) const {
  BitMap map = BitMap::identity(countBits()), along = embed(dim);
  for (uint32_t &image : map.images)
    image = along.invert(image).value_or(0);
  return map;
}

BitMap Shape::project(ArrayRef<int64_t> dims, const Shape &other) const {
  BitMap map;
  map.images.resize(countBits());
  for (auto [place, dim] : llvm::enumerate(dims)) {
    if (dim < 0)
      continue;
    BitMap part = extract(dim).then(other.embed(place));
    for (auto [image, own] : llvm::zip(map.images, part.images))
      image ^= own;
  }
  return map;
}

Layout Layout::then(const BitMap &access) const {
  return {registers.then(access).getBasis(), threads.then(access)};
}

bool Layout::serves(const Layout &other) const {
  return threads == other.threads && registers.covers(other.registers);
}

uint32_t Layout::getSpareBits() const {
  uint32_t spare = 0;
  for (auto [bit, image] : llvm::enumerate(threads.images))
    spare |= uint32_t{image == 0} << bit;
  return spare;
}

int64_t Layout::countRun(const BitMap &along) const {
  return int64_t{1} << ArrayRef(along.images)
                           .take_while([&](uint32_t image) {
                             return llvm::is_contained(registers.images, image);
                           })
                           .size();
}

void Layout::putFirst(const BitMap &along, int64_t length) {
  ArrayRef<uint32_t> run =
      ArrayRef(along.images).take_front(llvm::Log2_64(length));
  llvm::erase_if(registers.images, [&](uint32_t image) {
    return llvm::is_contained(run, image);
  });
  registers.images.insert(registers.images.begin(), run.begin(), run.end());
}

namespace {
/// Hands out the bits of one dimension, lowest first, and zeros after those.
struct Bits {
  BitMap rest;

  void give(BitMap &map, size_t count = 1) {
    for (; count != 0; --count) {
      map.images.push_back(rest.images.empty() ? 0 : rest.images.front());
      if (!rest.images.empty())
        rest.images.erase(rest.images.begin());
    }
  }
  size_t count() const { return rest.images.size(); }
};
} // namespace

Layout heddle::coalesce(const Shape &shape, unsigned dim, int64_t length,
                        int64_t threads) {
  Bits bits{shape.embed(dim)};
  for (unsigned other : llvm::reverse(llvm::seq<unsigned>(shape.sizes.size())))
    if (other != dim)
      bits.rest.images.append(shape.embed(other).images);
  Layout layout;
  bits.give(layout.registers, llvm::Log2_64(length));
  bits.give(layout.threads, llvm::Log2_64(threads));
  bits.give(layout.registers, bits.count());
  return layout;
}

bool Instruction::fits(const Shape &shape, int64_t bytes) {
  return shape.sizes[0] >= 16 && shape.sizes[1] >= 8 &&
         shape.sizes[2] >= 32 / bytes;
}

/// Four lanes hold a line of an operand, a word each, and eight such lines make
/// a matrix.
static void addMatrix(Layout &layout, Bits &line, Bits &lines,
                      int64_t perWord) {
  line.give(layout.registers, llvm::Log2_64(perWord));
  line.give(layout.threads, 2);
  lines.give(layout.threads, 3);
}

Instruction::Instruction(const Shape &shape, int64_t bytes)
    : depth(32 / bytes) {
  Bits rows{shape.embed(0)}, columns{shape.embed(1)}, steps{shape.embed(2)};
  addMatrix(left, steps, rows, 4 / bytes);
  rows.give(left.registers);
  steps.give(left.registers);

  steps = {shape.embed(2)};
  addMatrix(right, steps, columns, 4 / bytes);
  steps.give(right.registers);

  rows = {shape.embed(0)};
  columns = {shape.embed(1)};
  addMatrix(sums, columns, rows, 2);
  rows.give(sums.registers);
}

Layout heddle::repeatInstruction(const Shape &shape, int64_t warps,
                                 bool wholeRows) {
  Layout layout = Instruction(shape, 2).sums;
  BitMap rows = shape.embed(0), columns = shape.embed(1);
  // The squarer a warp's part, the fewer operands it loads.
  for (; warps > 1; warps /= 2) {
    bool hasRows = rows.size() > 16,
         hasColumns = columns.size() > 8 && !wholeRows;
    BitMap &side = hasRows && (!hasColumns || rows.size() >= columns.size())
                       ? rows
                       : columns;
    layout.threads.images.push_back(
        hasRows || hasColumns ? side.images.pop_back_val() : 0);
  }
  llvm::append_range(layout.registers.images,
                     llvm::drop_begin(columns.images, 3));
  llvm::append_range(layout.registers.images, llvm::drop_begin(rows.images, 4));
  return layout;
}

std::optional<Layout> heddle::repeatForWarpgroups(const Shape &shape,
                                                  int64_t warps) {
  if (warps < 4 || shape.sizes[0] < 64 || shape.sizes[1] < 16)
    return std::nullopt;
  Layout layout = Instruction(shape, 2).sums;
  BitMap rows = shape.embed(0), columns = shape.embed(1);
  layout.threads.images.append({rows.images[4], rows.images[5]});
  // An instruction's columns must start where a panel does.
  for (; warps > 4; warps /= 2) {
    BitMap &side = rows.size() > 64 ? rows : columns;
    if (side.size() <= 64)
      return std::nullopt;
    layout.threads.images.push_back(side.images.pop_back_val());
  }
  llvm::append_range(layout.registers.images,
                     llvm::drop_begin(columns.images, 3));
  llvm::append_range(layout.registers.images, llvm::drop_begin(rows.images, 6));
  return layout;
}

Layout heddle::spreadSums(const Shape &shape, int64_t threads, bool wholeRows) {
  Bits rows{shape.embed(0)}, columns{shape.embed(1)};
  // Eight lanes side by side, with four columns each, fill a line of the banks.
  constexpr size_t abreast = 3, square = 2;
  size_t high = 0, wide = 0;
  for (; threads > 1; threads /= 2) {
    bool takesColumns = wholeRows
                            ? wide < abreast
                            : wide < columns.count() &&
                                  columns.count() - wide > rows.count() - high;
    ++(takesColumns ? wide : high);
    if (high > rows.count() && !wholeRows)
      std::tie(high, wide) = std::pair(high - 1, wide + 1);
  }
  Layout layout;
  columns.give(
      layout.registers,
      std::min(square, columns.count() - std::min(wide, columns.count())));
  rows.give(layout.registers,
            std::min(square, rows.count() - std::min(high, rows.count())));
  columns.give(layout.threads, std::min(wide, abreast));
  rows.give(layout.threads, high);
  columns.give(layout.threads, wide - std::min(wide, abreast));
  columns.give(layout.registers, columns.count());
  rows.give(layout.registers, rows.count());
  return layout;
}
