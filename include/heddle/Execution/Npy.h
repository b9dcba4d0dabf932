// NumPy's .npy files, in format versions 1 to 3.

#ifndef HEDDLE_EXECUTION_NPY_H
#define HEDDLE_EXECUTION_NPY_H

#include "heddle/Execution/Array.h"

namespace heddle {

/// A file's header, and a view of its data.
struct NpyFile {
  /// 'b', 'i', 'u' or 'f'.
  char kind = 'f';
  int64_t itemBytes = 0;
  bool isBigEndian = false, isFortranOrder = false;
  llvm::SmallVector<int64_t> shape;
  llvm::StringRef data;
  /// Set for a tensor of another kind of file, which can hold bf16 itself.
  bool isBfloat = false;

  /// Checks that `contents` is a whole file of numbers.
  static llvm::Expected<NpyFile> parse(llvm::StringRef contents);

  /// NumPy's name for the type, such as "float32".
  std::string getTypeName() const;
  /// Whether it holds `element`s. NumPy has no bf16, so float32 stands for it.
  bool holds(mlir::Type element) const;
  llvm::Expected<Array> read(mlir::Type element) const;
};

void writeNpy(const Array &array, llvm::raw_ostream &out);

} // namespace heddle

#endif // HEDDLE_EXECUTION_NPY_H
