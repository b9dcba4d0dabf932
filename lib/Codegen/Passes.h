#ifndef HEDDLE_LIB_CODEGEN_PASSES_H
#define HEDDLE_LIB_CODEGEN_PASSES_H

#include "heddle/Codegen/Compile.h"

namespace heddle {

/// Lets `heddle-opt` run each stage of `compile` by itself.
void registerCodegenPasses();

} // namespace heddle

#endif // HEDDLE_LIB_CODEGEN_PASSES_H
