// Maps kernels as a compiler with no gpu.launch would: each function marked
// `kernel` is the code of one thread, and its last two arguments are its ids.

#include "heddle/Mapping/Mapping.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;

static SmallVector<int64_t> getSizes(func::FuncOp kernel, StringRef name) {
  auto sizes = kernel->getAttrOfType<DenseI64ArrayAttr>(name);
  return sizes ? llvm::to_vector(sizes.asArrayRef()) : SmallVector<int64_t>();
}

static LogicalResult mapKernel(func::FuncOp kernel) {
  heddle::MappingOptions options;
  options.gridDims = getSizes(kernel, "grid");
  options.blockDims = getSizes(kernel, "block");
  heddle::Planner planner(options);
  heddle::Planner::Result plan = planner.planBlock(kernel.front());
  if (failed(plan))
    return failure();

  ValueRange ids = kernel.getArguments().take_back(2);
  heddle::KernelHooks hooks;
  hooks.buildBlockId = [&](OpBuilder &, Location, gpu::Dimension) {
    return ids[0];
  };
  hooks.buildThreadId = [&](OpBuilder &, Location, gpu::Dimension) {
    return ids[1];
  };
  IRRewriter rewriter(kernel.getContext());
  heddle::applyPlan(rewriter, **plan, hooks);
  return success();
}

int main(int argc, char **argv) {
  if (argc != 2) {
    llvm::errs() << "usage: heddle-api-test FILE\n";
    return EXIT_FAILURE;
  }
  DialectRegistry registry;
  registry.insert<func::FuncDialect>();
  heddle::getMappingDialects(registry);
  MLIRContext context(registry);
  context.loadAllAvailableDialects();
  auto module = parseSourceFile<ModuleOp>(argv[1], &context);
  if (!module)
    return EXIT_FAILURE;
  bool mapped = true;
  for (auto function : module->getOps<func::FuncOp>())
    if (function->hasAttr("kernel"))
      mapped &= succeeded(mapKernel(function));
  module->print(llvm::outs());
  return mapped && succeeded(verify(*module)) ? EXIT_SUCCESS : EXIT_FAILURE;
}
