#ifndef HEDDLE_TOOLS_HEDDLE_FILES_H
#define HEDDLE_TOOLS_HEDDLE_FILES_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace heddle {

/// Leaves out the byte-order mark.
std::unique_ptr<llvm::MemoryBuffer> copySource(llvm::MemoryBufferRef source);

/// Reads MLIR, without its byte-order mark. "-" is standard input.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
readSource(llvm::StringRef path);

struct OutputFile {
  /// "-" is standard output.
  std::string path;
  std::function<void(llvm::raw_ostream &)> write;
};

/// Replaces the files only once all of them are written in full.
llvm::Error writeFiles(llvm::ArrayRef<OutputFile> files);

} // namespace heddle

#endif // HEDDLE_TOOLS_HEDDLE_FILES_H
