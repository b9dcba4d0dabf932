#include "Native.h"
#include "heddle/Runtime/Device.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/Support/TargetSelect.h"

#include <nanobind/stl/vector.h>

#include <utility>

namespace nb = nanobind;
namespace orc = llvm::orc;
using namespace heddle;

static void check(llvm::Error error) {
  if (error)
    throw python::RunError("cannot load the program: " +
                           toString(std::move(error)));
}

namespace {
/// An object from the compiler, linked into this process.
class Program {
public:
  explicit Program(const nb::bytes &object);
  Program(const Program &) = delete;
  ~Program() {
    if (isLoaded)
      (void)heddleUnload(program);
  }
  void unload() {
    python::require(!std::exchange(isLoaded, false) ||
                    heddleUnload(program) == 0);
  }
  std::vector<int64_t> invoke(std::vector<int64_t> slots, uintptr_t stream);

private:
  std::string reason;
  std::unique_ptr<orc::LLJIT> linker;
  runtime::Program *program = nullptr;
  bool isLoaded = false;
};
} // namespace

Program::Program(const nb::bytes &object) {
  llvm::InitializeNativeTarget();
  check(orc::LLJITBuilder()
            .setPlatformSetUp(orc::setUpInactivePlatform)
            .create()
            .moveInto(linker));
  linker->getExecutionSession().setErrorReporter(
      [this](llvm::Error error) { reason = toString(std::move(error)); });
  orc::SymbolMap known;
  for (auto [name, address] : runtime::getSymbols())
    known[linker->mangleAndIntern(name)] = {orc::ExecutorAddr::fromPtr(address),
                                            llvm::JITSymbolFlags::Exported};
  check(linker->getMainJITDylib().define(orc::absoluteSymbols(known)));
  // Python loads modules privately, so the process's own symbols lack these.
  for (const char *library : {"libgcc_s.so.1", "libm.so.6"}) {
    std::unique_ptr<orc::DynamicLibrarySearchGenerator> symbols;
    check(
        orc::DynamicLibrarySearchGenerator::Load(library, 0).moveInto(symbols));
    linker->getMainJITDylib().addGenerator(std::move(symbols));
  }
  check(linker->addObjectFile(
      llvm::MemoryBuffer::getMemBufferCopy({object.c_str(), object.size()})));
  llvm::Expected<orc::ExecutorAddr> address = linker->lookup("heddle_program");
  if (!address) {
    llvm::consumeError(address.takeError());
    check(llvm::createStringError(
        "every function that it calls needs a body: " + reason));
  }
  program = address->toPtr<runtime::Program *>();
}

std::vector<int64_t> Program::invoke(std::vector<int64_t> slots,
                                     uintptr_t stream) {
  isLoaded = true;
  python::FaultScope faults;
  nb::gil_scoped_release unlocked;
  python::require(heddleInvoke(program, slots.data(),
                               reinterpret_cast<void *>(stream)) == 0);
  return slots;
}

void python::bindProgram(nb::module_ &module) {
  nb::class_<Program>(module, "Program")
      .def(nb::init<const nb::bytes &>())
      .def("invoke", &Program::invoke)
      .def("unload", &Program::unload);
}
