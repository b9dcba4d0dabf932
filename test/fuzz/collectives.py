"""Statements in a block loop with ops that several threads must run together."""

from fuzz.buffers import drain, reserve
from fuzz.choices import Choices
from fuzz.loops import sweep
from fuzz.scope import Scope
from fuzz.spans import WORKGROUP, Memref, Span
from fuzz.statements import update
from fuzz.writer import Index

MATRIX = '!gpu.mma_matrix<16x16xf32, "COp">'


def barrier(scope: Scope, node: Choices) -> None:
    scope.out.note("barrier by hand")
    scope.out.line(node.pick("op", ["gpu.barrier", "nvvm.barrier", "nvvm.barrier0"]))


def async_copy(scope: Scope, node: Choices) -> None:
    out, home = scope.out, scope.owned[scope.pick_owned(node)]
    size = min(home.size, node.pick("size", [1, 32, 50, 128]))
    if not reserve(scope, size):
        return update(scope, node)
    out.note("asynchronous copy")
    plain, shared = Memref("", size).type, Memref("", size, WORKGROUP).type
    source = out.argument(plain + " {llvm.noalias}", f"{size}xi32")
    tile = out.value(f"memref.alloc() : {shared}")
    with sweep(scope, node.part("first"), [Index(size)]) as (number,):
        at = out.index(number)
        out.value(f"nvgpu.device_async_copy {source}[{at}], {tile}[{at}], 1 : {plain} to {shared}")
    out.line(f"nvgpu.device_async_wait {out.value('nvgpu.device_async_create_group')}")
    drain(scope, node.part("last"), Span.whole(Memref(tile, size, WORKGROUP)), home)


def matrix(scope: Scope, node: Choices) -> None:
    """A warp loads a tile that threads wrote, and stores it by columns."""
    out, home, schedule = scope.out, scope.owned[scope.pick_owned(node)], scope.schedule
    threads = scope.kernel.threads
    if schedule.warp_size != 32 or (threads or 32) < 32 or not reserve(scope, 600):
        return update(scope, node)
    out.note("matrix op")
    type_ = f"memref<256xf32{WORKGROUP}>"
    rows, columns = (out.value(f"memref.alloc() : {type_}") for _ in range(2))
    with sweep(scope, node.part("first"), [Index(256)]) as (number,):
        value = home.load(out, out.apply("mod", number, home.size))
        value = out.value(f"arith.andi {value}, {out.constant(255, 'i32')} : i32")
        value = out.value(f"arith.sitofp {value} : i32 to f32")
        out.line(f"memref.store {value}, {rows}[{out.index(number)}] : {type_}")
    first = f"[{out.constant(0)}] {{leadDimension = 16 : index"
    with out.region(f"scf.forall ({out.name()}) in (1)", "{mapping = [#gpu.warp<linear_dim_0>]}"):
        held = out.value(f"gpu.subgroup_mma_load_matrix {rows}{first}}} : {type_} -> {MATRIX}")
        store = f"gpu.subgroup_mma_store_matrix {held}, {columns}{first}, transpose}}"
        out.line(f"{store} : {MATRIX}, {type_}")
    with sweep(scope, node.part("last"), [Index(min(home.size, 256))]) as (number,):
        value = out.value(f"memref.load {columns}[{out.index(number)}] : {type_}")
        home.update(out, number, out.value(f"arith.fptosi {value} : f32 to i32"))
