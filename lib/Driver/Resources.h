#ifndef HEDDLE_LIB_DRIVER_RESOURCES_H
#define HEDDLE_LIB_DRIVER_RESOURCES_H

#include "heddle/Codegen/Compile.h"

namespace heddle {

struct Resources {
  std::optional<int64_t> registers, spillBytes;
};

/// What the assembler says of each kernel of `program`.
llvm::Expected<std::vector<Resources>>
findResources(const CompiledProgram &program, const Target &target);

} // namespace heddle

#endif // HEDDLE_LIB_DRIVER_RESOURCES_H
