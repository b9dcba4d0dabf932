// Prints cute_fragments.txt. Build it for the host, with the headers of CUTLASS 4.2 and of CUDA.

#include <cstdio>
#include <cute/atom/mma_traits_sm80.hpp>

// CuTe numbers the elements of an operand down its columns.
template <typename Layout> void print(int bytes, const char *name, int rows) {
  Layout layout;
  for (int lane = 0; lane < 32; ++lane) {
    std::printf("%d %s %d:", bytes, name, lane);
    for (int value = 0; value < cute::size<1>(layout); ++value)
      std::printf(" %d,%d", layout(lane, value) % rows, layout(lane, value) / rows);
    std::printf("\n");
  }
}

template <typename Instruction> void printAll(int bytes) {
  using Traits = cute::MMA_Traits<Instruction>;
  print<typename Traits::ALayout>(bytes, "left", 16);
  print<typename Traits::BLayout>(bytes, "right", 8);
  print<typename Traits::CLayout>(bytes, "sums", 16);
}

int main() {
  printAll<cute::SM80_16x8x32_S32S8S8S32_TN>(1);
  printAll<cute::SM80_16x8x16_F32F16F16F32_TN>(2);
  printAll<cute::SM80_16x8x8_F32TF32TF32F32_TN>(4);
}
