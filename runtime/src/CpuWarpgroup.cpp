// An operand that is dense along the sum has two lines in each row or column.
// A transposed one has sixteen lines, one a step, for each eight of those.

#include "CpuWarpgroup.h"
#include "CpuMatrices.h"

using namespace heddle::runtime;

static constexpr int32_t kRows = 64, kLineBytes = 16;

static int32_t getBytes(MatrixElement element) {
  return element == MatrixElement::Tf32  ? 4
         : element < MatrixElement::Tf32 ? 2
                                         : 1;
}

/// Eight lines make a core matrix. With a swizzle, those of several lie side by
/// side.
uint32_t CpuWarpgroup::findLine(uint64_t descriptor, bool isTransposed,
                                int32_t line) {
  auto field = [&](int shift) {
    return static_cast<uint32_t>(descriptor >> shift & 0x3fff) * kLineBytes;
  };
  uint32_t leading = field(16), stride = field(32),
           abreast = descriptor >> 62 == 0 ? 1 : 16 >> (descriptor >> 62);
  uint32_t along = isTransposed ? line / 16 : line % 2,
           across = isTransposed ? line % 16 : line / 2;
  if (isTransposed && abreast == 1)
    std::swap(leading, stride);
  uint32_t address = field(0) + along / abreast * leading +
                     across / 8 * stride +
                     (across % 8 * abreast + along % abreast) * kLineBytes;
  return address ^ (address >> 7) % abreast * kLineBytes;
}

void CpuWarpgroup::offerLine(int32_t thread, bool isRight,
                             MatrixElement element, bool isTransposed,
                             int32_t line,
                             const std::array<int64_t, 2> &words) {
  Table &table = tables[turns[thread]];
  int32_t bytes = getBytes(element), count = kLineBytes / bytes;
  table.depth = 2 * count;
  for (int32_t part = 0; part < count; ++part)
    table.operands[isRight * kRows +
                   (isTransposed ? line / 16 * 8 + part : line / 2)]
                  [isTransposed ? line % 16 : line % 2 * count + part] =
        static_cast<float>(
            decode(element, static_cast<uint64_t>(words[part * bytes / 8]) >>
                                part * bytes % 8 * 8));
}

/// Each warp has sixteen rows, as it does for `mma.sync`.
static int32_t getRow(int32_t thread, int32_t half) {
  return thread / 32 * 16 + half * 8 + thread % 32 / 4;
}

void CpuWarpgroup::offerWord(int32_t thread, MatrixElement element,
                             int32_t number, uint32_t word) {
  int32_t count = 4 / getBytes(element);
  for (int32_t part = 0; part < count; ++part)
    tables[turns[thread]].operands[getRow(
        thread, number % 2)][(number / 2 * 4 + thread % 4) * count + part] =
        static_cast<float>(decode(element, word >> part * 32 / count));
}

double CpuWarpgroup::multiply(int32_t thread, int32_t number) const {
  const Table &table = tables[turns[thread]];
  const auto &row = table.operands[getRow(thread, number / 2 % 2)],
             &column = table.operands[kRows + number / 4 * 8 + thread % 4 * 2 +
                                      number % 2];
  // Sums apart let the compiler use vectors.
  std::array<double, 4> sums = {};
  for (int32_t step = 0; step < table.depth; step += 4)
    for (int32_t part = 0; part < 4; ++part)
      sums[part] += double{row[step + part]} * column[step + part];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}
