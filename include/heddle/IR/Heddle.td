#ifndef HEDDLE_IR_HEDDLE_TD
#define HEDDLE_IR_HEDDLE_TD

include "mlir/Dialect/SCF/IR/DeviceMappingInterface.td"
include "mlir/Dialect/Vector/IR/VectorAttributes.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferIntRangeInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Heddle_Dialect : Dialect {
  let name = "heddle";
  let cppNamespace = "::heddle";
  let summary = "What mapped loops need beyond the `gpu` dialect";
  let description = [{
    Mapping removes everything in this dialect, so its output holds only
    upstream dialects.

    `heddle.min_blocks = N` on a kernel's outermost mapped loop asks that `N`
    blocks fit on a core at once, which limits each thread's registers. For
    NVIDIA's targets it becomes `nvvm.minctasm` on the launch.
  }];
  let dependentDialects = ["::mlir::gpu::GPUDialect",
                           "::mlir::vector::VectorDialect"];
  let useDefaultAttributePrinterParser = 1;
}

def Heddle_GlobalMappingAttr : AttrDef<Heddle_Dialect, "GlobalMapping",
    [DeclareAttrInterfaceMethods<DeviceMappingAttrInterface>]> {
  let mnemonic = "global";
  let summary = "Maps a loop dimension to all threads of the grid";
  let description = [{
    Written `#heddle.global<x>`. The worker's id is block id * block size +
    thread id, along `x`, `y` or `z` or at a place `linear_dim_0` to
    `linear_dim_9` of the linear id. No mapped loop may lie inside or around
    such a loop.
  }];
  let parameters = (ins "::mlir::gpu::MappingId":$id);
  let hasCustomAssemblyFormat = 1;
}

def Heddle_ConfigAttr : AttrDef<Heddle_Dialect, "Config"> {
  let mnemonic = "config";
  let summary = "How the automatic schedule builds one kernel";
  let description = [{
    Stands as `heddle.config` on a kernel's function after `--heddle-configure`.
    Write one on a `linalg` op or a parallel loop, and its kernel is built that
    way or refused. Heddle chooses the fields that are left out.
    [Automatic schedules](schedules.md#configurations) says what they mean to
    each strategy.

    ```mlir
    #heddle.config<strategy = "contraction", tile = [32, 64, 16], splits = 4>
    ```
  }];
  let parameters = (ins OptionalParameter<"::mlir::StringAttr">:$strategy,
                        OptionalParameter<"::mlir::DenseI64ArrayAttr">:$tile,
                        OptionalParameter<"std::optional<int64_t>">:$warps,
                        OptionalParameter<"std::optional<int64_t>">:$vector,
                        OptionalParameter<"std::optional<int64_t>">:$stages,
                        OptionalParameter<"std::optional<int64_t>">:$splits);
  let assemblyFormat = "`<` struct(params) `>`";
}

def Heddle_LinearIdOp : Op<Heddle_Dialect, "linear_id", [Pure,
    DeclareOpInterfaceMethods<InferIntRangeInterface, ["inferResultRanges"]>]> {
  let summary = "The thread's linear id in its block";
  let description = [{
    Gives x + block x * (y + block y * z) for the thread that runs it, in the
    launch as it is after mapping. Its range is bounded by the size of the
    block where that is final, and by the largest block of any target elsewhere.

    ```mlir
    %id = heddle.linear_id
    ```
  }];
  let results = (outs Index:$result);
  let assemblyFormat = "attr-dict";
}

def Heddle_ReduceOp : Op<Heddle_Dialect, "reduce", [
    TypesMatchWith<"the result has the buffer's element type", "partials",
        "result", "::llvm::cast<::mlir::MemRefType>($_self).getElementType()">]> {
  let summary = "Combines what the iterations of a mapped loop left in a buffer";
  let description = [{
    Gives `partials[0]` combined with `partials[1]` and so on to the end. The
    kinds are those of `vector.reduction`. Mapping may reassociate floats, in
    the same way in every run.

    If a block, warpgroup or warp allocates the buffer with one element for each
    of its threads, and each thread touches only its own, the buffer lives in
    registers and the op becomes shuffles. Otherwise it becomes a loop.

    ```mlir
    %partials = memref.alloc() : memref<256xf32>
    scf.forall (%t) in (256) {
      %v = memref.load %x[%row, %t] : memref<?x256xf32>
      memref.store %v, %partials[%t] : memref<256xf32>
    } {mapping = [#gpu.thread<x>]}
    %sum = heddle.reduce <add> %partials : memref<256xf32>
    ```
  }];
  let arguments = (ins Vector_CombiningKindAttr:$kind,
      Arg<MemRefRankOf<[AnySignlessIntegerOrIndex, AnyFloat], [1]>,
          "the values to combine", [MemRead]>:$partials);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$kind $partials attr-dict `:` type($partials)";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// Replaces the op by a loop over the buffer.
    void expand(::mlir::RewriterBase &rewriter);
  }];
}

#endif // HEDDLE_IR_HEDDLE_TD
