// Whatever parses as a .npy file must be readable, and survive being written.

#include "heddle/Execution/Npy.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace heddle;

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer names it.
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  static MLIRContext context(MLIRContext::Threading::DISABLED);
  std::optional<NpyFile> file =
      llvm::expectedToOptional(NpyFile::parse({data, size}));
  if (!file)
    return 0;
  Builder types(&context);
  for (Type element : SmallVector<Type>{
           types.getI1Type(), types.getI8Type(), types.getI16Type(),
           types.getI32Type(), types.getIndexType(), types.getF16Type(),
           types.getBF16Type(), types.getF32Type(), types.getF64Type()}) {
    std::optional<Array> array;
    if (!file->holds(element) ||
        !(array = llvm::expectedToOptional(file->read(element))))
      continue;
    std::string bytes;
    llvm::raw_string_ostream out(bytes);
    writeNpy(*array, out);
    std::optional<NpyFile> copy =
        llvm::expectedToOptional(NpyFile::parse(bytes));
    if (!copy || copy->shape != array->shape ||
        llvm::expectedToOptional(copy->read(element)).value().bytes !=
            array->bytes)
      std::abort();
  }
  return 0;
}
