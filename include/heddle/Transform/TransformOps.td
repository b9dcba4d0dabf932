#ifndef HEDDLE_TRANSFORM_TRANSFORMOPS_TD
#define HEDDLE_TRANSFORM_TRANSFORMOPS_TD

include "mlir/Dialect/Transform/IR/TransformDialect.td"
include "mlir/Dialect/Transform/Interfaces/TransformInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Heddle_MapOp<string mnemonic, dag options, string clauses>
    : Op<Transform_Dialect, "heddle." # mnemonic,
         [DeclareOpInterfaceMethods<TransformOpInterface>,
          DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let arguments = !con((ins TransformHandleTypeInterface:$root), options,
                       (ins OptionalAttr<StrAttr>:$target));
  let results = (outs TransformHandleTypeInterface:$launches);
  let assemblyFormat = "$root oilist(" # clauses # [{ | `target` `=` $target)
    attr-dict `:` functional-type($root, $launches)}];
}

defvar GridOptions = (ins UnitAttr:$generate_gpu_launch,
                          OptionalAttr<DenseI64ArrayAttr>:$grid_dims);
defvar GridClauses = [{
  `generate_gpu_launch` $generate_gpu_launch | `grid_dims` `=` custom<Sizes>($grid_dims)}];

defvar BlockOptions = (ins OptionalAttr<DenseI64ArrayAttr>:$block_dims,
                           OptionalAttr<DenseI64ArrayAttr>:$warp_dims,
                           OptionalAttr<DenseI64ArrayAttr>:$linear_dims,
                           OptionalAttr<BoolAttr>:$sync_after_distribute,
                           OptionalAttr<I64Attr>:$warp_size,
                           UnitAttr:$keep_barriers, UnitAttr:$unguarded);
defvar BlockClauses = [{
  `block_dims` `=` custom<Sizes>($block_dims) | `warp_dims` `=` custom<Sizes>($warp_dims)
  | `linear_dims` `=` custom<Sizes>($linear_dims)
  | `sync_after_distribute` `=` $sync_after_distribute
  | `warp_size` `=` $warp_size | `keep_barriers` $keep_barriers
  | `unguarded` $unguarded}];

def HeddleMapForallToBlocksOp
    : Heddle_MapOp<"map_forall_to_blocks", GridOptions, GridClauses> {
  let summary = "Maps the `#gpu.block` loops of each kernel to its grid";
  let description = [{
    The operand names `gpu.launch` ops. With `generate_gpu_launch` it may also
    name loops, or ops that hold them: each outermost loop outside a launch gets
    a launch of one thread. The grid is `grid_dims`, or else is inferred from
    the trip counts. Loops of finer levels are left in place. `target` names
    the GPU whose limits apply, `"sm_80"` by default.

    The result names the launches. The operand is not consumed, and handles to
    ops inside the loops stay valid; a handle to a mapped loop becomes empty.
    A refusal is a silenceable failure, and changes nothing.
  }];
}

def HeddleMapNestedForallToThreadsOp
    : Heddle_MapOp<"map_nested_forall_to_threads", BlockOptions, BlockClauses> {
  let summary = "Maps the warpgroup, warp, thread and lane loops of launches";
  let description = [{
    The operand names `gpu.launch` ops with no block loops left. The block is
    `block_dims`, or else is inferred. Code between loops runs once, buffers
    become workgroup or private memory, and barriers follow from hazards.

    - `warp_dims`, `linear_dims`: the bases, fastest first, in which the linear
      warp and thread ids are split.
    - `warp_size`: the threads that a warp loop gives each iteration; the
      target's by default.
    - `sync_after_distribute = false`: leaves the program's own hazards to the
      user. Barriers for broadcasts and for reuse of buffers stay.
    - `keep_barriers`: puts a barrier after every loop.
    - `unguarded`: lets every thread run the code between loops.

    Handles and failures are as for `map_forall_to_blocks`.
  }];
}

def HeddleMapForallOp
    : Heddle_MapOp<"map_forall", !con(GridOptions, BlockOptions),
                   !strconcat(GridClauses, " | ", BlockClauses)> {
  let summary = "Maps all levels of each kernel at once";
  let description = [{
    Does the work of `map_forall_to_blocks` and `map_nested_forall_to_threads`,
    with the options of both, and also takes `#heddle.global` loops.
  }];
}

def HeddleScheduleOp : Op<Transform_Dialect, "heddle.schedule",
    [DeclareOpInterfaceMethods<TransformOpInterface>,
     DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Gives linalg ops and unmapped parallel loops a schedule";
  let description = [{
    Does the work of `--heddle-schedule` on each module or function that the
    operand names. Tensors are bufferized, which only a module can be. The
    operand is consumed, and the result names the same ops, ready for
    `map_forall generate_gpu_launch`.
  }];
  let arguments = (ins TransformHandleTypeInterface:$root,
                       OptionalAttr<StrAttr>:$target);
  let results = (outs TransformHandleTypeInterface:$scheduled);
  let assemblyFormat = [{
    $root (`target` `=` $target^)? attr-dict `:` functional-type($root, $scheduled)
  }];
}

def HeddleDistributeOp : Op<Transform_Dialect, "heddle.distribute",
    [DeclareOpInterfaceMethods<TransformOpInterface>,
     DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Spreads the work in block loops over their threads";
  let description = [{
    Does the work of `--heddle-distribute` on the block loops that the operand
    names or holds. The block is `block_dims`, or else Heddle chooses it; give
    the mapping the same. The operand is not consumed, but handles to the ops in
    the loops become empty. The result names the operand's ops, and any second
    versions of loops, for operands that turn out not to be aligned.
  }];
  let arguments = (ins TransformHandleTypeInterface:$root,
                       OptionalAttr<DenseI64ArrayAttr>:$block_dims,
                       OptionalAttr<StrAttr>:$target);
  let results = (outs TransformHandleTypeInterface:$distributed);
  let assemblyFormat = [{
    $root oilist(`block_dims` `=` custom<Sizes>($block_dims) | `target` `=` $target)
    attr-dict `:` functional-type($root, $distributed)
  }];
}

#endif // HEDDLE_TRANSFORM_TRANSFORMOPS_TD
