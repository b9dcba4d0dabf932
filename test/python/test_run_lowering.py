"""`heddle run` on ops that MLIR's own lowerings miss, and on what must be refused instead."""

import re

import numpy as np
import pytest
from running import GLOBAL, by_hand, elementwise, floats, same, schedule

from scripts import tools


def assert_assembles(run):
    """The last program also compiles for a GPU. Gives its PTX."""
    ptx = run.folder / "kernel.ptx"
    tools.heddle("compile", run.source, "-o", ptx)
    tools.ptxas(ptx)
    return ptx.read_text()


def into_total(element, atomic):
    return f"""func.func @main(%a: memref<300x{element}>, %total: memref<{element}>) {{
      scf.forall (%i) in (300) {{
        %v = memref.load %a[%i] : memref<300x{element}>
        {atomic}
      }} {GLOBAL}
      return
    }}"""


@pytest.mark.parametrize(
    ("kind", "element", "dtype"),
    [("muli", "i32", np.int32), ("mulf", "f32", np.float32), ("mulf", "f64", np.float64)],
)
def test_atomic_product(run, kind, element, dtype):
    a = np.ones(300, dtype)
    a[::43] = [2, -3, 5, 7, 2, 3, 11]
    atomic = f"memref.atomic_rmw {kind} %v, %total[] : ({element}, memref<{element}>) -> {element}"
    same(run(into_total(element, atomic), a, np.array(3, dtype))["arg1"], dtype(3 * a.prod()))
    assert "atom" in assert_assembles(run)


def test_generic_atomic_on_floats(run):
    atomic = """memref.generic_atomic_rmw %total[] : memref<f32> {
      ^bb0(%old: f32):
        %new = arith.subf %old, %v : f32
        memref.atomic_yield %new : f32
    }"""
    a = np.arange(300, dtype=np.float32)
    same(run(into_total("f32", atomic), a, np.array(5, np.float32))["arg1"], 5 - a.sum())
    assert "atom" in assert_assembles(run)


def test_vectors_of_two_dimensions(run):
    program = f"""func.func @main(%a: memref<8x6xf32>, %b: memref<8x5xf32>) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      scf.forall (%i) = (0) to (8) step (2) {{
        %v = vector.load %a[%i, %c1] : memref<8x6xf32>, vector<2x4xf32>
        vector.store %v, %b[%i, %c0] : memref<8x5xf32>, vector<2x4xf32>
      }} {GLOBAL}
      return
    }}"""
    a, b = floats(8, 6), floats(8, 5)
    same(run(program, a, b)["arg1"], np.hstack([a[:, 1:5], b[:, 4:]]))


def test_reshape(run):
    program = f"""func.func @main(%a: memref<?xindex>, %shape: memref<2xindex>) {{
      %m = memref.reshape %a(%shape) : (memref<?xindex>, memref<2xindex>) -> memref<?x?xindex>
      scf.forall (%i) in (3) {{
        memref.store %i, %m[%i, %i] : memref<?x?xindex>
      }} {GLOBAL}
      return
    }}"""
    expected = np.full((3, 4), 9)
    np.fill_diagonal(expected, [0, 1, 2])
    same(run(program, np.full(12, 9), np.array([3, 4]))["arg0"], expected.ravel())


@pytest.mark.parametrize(
    ("steps", "flags"),
    [("", []), ("", ["--in-order"]), (schedule(), [])],
    ids=["automatic", "in order", "own schedule"],
)
def test_arith_on_tensors(run, steps, flags):
    program = """func.func @main(%a: tensor<70xf32>, %b: tensor<70xf32>) -> tensor<70xf32> {
      %sum = arith.addf %a, %b : tensor<70xf32>
      %r = math.absf %sum : tensor<70xf32>
      return %r : tensor<70xf32>
    }"""
    a, b = floats(2, 70)
    same(run(program + steps, a, b, flags=flags)["result0"], abs(a + b))
    assert ("launch:" in run.result.stdout) == (not steps and not flags)


