#include "Job.h"
#include "heddle/Codegen/Object.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace heddle;

static Status toStatus(LogicalResult result) {
  return succeeded(result) ? Status::Done : Status::Refused;
}

Status heddle::mapCommand(Job &job) {
  if (failed(job.load(/*needsInputs=*/false)) || failed(job.map()))
    return Status::Refused;
  auto print = [&](raw_ostream &out) {
    job.program->print(out, OpPrintingFlags().assumeVerified());
  };
  return toStatus(report(writeFiles(OutputFile{job.options.output, print})));
}

/// `contents` must outlive the result.
template <typename T>
static OutputFile makeFile(StringRef path, const T &contents) {
  return {path.str(), [&](raw_ostream &out) { out << contents; }};
}

static LogicalResult writeObject(const Job &job, CompiledProgram &program,
                                 bool forCpu) {
  const Options &options = job.options;
  SmallString<128> header(options.output);
  llvm::sys::path::replace_extension(header, "h");
  bool isSpecial = false;
  (void)llvm::sys::fs::is_other(options.output, isSpecial);
  if (options.output == "-" || header == options.output || isSpecial)
    return report("an object needs a file, beside which its header goes; give "
                  "-o NAME.o");
  if (failed(job.protectSources(header)))
    return failure();
  std::string symbol =
      options.symbol.empty() ? "heddle_" + job.entry : options.symbol;
  llvm::Expected<std::string> object = emitObject(program, symbol);
  if (!object)
    return report(object.takeError());
  std::string declaration = emitHeader(program.signature, symbol, forCpu);
  return report(writeFiles(
      {makeFile(options.output, *object), makeFile(header, declaration)}));
}

static LogicalResult checkEmit(Emit emit, const CompileOptions &settings) {
  if (emit == Emit::Llvm)
    return success();
  if (settings.forCpu)
    return emit == Emit::Object
               ? success()
               : report("the CPU device has no PTX; use --emit object or "
                        "--emit llvm");
  if (settings.target->vendor == Vendor::Amd && emit != Emit::Isa)
    return report("code for " + settings.target->name +
                  " is emitted as assembly; use --emit isa or --emit llvm");
  return success();
}

static LogicalResult compileAndWrite(Job &job) {
  const Options &options = job.options;
  if (failed(job.protectSources(options.output)) ||
      failed(job.load(/*needsInputs=*/false)))
    return failure();
  CompileOptions settings = job.getCompileOptions();
  settings.forCpu = options.device == DeviceChoice::Cpu;
  if (failed(checkEmit(options.emit, settings)) || failed(job.map()))
    return failure();
  std::optional<CompiledProgram> program = job.compile(settings);
  if (!program)
    return failure();
  auto write = [&](const auto &contents) {
    return report(writeFiles(makeFile(options.output, contents)));
  };
  switch (options.emit) {
  case Emit::Isa:
  case Emit::Ptx:
    return write(program->assembly);
  case Emit::Llvm:
    return write(*(settings.forCpu ? program->host : program->device));
  case Emit::Object:
    return writeObject(job, *program, settings.forCpu);
  case Emit::Cubin:
    llvm::Expected<Cubin> cubin = assemble(program->assembly, *job.target);
    return cubin ? write(cubin->bytes) : report(cubin.takeError());
  }
  llvm_unreachable("all outputs are handled");
}

Status heddle::compileCommand(Job &job) {
  return toStatus(compileAndWrite(job));
}
