#include "Job.h"
#include "heddle/Codegen/Object.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace heddle;

static Status toStatus(LogicalResult result) {
  return succeeded(result) ? Status::Done : Status::Refused;
}

Status heddle::mapCommand(Job &job) {
  if (failed(job.load(/*needsInputs=*/false)) || failed(job.map()))
    return Status::Refused;
  return toStatus(writeFile(job.options.output, [&](raw_ostream &out) {
    job.program->print(out, OpPrintingFlags().assumeVerified());
  }));
}

static LogicalResult writeText(StringRef path, StringRef text) {
  return writeFile(path, [&](raw_ostream &out) { out << text; });
}

static LogicalResult writeObject(const Job &job, CompiledProgram &program,
                                 bool forCpu) {
  const Options &options = job.options;
  SmallString<128> header(options.output);
  llvm::sys::path::replace_extension(header, "h");
  if (options.output == "-" || header == options.output)
    return report("an object needs a file, beside which its header goes; give "
                  "-o NAME.o");
  std::string symbol =
      options.symbol.empty() ? "heddle_" + job.entry : options.symbol;
  llvm::Expected<std::string> object = emitObject(program, symbol);
  if (!object)
    return report(object.takeError());
  return success(succeeded(writeText(options.output, *object)) &&
                 succeeded(writeText(
                     header, emitHeader(program.signature, symbol, forCpu))));
}

static LogicalResult compileAndWrite(Job &job) {
  const Options &options = job.options;
  CompileOptions settings = job.getCompileOptions();
  settings.forCpu = options.device == DeviceChoice::Cpu;
  if (settings.forCpu &&
      (options.emit == Emit::Ptx || options.emit == Emit::Cubin))
    return report(
        "the CPU device has no PTX; use --emit object or --emit llvm");
  if (failed(job.load(/*needsInputs=*/false)) || failed(job.map()))
    return failure();
  settings.target = job.target;
  std::optional<CompiledProgram> program =
      compile(*job.program, job.entry, settings);
  if (!program)
    return failure();
  switch (options.emit) {
  case Emit::Ptx:
    return writeText(options.output, program->ptx);
  case Emit::Llvm:
    return writeFile(options.output, [&](raw_ostream &out) {
      out << *(settings.forCpu ? program->host : program->device);
    });
  case Emit::Object:
    return writeObject(job, *program, settings.forCpu);
  case Emit::Cubin:
    llvm::Expected<Cubin> cubin = assemble(program->ptx, *job.target);
    return cubin ? writeText(options.output, cubin->bytes)
                 : report(cubin.takeError());
  }
  llvm_unreachable("all outputs are handled");
}

Status heddle::compileCommand(Job &job) {
  return toStatus(compileAndWrite(job));
}