def test_pack_and_unpack(run):
    program = """!tiles = tensor<2x3x4x2xf32>
    func.func @main(%a: tensor<7x6xf32>, %b: !tiles) -> (!tiles, tensor<7x6xf32>) {
      %pad = arith.constant 9.0 : f32
      %tiles = tensor.empty() : !tiles
      %p = linalg.pack %a padding_value(%pad : f32) inner_dims_pos = [0, 1] inner_tiles = [4, 2]
          into %tiles : tensor<7x6xf32> -> !tiles
      %flat = tensor.empty() : tensor<7x6xf32>
      %u = linalg.unpack %b inner_dims_pos = [0, 1] inner_tiles = [4, 2]
          into %flat : !tiles -> tensor<7x6xf32>
      return %p, %u : !tiles, tensor<7x6xf32>
    }"""
    a, b = floats(7, 6), floats(2, 3, 4, 2)
    outputs = run(program, a, b)
    padded = np.pad(a, [(0, 1), (0, 0)], constant_values=9)
    same(outputs["result0"], padded.reshape(2, 4, 3, 2).swapaxes(1, 2))
    same(outputs["result1"], b.swapaxes(1, 2).reshape(8, 6)[:7])


def counts_in_global(call, space="", functions=""):
    """A kernel adds to a global, and the host then reads it."""
    return f"""!count = memref<i32{space}>
    memref.global "private" @count : !count = dense<5>
    {functions}
    func.func @main() -> i32 {{
      scf.forall (%i) in (100) {{
        {call}
      }} {GLOBAL}
      %g = memref.get_global @count : !count
      %r = memref.load %g[] : !count
      return %r : i32
    }}"""


ADD_ONE = """%count = memref.get_global @count : !count
    %one = arith.constant 1 : i32
    memref.atomic_rmw addi %one, %count[] : (i32, !count) -> i32"""


@pytest.mark.parametrize("space", [", 1", ", #gpu.address_space<global>"])
def test_global_with_a_memory_space_is_shared_with_the_host(run, space):
    same(run(counts_in_global(ADD_ONE, space))["result0"], np.int32(105))


def test_global_in_a_called_function_is_shared_with_the_host(run):
    function = f"func.func private @add() {{\n{ADD_ONE}\nreturn }}"
    program = counts_in_global("func.call @add() : () -> ()", functions=function)
    same(run(program)["result0"], np.int32(105))


def recursive(ops):
    """A function that runs `ops` on %n, %n - 1 and so on to 1."""
    return f"""func.func private @down(%n: index) -> index {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %more = arith.cmpi ne, %n, %c0 : index
      %r = scf.if %more -> index {{
        {ops}
        %less = arith.subi %n, %c1 : index
        %rest = func.call @down(%less) : (index) -> index
        %sum = arith.addi %rest, %n : index
        scf.yield %sum : index
      }} else {{
        scf.yield %c0 : index
      }}
      return %r : index
    }}"""


def test_recursive_function(run):
    program = recursive("") + elementwise("index", "%r = func.call @down(%v) : (index) -> index")
    same(run(program, np.arange(20))["arg0"], np.arange(20).cumsum())


def test_global_in_a_recursive_function_is_refused(run):
    call = "%sum = func.call @down(%i) : (index) -> index"
    assert "copy of this global" in run.refusal(counts_in_global(call, "", recursive(ADD_ONE)))


def test_long_chain_of_calls_to_a_mapped_loop(run):
    functions = [
        f"""func.func private @f{depth}(%a: !a, %row: index) {{
          func.call @f{depth + 1}(%a, %row) : (!a, index) -> ()
          return
        }}"""
        for depth in range(12)
    ]
    program = f"""!a = memref<3x40xindex>
    {"".join(functions)}
    func.func private @f12(%a: !a, %row: index) {{
      scf.forall (%i) in (40) {{
        memref.store %i, %a[%row, %i] : !a
      }} {{mapping = [#gpu.thread<x>]}}
      return
    }}
    func.func @main(%a: !a) {{
      scf.forall (%row) in (3) {{
        func.call @f0(%a, %row) : (!a, index) -> ()
      }} {{mapping = [#gpu.block<x>]}}
      return
    }}"""
    same(run(program)["arg0"], np.tile(np.arange(40), (3, 1)))
    assert "launch: grid 3 x 1 x 1, block 40 x 1 x 1" in run.result.stdout


