#ifndef HEDDLE_LIB_MAPPING_DISTRIBUTE_H
#define HEDDLE_LIB_MAPPING_DISTRIBUTE_H

#include "Ids.h"

namespace heddle {

/// Builds the guards and strides that take each worker to its iterations of the
/// scope's loop, replaces the induction variables, and leaves the rewriter
/// where the body goes.
///
/// In lockstep all threads make every pass, and the result tells which of them
/// have an iteration, given `active` around the loop. Null stands for all.
mlir::Value distribute(mlir::RewriterBase &rewriter, Ids &ids,
                       const Scope &scope, mlir::Value active);

} // namespace heddle

#endif // HEDDLE_LIB_MAPPING_DISTRIBUTE_H
