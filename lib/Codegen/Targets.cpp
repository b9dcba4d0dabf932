// The static command compiles this file again, for fewer of LLVM's back ends.

#include "heddle/Codegen/Compile.h"
#include "llvm/Support/TargetSelect.h"

using namespace llvm;

void heddle::initializeBackends() {
  [[maybe_unused]] static const bool initialized = [] {
#ifdef HEDDLE_FEW_BACKENDS
    InitializeNativeTarget();
    InitializeNativeTargetAsmPrinter();
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTarget();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUAsmPrinter();
#else
    InitializeAllTargetInfos();
    InitializeAllTargets();
    InitializeAllTargetMCs();
    InitializeAllAsmPrinters();
#endif
    return true;
  }();
}
