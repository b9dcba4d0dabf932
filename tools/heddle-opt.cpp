#include "heddle/Transform/Passes.h"
#include "heddle/Transform/TransformOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/ToolOutputFile.h"

using namespace mlir;

namespace {
/// Swaps upstream's mapping ops for ours just before the interpreter runs,
/// which also catches schedules that earlier passes load.
struct AdoptSchedules : PassInstrumentation {
  void runBeforePass(Pass *pass, Operation *op) override {
    if (pass->getArgument() != "transform-interpreter")
      return;
    heddle::adoptSchedule(op);
    auto *dialect =
        op->getContext()->getLoadedDialect<transform::TransformDialect>();
    if (ModuleOp library = dialect->getLibraryModule())
      heddle::adoptSchedule(library);
  }
};
} // namespace

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerAllPasses();
  heddle::registerHeddle(registry);
  heddle::registerHeddlePasses();
  auto [inputPath, outputPath] =
      registerAndParseCLIOptions(argc, argv, "MLIR with Heddle\n", registry);
  MlirOptMainConfig stock = MlirOptMainConfig::createFromCLOptions();
  if (stock.shouldShowDialects() || stock.shouldListPasses())
    return asMainReturnCode(
        MlirOptMain(argc, argv, inputPath, outputPath, registry));

  MlirOptMainConfig config = stock;
  config.setPassPipelineSetupFn([&](PassManager &passes) {
    passes.addInstrumentation(std::make_unique<AdoptSchedules>());
    return stock.setupPassPipeline(passes);
  });
  std::string error;
  auto input = openInputFile(inputPath, &error);
  auto output = input ? openOutputFile(outputPath, &error) : nullptr;
  if (!output) {
    llvm::errs() << error << '\n';
    return EXIT_FAILURE;
  }
  LogicalResult result =
      MlirOptMain(output->os(), std::move(input), registry, config);
  if (succeeded(result))
    output->keep();
  return asMainReturnCode(result);
}