def test_subgroup_reduction_in_a_partial_warp_is_refused(run):
    program = by_hand("%r = gpu.subgroup_reduce add %v : (i32) -> i32")
    message = run.refusal(program.replace("constant 64", "constant 40"))
    assert "needs all 32 lanes" in message and "40 threads" in message


def test_workgroup_buffer_of_the_host_in_a_written_launch_is_refused(run):
    program = by_hand("memref.store %v, %t[%tx] : !t\n%r = memref.load %t[%c1] : !t")
    program = program.replace("  gpu.launch", "  %t = memref.alloc() : !t\n  gpu.launch")
    assert "attribution" in run.refusal("!t = memref<64xi32, 3>\n" + program)


def test_loop_over_a_private_buffer_is_unrolled_into_registers(run):
    program = f"""func.func @main(%a: memref<50x48xf32>) {{
      scf.forall (%i) in (50) {{
        %t = memref.alloca() : memref<48xf32>
        affine.for %k = 0 to 48 {{
          %v = memref.load %a[%i, %k] : memref<50x48xf32>
          affine.store %v, %t[47 - %k] : memref<48xf32>
        }}
        affine.for %k = 0 to 48 {{
          %v = affine.load %t[%k] : memref<48xf32>
          memref.store %v, %a[%i, %k] : memref<50x48xf32>
        }}
      }} {GLOBAL}
      return
    }}"""
    same(run(program, floats(50, 48))["arg0"], floats(50, 48)[:, ::-1])
    assert ".local" not in assert_assembles(run)


def test_host_frees_a_buffer_that_it_has_written(run):
    program = f"""func.func @main(%a: memref<8xindex>) {{
      affine.for %round = 0 to 3 {{
        %t = memref.alloc() : memref<8xindex>
        affine.store %round, %t[2] : memref<8xindex>
        scf.forall (%i) in (8) {{
          %v = affine.load %t[2] : memref<8xindex>
          %old = memref.load %a[%i] : memref<8xindex>
          %new = arith.addi %old, %v : index
          memref.store %new, %a[%i] : memref<8xindex>
        }} {GLOBAL}
        affine.store %round, %t[3] : memref<8xindex>
        memref.dealloc %t : memref<8xindex>
      }}
      return
    }}"""
    same(run(program, np.arange(8))["arg0"], np.arange(8) + 3)


@pytest.mark.parametrize(("shift", "bits"), [(20, 32), (28, 64)])
def test_comparison_is_narrowed_only_where_both_sides_fit(run, shift, bits):
    ops = f"""%shift = arith.constant {shift} : i64
    %mask = arith.constant 255 : i64
    %other = arith.constant 1048573 : i64
    %low = arith.andi %v, %mask : i64
    %left = arith.shli %low, %shift : i64
    %high = arith.shrui %v, %shift : i64
    %byte = arith.andi %high, %mask : i64
    %right = arith.muli %byte, %other : i64
    %less = arith.cmpi slt, %left, %right : i64
    %r = arith.extui %less : i1 to i64"""
    values = np.random.default_rng(0).integers(0, 2**40, 5000)
    expected = (values & 255) << shift < (values >> shift & 255) * 1048573
    same(run(elementwise("i64", ops), values)["arg0"], expected.astype(np.int64))
    ptx = tools.heddle("compile", run.source, "--input=256xi64").stdout
    assert set(re.findall(r"setp\.\w+\.[bsu](\d+)", ptx)) == {str(bits)}


@pytest.mark.parametrize(
    ("element", "ops", "remedy"),
    [
        ("i32", "vector.print %v : i32\n %r = arith.addi %v, %v : i32", "use gpu.printf"),
        ("i1", "%r = memref.atomic_rmw ori %v, %a[%c0] : (i1, memref<?xi1>) -> i1", "i8 or wider"),
    ],
)
def test_op_that_no_kernel_can_hold_is_refused_at_its_line(run, element, ops, remedy):
    message = run.refusal(elementwise(element, ops), f"8x{element}")
    assert "program.mlir:6:" in message
    assert remedy in message
