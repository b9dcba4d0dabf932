#include "Resources.h"
#include "heddle/Codegen/Object.h"

using namespace mlir;
using namespace heddle;

/// The number that ends `text` where `suffix` first follows it.
static std::optional<int64_t> findNumberBefore(StringRef text,
                                               StringRef suffix) {
  int64_t number = 0;
  if (!text.contains(suffix) ||
      text.split(suffix).first.rsplit(' ').second.getAsInteger(10, number))
    return std::nullopt;
  return number;
}

llvm::Expected<std::vector<Resources>>
heddle::findResources(const CompiledProgram &program, const Target &target) {
  std::vector<Resources> all(program.kernels.size());
  if (target.vendor == Vendor::Amd) {
    for (auto [info, own] : llvm::zip(program.kernels, all)) {
      StringRef text = StringRef(program.assembly)
                           .split(".set " + info.name + ".num_vgpr, ")
                           .second;
      if (int64_t registers = 0; !text.consumeInteger(10, registers))
        own.registers = registers;
    }
    return all;
  }
  llvm::Expected<Cubin> cubin = assemble(program.assembly, target);
  if (!cubin)
    return cubin.takeError();
  for (auto [info, own] : llvm::zip(program.kernels, all)) {
    StringRef log = StringRef(cubin->log).split("'" + info.name + "'").second;
    own = {findNumberBefore(log, " registers"),
           findNumberBefore(log, " bytes spill stores")};
  }
  return all;
}
