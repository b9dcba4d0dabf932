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

def HeddleSchedule : Pass<"heddle-schedule", "::mlir::ModuleOp"> {
  let summary = "Turn linalg and unmapped parallel loops into mapped scf.forall";
  let description = [{
    Fuses and bufferizes the module, and picks tiles and mappings for the host's
    linalg ops, `scf.parallel` loops and `scf.forall` loops without a mapping.
    Reductions may be reassociated. Run `--heddle-map` afterwards.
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
