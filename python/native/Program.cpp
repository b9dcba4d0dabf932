#include "Program.h"
#include "Invocation.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/ExecutionUtils.h"
#include "llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h"
#include "llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h"

#include <nanobind/stl/vector.h>

#include <utility>

namespace nb = nanobind;
namespace orc = llvm::orc;
using namespace heddle;
using python::Program;

static void check(llvm::Error error) {
  if (error)
    throw python::RunError("cannot load the program: " +
                           toString(std::move(error)));
}

/// Less than `LLJIT`, which would bring a code generator into this module.
struct Program::Linker {
  ~Linker() { llvm::consumeError(session.endSession()); }

  std::string reason;
  orc::ExecutionSession session{
      llvm::cantFail(orc::SelfExecutorProcessControl::Create())};
  orc::ObjectLinkingLayer layer{session};
};

Program::Program(const nb::bytes &object) : linker(std::make_unique<Linker>()) {
  orc::ExecutionSession &session = linker->session;
  session.setErrorReporter([this](llvm::Error error) {
    linker->reason = toString(std::move(error));
  });
  orc::JITDylib &main = session.createBareJITDylib("main");
  orc::SymbolMap known;
  for (auto [name, address] : runtime::getSymbols())
    known[session.intern(name)] = {orc::ExecutorAddr::fromPtr(address),
                                   llvm::JITSymbolFlags::Exported};
  check(main.define(orc::absoluteSymbols(known)));
  for (const char *library : {"libgcc_s.so.1", "libm.so.6"}) {
    std::unique_ptr<orc::DynamicLibrarySearchGenerator> symbols;
    check(
        orc::DynamicLibrarySearchGenerator::Load(library, 0).moveInto(symbols));
    main.addGenerator(std::move(symbols));
  }
  check(linker->layer.add(main, llvm::MemoryBuffer::getMemBufferCopy(
                                    {object.c_str(), object.size()})));
  auto symbol = session.lookup({&main}, "heddle_program");
  if (!symbol) {
    llvm::consumeError(symbol.takeError());
    check(llvm::createStringError(
        "every function that it calls needs a body: " + linker->reason));
  }
  program = symbol->getAddress().toPtr<runtime::Program *>();
}

Program::~Program() { (void)unload(); }

bool Program::unload() {
  if (!std::exchange(isLoaded, false))
    return true;
  if (heddleUnload(program) != 0)
    return false;
  if (program->device == HeddleDeviceCuda)
    releaseFinished(nullptr);
  return true;
}

void Program::invoke(int64_t *slots, void *stream, void *workspace) {
  isLoaded = true;
  FaultScope faults;
  nb::gil_scoped_release unlocked;
  runtime::Device *device = runtime::openDevice(program->device);
  require(device &&
          runtime::invokeIn(*program, *device, slots, stream, workspace));
}

void python::bindProgram(nb::module_ &module) {
  nb::class_<Program>(module, "Program")
      .def(nb::init<const nb::bytes &>())
      .def("invoke",
           [](Program &self, std::vector<int64_t> slots, uintptr_t stream) {
             self.invoke(slots.data(), toPointer(stream));
             return slots;
           })
      .def("unload", [](Program &self) { require(self.unload()); });
}
