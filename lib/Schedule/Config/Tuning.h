// Tuning files: the configurations that were fastest on some GPU.

#ifndef HEDDLE_LIB_SCHEDULE_CONFIG_TUNING_H
#define HEDDLE_LIB_SCHEDULE_CONFIG_TUNING_H

#include "heddle/Target/Target.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

namespace heddle {

struct Tuning {
  static constexpr int64_t kVersion = 1;

  struct Entry {
    /// What it is for.
    std::string kernel, target, card;
    /// A `#heddle.config`, as text.
    std::string config;
    /// For the reader alone: where the kernel was, and its times.
    std::string place = {};
    double seconds = 0, defaultSeconds = 0;
  };

  static llvm::Expected<Tuning> read(llvm::StringRef path);
  void print(llvm::raw_ostream &out) const;
  /// The entry for the same kernel, target and card, or null.
  Entry *find(const Entry &entry);
  /// Replaces any such.
  void add(const Entry &entry);
  /// Configures the kernel functions that have no configuration yet, and
  /// remarks on the entries that are of no use. An empty `card` stands for any.
  void apply(mlir::ModuleOp program, const Target &target,
             llvm::StringRef card) const;

  std::vector<Entry> entries;
};

/// A digest of all that `kernel` computes, whatever its name and its place.
std::string identifyKernel(mlir::func::FuncOp kernel);

} // namespace heddle

#endif // HEDDLE_LIB_SCHEDULE_CONFIG_TUNING_H
