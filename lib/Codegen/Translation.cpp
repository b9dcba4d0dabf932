#include "Stages.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Target/LLVMIR/Export.h"

using namespace mlir;
using namespace heddle;

std::unique_ptr<llvm::Module> heddle::translate(Operation *module,
                                                llvm::LLVMContext &context) {
  exchangeBits(module);
  Operation *unknown = nullptr;
  module->walk([&](Operation *op) {
    // A cast is left only because of some other op, which is the one to name.
    if (op != module &&
        !isa<LLVM::LLVMDialect, NVVM::NVVMDialect, ROCDL::ROCDLDialect>(
            op->getDialect()) &&
        (!unknown || isa<UnrealizedConversionCastOp>(unknown)))
      unknown = op;
  });
  if (!unknown)
    return translateModuleToLLVMIR(module, context, "heddle");
  emitError(unknown->getLoc())
      << "cannot generate code for '" << unknown->getName()
      << "' here; lower it to arith, memref, scf or vector ops first";
  return nullptr;
}
