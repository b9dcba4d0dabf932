#ifndef HEDDLE_LIB_DRIVER_FILES_H
#define HEDDLE_LIB_DRIVER_FILES_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace heddle {

/// Leaves out the byte-order mark.
std::unique_ptr<llvm::MemoryBuffer> copySource(llvm::MemoryBufferRef source);

/// Reads MLIR, without its byte-order mark. "-" is standard input.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
readSource(llvm::StringRef path);

/// Gives back the memory of a mapped source, which is read again if need be.
void dropPages(const llvm::MemoryBuffer &source);

struct OutputFile {
  /// "-" is standard output.
  std::string path;
  std::function<void(llvm::raw_ostream &)> write;
};

/// Replaces the files only once all of them are written in full.
llvm::Error writeFiles(llvm::ArrayRef<OutputFile> files);

} // namespace heddle

#endif // HEDDLE_LIB_DRIVER_FILES_H
