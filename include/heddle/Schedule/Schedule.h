// Automatic schedules: from linalg and unmapped loops to mapped `scf.forall`.

#ifndef HEDDLE_SCHEDULE_SCHEDULE_H
#define HEDDLE_SCHEDULE_SCHEDULE_H

#include "heddle/Target/Target.h"
#include "mlir/IR/Operation.h"

namespace heddle {

/// Whether `root` holds anything that `scheduleBuffers` would take, once its
/// tensors are buffers.
bool needsSchedule(mlir::Operation *root);

/// Fuses chains of elementwise linalg ops on tensors into their consumers.
void fuseTensorOps(mlir::Operation *root);

/// Turns the host's linalg ops, `scf.parallel` and unmapped `scf.forall` in
/// bufferized code into mapped loops. What cannot run in parallel stays on the
/// host, with a warning. Products get loops that suit any block, which are
/// slower than those of `mapProgram` and of the passes.
void scheduleBuffers(mlir::Operation *root, const Target &target);

/// The dialects that scheduling makes ops of.
void getScheduleDialects(mlir::DialectRegistry &registry);

} // namespace heddle

#endif // HEDDLE_SCHEDULE_SCHEDULE_H
