// Prints who must run each registered op of the GPU dialects.

#include "IR/Contract.h"
#include "heddle/Codegen/Compile.h"
#include "llvm/Support/raw_ostream.h"

#include <array>

using namespace mlir;

int main() {
  DialectRegistry registry;
  heddle::registerEverything(registry);
  MLIRContext context(registry);
  constexpr std::array teams = {"any", "own", "warp", "warpgroup", "block"};
  for (StringRef dialect : {"gpu", "nvgpu", "nvvm", "amdgpu", "rocdl"})
    context.getOrLoadDialect(dialect);
  for (RegisteredOperationName name : context.getRegisteredOperations()) {
    if (!llvm::is_contained({"gpu", "nvgpu", "nvvm", "amdgpu", "rocdl"},
                            name.getDialectNamespace()))
      continue;
    Operation *op =
        Operation::create(OperationState(UnknownLoc::get(&context), name));
    llvm::outs()
        << name << ' '
        << (heddle::isOpaque(op)
                ? "refused"
                : teams[llvm::to_underlying(heddle::getContract(op).team)])
        << '\n';
    op->destroy();
  }
}
