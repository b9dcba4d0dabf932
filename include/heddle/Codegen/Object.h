#ifndef HEDDLE_CODEGEN_OBJECT_H
#define HEDDLE_CODEGEN_OBJECT_H

#include "heddle/Codegen/Compile.h"

namespace heddle {

/// A host object that defines the C function `symbol`, and `symbol_unload`.
llvm::Expected<std::string> emitObject(CompiledProgram &program,
                                       llvm::StringRef symbol);

/// A host object that defines `kProgramSymbol`, for `heddleInvoke`.
llvm::Expected<std::string> emitProgram(CompiledProgram &program);

/// The C header that declares the function of `emitObject`.
std::string emitHeader(const Signature &signature, llvm::StringRef symbol,
                       bool forCpu);

struct Cubin {
  std::string bytes;
  /// What `ptxas -v` said.
  std::string log;
};

/// Assembles `ptx` with the CUDA toolkit's `ptxas`.
llvm::Expected<Cubin> assemble(llvm::StringRef ptx, const Target &target);

} // namespace heddle

#endif // HEDDLE_CODEGEN_OBJECT_H
