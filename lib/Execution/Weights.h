// Files in the safetensors format.

#ifndef HEDDLE_LIB_EXECUTION_WEIGHTS_H
#define HEDDLE_LIB_EXECUTION_WEIGHTS_H

#include "heddle/Execution/Npy.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"

namespace heddle {

class Weights {
public:
  /// Reads only the header of `contents`.
  static llvm::Expected<Weights>
  parse(std::shared_ptr<llvm::MemoryBuffer> contents);

  /// A view of the tensor called `name`, or what is wrong with it.
  llvm::Expected<NpyFile> find(llvm::StringRef name) const;

  std::shared_ptr<llvm::MemoryBuffer> contents;

private:
  llvm::json::Object header;
  llvm::StringRef data;
};

} // namespace heddle

#endif // HEDDLE_LIB_EXECUTION_WEIGHTS_H
