// Prints who holds what in a matrix instruction, and any law of the layout
// algebra that random maps and shapes break.

#include "Tile/Layout.h"
#include "llvm/Support/raw_ostream.h"
#include <map>
#include <random>
#include <set>

using namespace heddle;

static bool allHold = true;

static void expect(bool holds, const char *law) {
  if (!holds)
    llvm::errs() << "broken: " << law << '\n';
  allHold &= holds;
}

static void printFragments(int64_t bytes) {
  Shape shape{{16, 8, 32 / bytes}};
  Instruction one(shape, bytes);
  for (const auto &[name, layout, first, second] :
       {std::tuple("left", one.left, 0, 2),
        std::tuple("right", one.right, 1, 2),
        std::tuple("sums", one.sums, 0, 1)})
    for (uint32_t lane = 0; lane < 32; ++lane) {
      llvm::outs() << bytes << ' ' << name << ' ' << lane << ':';
      for (uint32_t number = 0; number < layout.registers.size(); ++number) {
        uint32_t element = layout.threads(lane) ^ layout.registers(number);
        llvm::outs() << ' ' << shape.extract(first)(element) << ','
                     << shape.extract(second)(element);
      }
      llvm::outs() << '\n';
    }
}

static std::set<uint32_t> listImages(const BitMap &map) {
  std::set<uint32_t> images;
  for (uint32_t argument = 0; argument < map.size(); ++argument)
    images.insert(map(argument));
  return images;
}

static void testMaps(std::mt19937 &random) {
  BitMap first, second;
  for (BitMap *map : {&first, &second})
    for (size_t bits = map == &first ? random() % 7 : 6; bits != 0; --bits)
      map->images.push_back(random() % 64);
  std::set<uint32_t> images = listImages(first);
  for (uint32_t number = 0; number < 64; ++number) {
    expect(first.then(second)(number) == second(first(number)), "composition");
    std::optional<uint32_t> argument = first.invert(number);
    expect(argument ? first(*argument) == number : images.count(number) == 0,
           "inversion");
  }
  expect(listImages(first.getBasis()) == images &&
             first.getBasis().size() == images.size(),
         "a basis has each image once");
}

static void expectWhole(const Layout &layout, const Shape &shape,
                        int64_t threads) {
  BitMap all = layout.registers;
  all.images.append(layout.threads.images);
  expect(layout.threads.size() == threads &&
             static_cast<int64_t>(listImages(all).size()) ==
                 shape.sizes[0] * shape.sizes[1] &&
             layout.registers.getBasis() == layout.registers,
         "a layout holds every element, once in a thread");
}

/// Counts by trying each lane, as the hardware does.
static int64_t countPasses(const Transfer &transfer, const BitMap &offsets,
                           int64_t bytes) {
  std::map<int64_t, std::set<int64_t>> banks;
  size_t most = 0;
  for (uint32_t lane = 0; lane < uint32_t{1} << transfer.phaseBits; ++lane) {
    int64_t word = offsets(transfer.addresses(lane)) * bytes / 4;
    banks[word % 32].insert(word);
    most = std::max(most, banks[word % 32].size());
  }
  return static_cast<int64_t>(most);
}

static void testLayouts(std::mt19937 &random) {
  const Target &target = getDefaultTarget();
  int64_t bytes = 1 << random() % 3, warps = 1 << random() % 4;
  Shape product{
      {16 << random() % 4, 16 << random() % 4, (32 << random() % 3) / bytes}};
  bool wholeRows = random() % 2 == 0 && product.sizes[0] >= 16 * warps;
  expectWhole(repeatInstruction(product, warps, wholeRows), product,
              32 * warps);
  expectWhole(spreadSums(product, 32 * warps, wholeRows), product, 32 * warps);

  // The left operand, stored either way, written by vectors and read by
  // matrices.
  Shape tile{{product.sizes[0], product.sizes[2]}};
  unsigned dim = bytes == 2 ? random() % 2 : 1;
  Layout written = coalesce(tile, dim, 16 / bytes, 32 * warps),
         read = Instruction(product, bytes)
                    .left.then(product.project({0, 2}, tile));
  expectWhole(written, tile, 32 * warps);
  BitMap plain = orderBy(tile, dim);
  std::array transfers = {Transfer(written, plain, bytes, false, target),
                          Transfer(read, plain, bytes, true, target)};
  BitMap offsets = swizzle(plain, transfers, bytes, target);
  expect(transfers[1].form == (dim == 1 ? Transfer::Form::Matrices
                                        : Transfer::Form::TransposedMatrices),
         "operands suit ldmatrix");
  expect(listImages(offsets) == listImages(plain), "a swizzle permutes");
  for (const Transfer &transfer : transfers) {
    expect(countPasses(transfer, plain, bytes) ==
               transfer.countConflicts(plain, bytes, target),
           "conflicts are counted");
    expect(countPasses(transfer, offsets, bytes) == 1,
           "a swizzle leaves no conflict");
  }
}

int main() {
  for (int64_t bytes : {1, 2, 4})
    printFragments(bytes);
  std::mt19937 random;
  for (int trial = 0; trial < 500; ++trial) {
    testMaps(random);
    testLayouts(random);
  }
  return allHold ? 0 : 1;
}
