#ifndef HEDDLE_LIB_DRIVER_CHECKOUTPUT_H
#define HEDDLE_LIB_DRIVER_CHECKOUTPUT_H

#include "heddle/Execution/Check.h"
#include "llvm/Support/JSON.h"

namespace heddle {

/// Text that may hold any bytes.
llvm::json::Value toJson(llvm::StringRef text);

/// An object with the `file` and `line` of `loc`, or nulls.
llvm::json::Object toJson(mlir::Location loc);

llvm::json::Object toJson(const KernelCounts &kernel, const Target &target);
llvm::json::Object toJson(const CheckReport &report, const Target &target);

/// Prints a table of `kernel`'s counts, line by line.
void printCounts(const KernelCounts &kernel, const Target &target,
                 llvm::raw_ostream &out);

} // namespace heddle

#endif // HEDDLE_LIB_DRIVER_CHECKOUTPUT_H
