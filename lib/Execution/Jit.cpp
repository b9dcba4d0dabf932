#include "heddle/Execution/Executable.h"

#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/Instructions.h"

using namespace llvm;
using namespace heddle;

static bool isUpload(const User *user) {
  const auto *call = dyn_cast<CallInst>(user);
  return call && call->getCalledOperand()->getName().starts_with("heddleMap");
}

/// Leaves large constants where they lie, in the module's context, so that the
/// object and the loader make no copies of them.
static void bindLargeConstants(Module &module,
                               SmallVectorImpl<Executable::Symbol> &symbols) {
  for (GlobalVariable &global : module.globals()) {
    auto *data = global.isConstant() && global.hasInitializer()
                     ? dyn_cast<ConstantDataArray>(global.getInitializer())
                     : nullptr;
    if (!data || data->getRawDataValues().size() < (1U << 20) ||
        // The loader reads a kernel image with its own alignment.
        !any_of(global.users(), isUpload))
      continue;
    global.setName("heddle.constant");
    global.setInitializer(nullptr);
    global.setLinkage(GlobalValue::ExternalLinkage);
    global.setDSOLocal(false);
    symbols.emplace_back(global.getName(),
                         const_cast<char *>(data->getRawDataValues().data()));
  }
}

Expected<Executable> Executable::load(CompiledProgram &compiled, bool quickly,
                                      ArrayRef<Symbol> symbols) {
  initializeBackends();
  Expected<orc::JITTargetMachineBuilder> host =
      orc::JITTargetMachineBuilder::detectHost();
  if (!host)
    return host.takeError();
  host->setCodeGenOptLevel(quickly ? CodeGenOptLevel::Less
                                   : CodeGenOptLevel::Default);
  host->getOptions().EnableFastISel = quickly;
  // These instructions flush subnormals to zero, and a GPU does not.
  if (host->getTargetTriple().isX86())
    host->addFeatures({"-avx512bf16", "-avxneconvert"});
  Expected<std::unique_ptr<TargetMachine>> machine =
      host->createTargetMachine();
  if (!machine)
    return machine.takeError();
  SmallVector<Symbol> all(symbols);
  append_range(all, runtime::getSymbols());
  bindLargeConstants(*compiled.host, all);
  // The optimizer may delete globals, and their names with them.
  SmallVector<std::pair<std::string, void *>> addresses(all.begin(), all.end());
  if (quickly)
    optimizeQuickly(*compiled.host, **machine);
  else
    optimize(*compiled.host, **machine, 2);
  auto jit = orc::LLJITBuilder()
                 .setJITTargetMachineBuilder(std::move(*host))
                 .setPlatformSetUp(orc::setUpInactivePlatform)
                 .create();
  if (!jit)
    return jit.takeError();

  Executable executable;
  orc::ThreadSafeContext context(std::move(compiled.context));
  executable.jit = {jit->release(), [context](orc::LLJIT *old) { delete old; }};
  executable.signature = compiled.signature;
  orc::LLJIT &engine = *executable.jit;
  auto reason = std::make_shared<std::string>();
  engine.getExecutionSession().setErrorReporter(
      [reason](Error error) { *reason = toString(std::move(error)); });
  orc::SymbolMap known;
  for (auto &[name, address] : addresses)
    known[engine.mangleAndIntern(name)] = {orc::ExecutorAddr::fromPtr(address),
                                           JITSymbolFlags::Exported};
  compiled.device.reset();
  if (Error error = joinErrors(
          engine.getMainJITDylib().define(orc::absoluteSymbols(known)),
          engine.addIRModule({std::move(compiled.host), context})))
    return error;
  Expected<orc::ExecutorAddr> address = engine.lookup(kProgramSymbol);
  if (!address) {
    consumeError(address.takeError());
    return createStringError("cannot load the program; every function that it "
                             "calls needs a body: " +
                             *reason);
  }
  executable.program = address->toPtr<runtime::Program *>();
  return executable;
}
