#include "heddle/Runtime/Device.h"

std::vector<std::pair<const char *, void *>> heddle::runtime::getSymbols() {
#define SYMBOL(name)                                                           \
  {                                                                            \
    #name, reinterpret_cast<void *>(&(name))                                   \
  }
  return {SYMBOL(heddleFail),
          SYMBOL(heddleInterrupted),
          SYMBOL(heddleInterrupt),
          SYMBOL(heddleBindArgument),
          SYMBOL(heddleNewBuffer),
          SYMBOL(heddleDeleteBuffer),
          SYMBOL(heddleReturnBuffer),
          SYMBOL(heddleMapGlobal),
          SYMBOL(heddleHostAccess),
          SYMBOL(heddleCopyBuffer),
          SYMBOL(heddleLaunch),
          SYMBOL(heddleCpuRead),
          SYMBOL(heddleCpuWorkgroup),
          SYMBOL(heddleCpuFrame),
          SYMBOL(heddleCpuAllocate),
          SYMBOL(heddleCpuFree),
          SYMBOL(heddleCpuWait),
          SYMBOL(heddleCpuOffer),
          SYMBOL(heddleCpuReceive),
          SYMBOL(heddleBegin),
          SYMBOL(heddleMapConstant),
          SYMBOL(heddleQueue),
          SYMBOL(heddleCpuOfferLine),
          SYMBOL(heddleCpuReceiveMatrix),
          SYMBOL(heddleCpuOfferOperand),
          SYMBOL(heddleCpuMultiply),
          SYMBOL(heddleMakeTensorMap),
          SYMBOL(heddleCpuBeginProduct),
          SYMBOL(heddleCpuFindLine),
          SYMBOL(heddleCpuOfferWideLine),
          SYMBOL(heddleCpuOfferWord),
          SYMBOL(heddleCpuMultiplyWide),
          SYMBOL(heddleCpuInitBarrier),
          SYMBOL(heddleCpuArrive),
          SYMBOL(heddleCpuBeginLoad),
          SYMBOL(heddleCpuEndLoad)};
#undef SYMBOL
}
