// What the `heddle` command does to a whole program.

#ifndef HEDDLE_TRANSFORM_PROGRAM_H
#define HEDDLE_TRANSFORM_PROGRAM_H

#include "heddle/Target/Target.h"
#include "mlir/IR/BuiltinOps.h"

namespace heddle {

/// Moves the transform ops out of `program`, into a module of their own. Null
/// if there are none.
mlir::OwningOpRef<mlir::ModuleOp> takeSchedule(mlir::ModuleOp program);

/// Whether `program` is mapped and `schedule` no longer applies to it, as in
/// the output of MLIR's interpreter, which keeps the schedule. Changes neither.
bool isAlreadyApplied(mlir::ModuleOp schedule, mlir::ModuleOp program,
                      const Target &target);
bool isAlreadyApplied(mlir::ModuleOp schedule, mlir::ModuleOp program);

/// Turns all tensors into buffers with the default layout. Arguments and
/// results keep their order, and public tensor arguments become `llvm.noalias`.
mlir::LogicalResult bufferize(mlir::ModuleOp program);

/// Bufferizes `program`, and gives its unmapped parallel work mapped loops.
mlir::LogicalResult scheduleProgram(mlir::ModuleOp program,
                                    const Target &target);

/// Applies `schedule` or, if that is null, an automatic one. The result
/// is bufferized, and its launches hold nothing left to map.
mlir::LogicalResult mapProgram(mlir::ModuleOp program, mlir::ModuleOp schedule,
                               const Target &target);

} // namespace heddle

#endif // HEDDLE_TRANSFORM_PROGRAM_H
