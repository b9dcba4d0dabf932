#include "CpuBarriers.h"

using namespace heddle::runtime;

std::string CpuBarriers::State::describe() const {
  if (count == 0)
    return "the mbarrier was never initialised";
  if (missing < 0)
    return "more threads arrive than the mbarrier counts";
  if (bytes != 0)
    return "the byte count is wrong: " +
           (bytes > 0 ? std::to_string(bytes) +
                            " bytes are expected that no copy brings"
                      : "copies bring " + std::to_string(-bytes) +
                            " bytes that are not expected");
  return "the mbarrier's phase lacks " + std::to_string(missing) + " of its " +
         std::to_string(count) + " arrivals, so the block deadlocks";
}

CpuBarriers::State &CpuBarriers::get(uintptr_t address) {
  return states.try_emplace(address, State{static_cast<int32_t>(states.size())})
      .first->second;
}

void CpuBarriers::init(uintptr_t address, int32_t count) {
  State &state = get(address);
  state = {state.number, count, count};
}

int64_t CpuBarriers::arrive(uintptr_t address, int32_t count, int32_t bytes) {
  State &state = get(address);
  if (observer && count != 0)
    observer->arriveInPhase(state.number);
  state.missing -= count;
  state.bytes += bytes;
  if (state.count == 0 || state.missing != 0 || state.bytes != 0)
    return state.phase;
  if (observer)
    observer->completePhase(state.number);
  state.missing = state.count;
  hasMoved = true;
  return state.phase++;
}

void CpuBarriers::beginLoad(uintptr_t address) {
  if (observer)
    observer->beginLoad(get(address).number);
}
