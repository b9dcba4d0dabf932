#ifndef HEDDLE_LIB_CHECK_COMPARE_H
#define HEDDLE_LIB_CHECK_COMPARE_H

#include "heddle/Execution/Check.h"

namespace heddle {

/// The elements at which `actual` does not match `expected`, which has the same
/// type and shape: exactly for integers, and within the tolerance for floats.
std::vector<int64_t> findDifferences(const Array &expected, const Array &actual,
                                     const CheckOptions &options);

/// The rtol of the narrowest type to which the kernels of `mapped` round a
/// value that the original does not, or 0.
double findLeastRtol(mlir::ModuleOp mapped);

} // namespace heddle

#endif // HEDDLE_LIB_CHECK_COMPARE_H
