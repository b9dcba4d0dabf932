#ifndef HEDDLE_EXECUTION_INPUTS_H
#define HEDDLE_EXECUTION_INPUTS_H

#include "heddle/Execution/Npy.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/MemoryBuffer.h"

namespace heddle {

/// The value of one argument, whose data is not read or made until asked for.
struct Input {
  mlir::Type element;
  llvm::SmallVector<int64_t> shape;
  /// A file, or else a scalar, or else random data.
  std::shared_ptr<llvm::MemoryBuffer> contents;
  NpyFile file;
  std::optional<Array> scalar;

  /// Random floats lie in [-1, 1), and random integers in [0, 100).
  llvm::Expected<Array> getArray(uint64_t seed) const;
};

/// Matches `texts` with the arguments of `entry`: one for each, or one for each
/// that is not an array of static shape. A text is a path that ends in `.npy`,
/// a type such as `4x8xf32`, or a number.
llvm::Expected<std::vector<Input>>
resolveInputs(mlir::func::FuncOp entry, llvm::ArrayRef<std::string> texts);

/// Files that give arguments. An empty path gives none.
struct InputFiles {
  /// Holds `argN.npy` for each argument that the weights do not give.
  std::string folder;
  /// In the safetensors format; gives the arguments that have a `heddle.name`.
  std::string weights;
};

/// The same, with `texts` for only the arguments that `files` do not give.
llvm::Expected<std::vector<Input>>
resolveInputs(mlir::func::FuncOp entry, llvm::ArrayRef<std::string> texts,
              const InputFiles &files);

/// Fixes the shapes of `entry`'s arguments as those of `inputs`, and declares
/// them distinct and aligned.
void specialize(mlir::func::FuncOp entry, llvm::ArrayRef<Input> inputs,
                int64_t alignment);

} // namespace heddle

#endif // HEDDLE_EXECUTION_INPUTS_H
