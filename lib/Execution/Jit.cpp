#include "heddle/Execution/Executable.h"

#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"

using namespace llvm;
using namespace heddle;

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
  Expected<std::unique_ptr<TargetMachine>> machine =
      host->createTargetMachine();
  if (!machine)
    return machine.takeError();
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
  executable.jit = std::move(*jit);
  executable.signature = compiled.signature;
  orc::LLJIT &engine = *executable.jit;
  auto reason = std::make_shared<std::string>();
  engine.getExecutionSession().setErrorReporter(
      [reason](Error error) { *reason = toString(std::move(error)); });
  orc::SymbolMap known;
  SmallVector<Symbol> all(symbols);
  append_range(all, runtime::getSymbols());
  for (auto [name, address] : all)
    known[engine.mangleAndIntern(name)] = {orc::ExecutorAddr::fromPtr(address),
                                           JITSymbolFlags::Exported};
  compiled.device.reset();
  if (Error error = joinErrors(
          engine.getMainJITDylib().define(orc::absoluteSymbols(known)),
          engine.addIRModule(
              {std::move(compiled.host), std::move(compiled.context)})))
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
