#ifndef HEDDLE_LIB_SCHEDULE_EMIT_SOFTMAX_H
#define HEDDLE_LIB_SCHEDULE_EMIT_SOFTMAX_H

#include "Partition/Fusion.h"

namespace heddle {

/// Has each softmax in `fusion` approximate its exponentials and multiply by a
/// reciprocal. Its sum is at least 1, so finite scores give finite results.
void relaxSoftmax(Fusion &fusion);

} // namespace heddle

#endif // HEDDLE_LIB_SCHEDULE_EMIT_SOFTMAX_H
