#include "Stages.h"
#include "llvm/Analysis/ScalarEvolution.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Transforms/Scalar/ScalarizeMaskedMemIntrin.h"

using namespace llvm;

std::unique_ptr<TargetMachine>
heddle::makeMachine(StringRef triple, StringRef chip, StringRef features) {
  initializeBackends();
  std::string error;
  const llvm::Target *target =
      TargetRegistry::lookupTarget(Triple(triple), error);
  if (!target)
    return nullptr;
  return std::unique_ptr<TargetMachine>(target->createTargetMachine(
      Triple(triple), chip, features, {}, Reloc::PIC_, std::nullopt,
      CodeGenOptLevel::Aggressive));
}

static void runPipeline(Module &module, TargetMachine &machine,
                        function_ref<ModulePassManager(PassBuilder &)> build) {
  module.setTargetTriple(machine.getTargetTriple());
  module.setDataLayout(machine.createDataLayout());
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager components;
  ModuleAnalysisManager modules;
  PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  build(builder).run(module, modules);
  for (Function &function : module)
    if (!function.isDeclaration())
      heddle::narrowComparisons(
          function, functions.getResult<ScalarEvolutionAnalysis>(function));
}

void heddle::optimize(Module &module, TargetMachine &machine, unsigned level) {
  const std::array levels = {OptimizationLevel::O0, OptimizationLevel::O1,
                             OptimizationLevel::O2, OptimizationLevel::O3};
  runPipeline(module, machine, [&](PassBuilder &builder) {
    return builder.buildPerModuleDefaultPipeline(levels[level]);
  });
}

void heddle::optimizeQuickly(Module &module, TargetMachine &machine) {
  runPipeline(module, machine, [](PassBuilder &builder) {
    ModulePassManager passes;
    cantFail(builder.parsePassPipeline(
        passes,
        "coro-early,function(instsimplify,sroa,early-cse,"
        "instcombine<no-verify-fixpoint>,simplifycfg),cgscc(coro-split),"
        "coro-cleanup,globaldce"));
    return passes;
  });
}

std::string heddle::emitCode(Module &module, TargetMachine &machine,
                             CodeGenFileType type) {
  SmallString<0> code;
  raw_svector_ostream stream(code);
  legacy::PassManager passes;
  machine.addPassesToEmitFile(passes, stream, nullptr, type);
  passes.run(module);
  return std::string(code);
}

void heddle::redirect(Module &module, StringRef from, StringRef to) {
  Function *old = module.getFunction(from);
  if (!old || !old->isDeclaration())
    return;
  old->replaceAllUsesWith(
      module.getOrInsertFunction(to, old->getFunctionType()).getCallee());
  old->eraseFromParent();
}

void heddle::splitMaskedAccesses(Function &function) {
  // With no target to ask, none is legal.
  FunctionAnalysisManager analyses;
  PassBuilder().registerFunctionAnalyses(analyses);
  ScalarizeMaskedMemIntrinPass().run(function, analyses);
}
