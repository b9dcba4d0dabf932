#ifndef HEDDLE_TRANSFORM_PASSES_TD
#define HEDDLE_TRANSFORM_PASSES_TD

include "mlir/Pass/PassBase.td"

def HeddleMap : Pass<"heddle-map"> {
  let summary = "Map every scf.forall nest to a GPU launch";
  let description = [{
    Does what `transform.heddle.map_forall generate_gpu_launch` does, on every
    function, with all sizes inferred. Loops must be bufferized and have
    mappings. If one nest is refused, the pass fails and changes nothing.
  }];
  let options = [
    Option<"target", "target", "std::string", [{"sm_80"}],
           "The GPU whose limits apply">
  ];
  let statistics = [
    Statistic<"numKernels", "kernels", "Kernels mapped">,
    Statistic<"numLoops", "loops", "Loops mapped">,
    Statistic<"numBarriers", "barriers", "Barriers of whole blocks placed">,
    Statistic<"numWarpSyncs", "warp-syncs", "Warp syncs placed">,
    Statistic<"numWorkgroupBytes", "workgroup-bytes",
              "Bytes of workgroup memory added">
  ];
}

def HeddlePrepare : Pass<"heddle-prepare", "::mlir::ModuleOp"> {
  let summary = "Inline, fold constants and drop unused results";
  let description = [{
    The first stage of an automatic schedule. It leaves each of the host's
    `linalg` ops on tensors as a `linalg.generic` with an output of its own.
  }];
  let options = [
    Option<"reassociate", "reassociate", "bool", "true",
           "Let later stages change the order of sums and products of floats">,
    Option<"tf32", "allow-tf32", "bool", "false",
           "Let tensor cores round the operands of f32 products to tf32">
  ];
}

def HeddlePartition : Pass<"heddle-partition", "::mlir::ModuleOp"> {
  let summary = "Cut the host's parallel work into kernel functions";
  let description = [{
    Fuses and bufferizes the output of `--heddle-prepare`. Each kernel becomes a
    private function marked `heddle.kernel`, which holds `linalg` ops or one
    `scf.parallel`, and the host calls it.
  }];
  let options = [
    Option<"target", "target", "std::string", [{"sm_80"}],
           "The GPU to schedule for">,
    Option<"merge", "merge", "bool", "true",
           "Keep one of each set of equal kernels">
  ];
}

def HeddleApplyTuning : Pass<"heddle-apply-tuning", "::mlir::ModuleOp"> {
  let summary = "Configure kernels as a tuning file says";
  let description = [{
    Comes between `--heddle-partition` and `--heddle-configure`. A kernel that
    has a `heddle.config` keeps it. Entries that do not apply get a remark.
  }];
  let options = [
    Option<"file", "file", "std::string", "", "What `heddle tune` wrote">,
    Option<"target", "target", "std::string", "\"sm_80\"", "The GPU">,
    Option<"card", "card", "std::string", "",
           "The name of the card, if only its entries are to count">
  ];
}

def HeddleConfigure : Pass<"heddle-configure", "::mlir::ModuleOp"> {
  let summary = "Give each kernel function its #heddle.config";
  let description = [{
    Completes the configuration that each `heddle.kernel` function has, or chooses
    one. It fails, with the reason, on one that cannot be built.
  }];
  let options = [
    Option<"candidate", "candidate", "unsigned", "0",
           "Choose each kernel's candidate of this number, counting round">,
    Option<"target", "target", "std::string", [{"sm_80"}],
           "The GPU to schedule for">
  ];
}

def HeddleScheduleKernels : Pass<"heddle-schedule-kernels", "::mlir::ModuleOp"> {
  let summary = "Build each kernel function's work as mapped scf.forall";
  let description = [{
    Obeys the `heddle.config` of each `heddle.kernel` function, on all cores.
  }];
  let options = [
    Option<"target", "target", "std::string", [{"sm_80"}],
           "The GPU to schedule for">
  ];
}

def HeddleInlineKernels : Pass<"heddle-inline-kernels", "::mlir::ModuleOp"> {
  let summary = "Inline the kernel functions that have one caller";
  let description = [{
    The others become plain `no_inline` functions, each of which is mapped and
    compiled once.
  }];
  let options = [Option<"all", "all", "bool", "false", "Inline them all">];
}

def HeddleDistribute : Pass<"heddle-distribute", "::mlir::ModuleOp"> {
  let summary = "Spread the work in each block loop over its threads";
  let description = [{
    Takes the `linalg` ops, copies and unmapped parallel loops that stand directly
    in a bufferized block loop; see [tile programs](tiles.md). Run `--heddle-map`
    afterwards. That does this by itself only for an automatic schedule's loops.
  }];
  let options = [
    Option<"target", "target", "std::string", [{"sm_80"}],
           "The GPU to distribute for">
  ];
}

def HeddleApplySchedule : Pass<"heddle-apply-schedule", "::mlir::ModuleOp"> {
  let summary = "Apply the module's own schedule, and remove it";
  let description = [{
    Runs `@__transform_main` with upstream's mapping ops replaced by Heddle's,
    bufferizes, and maps what the schedule left inside launches. Tiles are
    distributed just before the mapping ops that end the schedule.
  }];
  let options = [
    Option<"target", "target", "std::string", [{"sm_80"}],
           "The GPU for each mapping op that names none">,
    Option<"reassociate", "reassociate", "bool", "true", "As in --heddle-prepare">,
    Option<"tf32", "allow-tf32", "bool", "false", "As in --heddle-prepare">
  ];
}

def HeddleFinishMapping : Pass<"heddle-finish-mapping", "::mlir::ModuleOp"> {
  let summary = "Leave mapped kernels as stock MLIR can lower them";
  let description = [{
    Turns each `memref.copy` in a launch into a `linalg.copy`.
  }];
}

def HeddleVerifyKernels : Pass<"heddle-verify-kernels", "::mlir::ModuleOp"> {
  let summary = "Prove that mapping has split no warp or block at an op that needs it whole";
  let description = [{
    Works from the IR alone, so it also catches what a later step of a schedule
    put under a guard. It knows the branches and loops that mapping made by their
    locations. It also checks that each launch's memory fits the target.
  }];
  let options = [
    Option<"target", "target", "std::string", "\"sm_80\"", "The GPU">
  ];
}

def HeddleSchedule : Pass<"heddle-schedule", "::mlir::ModuleOp"> {
  let summary = "Turn linalg and unmapped parallel loops into mapped scf.forall";
  let description = [{
    Fuses and bufferizes the module, and picks tiles and mappings for the host's
    linalg ops, `scf.parallel` loops and `scf.forall` loops without a mapping.
    Reductions may be reassociated. It runs `--heddle-prepare` to
    `--heddle-inline-kernels=all` in turn. Run `--heddle-map` afterwards.
  }];
  let options = [
    Option<"target", "target", "std::string", [{"sm_80"}],
           "The GPU to schedule for">
  ];
}

def HeddleAdoptSchedule : Pass<"heddle-adopt-schedule"> {
  let summary = "Run upstream's GPU mapping transform ops through Heddle";
  let description = [{
    Replaces `transform.gpu.map_forall_to_blocks` and
    `transform.gpu.map_nested_forall_to_threads` by Heddle's ops with the same
    options. Run it before `transform-interpreter`.
  }];
  let options = [
    Option<"target", "target", "std::string", "",
           "The GPU for each mapping op that names none">
  ];
}

#endif // HEDDLE_TRANSFORM_PASSES_TD
