#ifndef HEDDLE_IR_HEDDLE_TD
#define HEDDLE_IR_HEDDLE_TD

include "mlir/Dialect/SCF/IR/DeviceMappingInterface.td"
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
  }];
  let dependentDialects = ["::mlir::gpu::GPUDialect"];
  let useDefaultAttributePrinterParser = 1;
}

def Heddle_GlobalMappingAttr : AttrDef<Heddle_Dialect, "GlobalMapping",
    [DeclareAttrInterfaceMethods<DeviceMappingAttrInterface>]> {
  let mnemonic = "global";
  let summary = "Maps a loop dimension to all threads of the grid";
  let description = [{
    The worker's id is block id * block size + thread id, along `x`, `y` or `z`
    or at a place `linear_dim_0` to `linear_dim_9` of the linear id. No mapped
    loop may lie inside or around such a loop.
  }];
  let parameters = (ins "::mlir::gpu::MappingId":$id);
  let hasCustomAssemblyFormat = 1;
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

#endif // HEDDLE_IR_HEDDLE_TD
