// Lane `4 * group + member` holds a word of line `group` of each matrix.

#include "CpuMatrices.h"
#include <cmath>
#include <cstring>

using namespace heddle::runtime;

void CpuMatrices::offerLine(int32_t lane, int64_t low, int64_t high) {
  std::array words = {low, high};
  std::memcpy(advance(lane).lines[lane].data(), words.data(), sizeof words);
}

int32_t CpuMatrices::receiveMatrix(int32_t lane, int32_t matrix,
                                   bool isTransposed) const {
  uint32_t word = 0;
  for (int32_t half : {0, 1}) {
    int32_t line = lane / 4, place = 2 * (lane % 4) + half;
    if (isTransposed)
      std::swap(line, place);
    word |= uint32_t{get(lane).lines[8 * matrix + line][place]} << 16 * half;
  }
  return static_cast<int32_t>(word);
}

template <typename To, typename From>
static To reinterpret(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

double heddle::runtime::decode(MatrixElement element, uint64_t bits) {
  auto low = static_cast<uint32_t>(bits);
  switch (element) {
  case MatrixElement::F16: {
    uint32_t size = (low & 0x7fff) << 13;
    float value = (low & 0x7c00) == 0x7c00
                      ? reinterpret<float>(size | 0x7f800000)
                      : reinterpret<float>(size) * 0x1p112F;
    return low & 0x8000 ? -value : value;
  }
  case MatrixElement::Bf16:
    return reinterpret<float>(low << 16);
  case MatrixElement::Tf32:
    return reinterpret<float>(low & ~uint32_t{0x1fff});
  case MatrixElement::F64:
    return reinterpret<double>(bits);
  case MatrixElement::S8:
    return static_cast<int8_t>(low);
  case MatrixElement::U8:
    return low & 0xff;
  case MatrixElement::E5m2:
    return decode(MatrixElement::F16, low << 8);
  case MatrixElement::E4m3:
    return (low & 0x7f) == 0x7f
               ? NAN
               : 256 * decode(MatrixElement::F16,
                              (low & 0x80) << 8 | (low & 0x7f) << 7);
  case MatrixElement::S4:
    return static_cast<int32_t>(low << 28) >> 28;
  default:
    return low & 0xf;
  }
}

void CpuMatrices::offerOperand(int32_t lane, bool isRight,
                               MatrixElement element, int32_t halves,
                               int32_t count,
                               const std::array<int64_t, 4> &words) {
  // The left operand comes first, and starts the turn.
  Table &table = isRight ? tables[turns >> lane & 1] : advance(lane);
  constexpr std::array perWords = {2, 2, 1, 1, 4, 4, 8, 8};
  int32_t perWord = perWords[static_cast<size_t>(element)];
  table.depth = count / halves * 4 * perWord;
  for (int32_t word = 0; word < count; ++word)
    for (int32_t part = 0; part < perWord; ++part)
      table.operands[8 * (isRight ? 2 : word % halves) + lane / 4]
                    [(word / halves * 4 + lane % 4) * perWord + part] = decode(
          element, static_cast<uint64_t>(words[word]) >> part * 32 / perWord);
}

double CpuMatrices::multiply(int32_t lane, int32_t number, double sum) const {
  const Table &table = get(lane);
  const auto &row = table.operands[8 * (number / 2) + lane / 4],
             &column = table.operands[16 + 2 * (lane % 4) + number % 2];

  for (int32_t step = 0; step < table.depth; ++step)
    sum += row[step] * column[step];
  return sum;
}
