// A compiler with a pipeline of its own, of which Heddle is two passes.

#include "heddle/Transform/Passes.h"
#include "heddle/Transform/TransformOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

int main(int argc, char **argv) {
  if (argc != 2) {
    llvm::errs() << "usage: tiny-compiler FILE\n";
    return EXIT_FAILURE;
  }
  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  heddle::registerHeddle(registry);
  MLIRContext context(registry);
  auto module = parseSourceFile<ModuleOp>(argv[1], &context);
  if (!module)
    return EXIT_FAILURE;

  PassManager passes(&context);
  passes.addPass(heddle::createHeddleSchedule({"sm_90"}));
  passes.addPass(heddle::createHeddleMap({"sm_90"}));
  passes.addPass(createCanonicalizerPass());
  if (failed(passes.run(*module)))
    return EXIT_FAILURE;
  module->print(llvm::outs());
  return EXIT_SUCCESS;
}
