#include "Codegen/Passes.h"
#include "Driver/Files.h"
#include "heddle/Transform/Passes.h"
#include "heddle/Transform/TransformOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"

#include <csignal>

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
  heddle::registerEverything(registry);
  heddle::registerHeddle(registry);
  heddle::registerHeddlePasses();
  heddle::registerCodegenPasses();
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
  if (!input) {
    llvm::errs() << error << '\n';
    return EXIT_FAILURE;
  }
  // A failure must leave an earlier output as it was.
  std::string text;
  llvm::raw_string_ostream held(text);
  bool isPrinted = outputPath == "-";
  LogicalResult result =
      MlirOptMain(isPrinted ? static_cast<raw_ostream &>(llvm::outs()) : held,
                  heddle::copySource(*input), registry, config);
  if (isPrinted || failed(result))
    return asMainReturnCode(result);
  // The write then fails like one to a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  llvm::ExitOnError("error: ")(heddle::writeFiles(
      heddle::OutputFile{outputPath, [&](raw_ostream &out) { out << text; }}));
  return EXIT_SUCCESS;
}
