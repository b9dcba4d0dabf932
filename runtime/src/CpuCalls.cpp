// What kernels call on the CPU device.

#include "CpuBlock.h"
#include <cstring>

using namespace heddle::runtime;

static thread_local CpuBlock *current;

void CpuBlock::makeCurrent() { current = this; }

int32_t heddleCpuRead(int32_t which) { return current->registers[which]; }

void *heddleCpuWorkgroup() { return current->workgroup.get(); }

void *heddleCpuFrame(int64_t bytes) {
  // All frames of one kernel have one size.
  Memory &storage = current->running->storage;
  if (!storage)
    storage = allocateAligned(bytes);
  if (!storage)
    heddleFail("out of host memory for a thread's private memory");
  return storage.get();
}

void *heddleCpuAllocate(int64_t bytes) {
  char *pointer = allocateAligned(bytes).release();
  if (!pointer)
    heddleFail("out of host memory for an allocation in a kernel");
  current->heap.emplace(pointer, Memory(pointer, std::free));
  return pointer;
}

void heddleCpuFree(void *pointer) {
  if (current->heap.erase(pointer) == 0)
    heddleFail("a kernel freed a buffer twice, or one that it did not make");
}

void heddleCpuWait(int32_t wait, int32_t site, const char *where,
                   int64_t lanes) {
  CpuBlock::Thread &thread = *current->running;
  thread.wait = static_cast<Wait>(wait);
  thread.site = site;
  thread.where = where;
  thread.lanes = lanes;
}

void heddleCpuOffer(int64_t value, int32_t sourceLane) {
  current->running->offered = value;
  current->running->sourceLane = sourceLane;
}

int64_t heddleCpuReceive() { return current->running->received; }

void heddleCpuOfferLine(int64_t low, int64_t high) {
  current->matrices.offerLine(current->registers[LaneId], low, high);
}

int32_t heddleCpuReceiveMatrix(int32_t matrix, int32_t isTransposed) {
  return current->matrices.receiveMatrix(current->registers[LaneId], matrix,
                                         isTransposed != 0);
}

void heddleCpuOfferOperand(int32_t isRight, int32_t element, int32_t halves,
                           int32_t count, int64_t first, int64_t second,
                           int64_t third, int64_t fourth) {
  current->matrices.offerOperand(current->registers[LaneId], isRight != 0,
                                 static_cast<MatrixElement>(element), halves,
                                 count, {first, second, third, fourth});
}

double heddleCpuMultiply(int32_t number, double sum) {
  return current->matrices.multiply(current->registers[LaneId], number, sum);
}

static int32_t getRank() {
  return current->getNumber(*current->running) % CpuWarpgroup::kThreads;
}

int32_t heddleCpuBeginProduct() {
  current->getWarpgroup().begin(getRank());
  return getRank();
}

void *heddleCpuFindLine(int64_t descriptor, int32_t isTransposed,
                        int32_t line) {
  // A descriptor has 18 bits of the address, which span any block's memory.
  char *base = current->workgroup.get();
  return base + ((CpuWarpgroup::findLine(descriptor, isTransposed != 0, line) -
                  reinterpret_cast<uintptr_t>(base)) &
                 0x3ffff);
}

void heddleCpuOfferWideLine(int32_t isRight, int32_t element,
                            int32_t isTransposed, int32_t line, int64_t low,
                            int64_t high) {
  current->getWarpgroup().offerLine(getRank(), isRight != 0,
                                    static_cast<MatrixElement>(element),
                                    isTransposed != 0, line, {low, high});
}

void heddleCpuOfferWord(int32_t element, int32_t number, int32_t word) {
  current->getWarpgroup().offerWord(
      getRank(), static_cast<MatrixElement>(element), number, word);
}

int32_t heddleCpuMultiplyWide(int32_t number, int32_t isFloat, int32_t sum) {
  double term = current->getWarpgroup().multiply(getRank(), number);
  if (!isFloat)
    return static_cast<int32_t>(sum + static_cast<int64_t>(term));
  float total = 0;
  std::memcpy(&total, &sum, sizeof sum);
  total = static_cast<float>(total + term);
  std::memcpy(&sum, &total, sizeof sum);
  return sum;
}

void heddleCpuInitBarrier(void *barrier, int32_t count) {
  current->barriers.init(reinterpret_cast<uintptr_t>(barrier), count);
}

int64_t heddleCpuArrive(void *barrier, int32_t count, int32_t bytes) {
  return current->barriers.arrive(reinterpret_cast<uintptr_t>(barrier), count,
                                  bytes);
}

void heddleCpuBeginLoad(void *barrier) {
  current->barriers.beginLoad(reinterpret_cast<uintptr_t>(barrier));
}

void heddleCpuEndLoad(void *barrier, int32_t bytes) {
  heddleCpuArrive(barrier, 0, -bytes);
}
