"""`heddle.reduce`, and buffers that move to registers: the values that they give."""

import numpy as np
import pytest
from running import BLOCKS, THREADS, floats, same

from scripts import tools


def row_totals(kind, element, size, level="block", place="%i"):
    """Every thread gets its row's total, and writes it over its own element."""
    data, partials = f"memref<3x{size}x{element}>", f"memref<{size}x{element}>"
    return f"""func.func @main(%a: {data}) {{
      scf.forall (%row) in (3) {{
        %partials = memref.alloc() : {partials}
        scf.forall (%i) in ({size}) {{
          %mirror = affine.apply affine_map<(i) -> ({size - 1} - i)>(%i)
          %v = memref.load %a[%row, %i] : {data}
          memref.store %v, %partials[{place}] : {partials}
        }} {THREADS}
        %total = heddle.reduce <{kind}> %partials : {partials}
        scf.forall (%i) in ({size}) {{
          memref.store %total, %a[%row, %i] : {data}
        }} {THREADS}
      }} {{mapping = [#gpu.{level}<x>]}}
      return
    }}"""


def integers(size, dtype=np.int32):
    """Odd, so that a product does not come to 0, and of either sign."""
    return (np.random.default_rng(size).integers(-(2**62), 2**62, (3, size)) | 1).astype(dtype)


def spread(operation, array):
    return np.broadcast_to(operation.reduce(array, 1, array.dtype, keepdims=True), array.shape)


@pytest.mark.parametrize(
    ("kind", "operation", "dtype"),
    [
        ("mul", np.multiply, np.int32),
        ("minsi", np.minimum, np.int32),
        ("maxsi", np.maximum, np.int32),
        ("minui", np.minimum, np.uint32),
        ("maxui", np.maximum, np.uint32),
        ("xor", np.bitwise_xor, np.int32),
    ],
)
def test_integer_kinds(run, kind, operation, dtype):
    a = integers(64, dtype)
    same(run(row_totals(kind, "i32", 64), a)["arg0"].view(dtype), spread(operation, a))


@pytest.mark.parametrize(("kind", "operation"), [("and", np.bitwise_and), ("or", np.bitwise_or)])
def test_bitwise_kinds(run, kind, operation):
    a = np.zeros((3, 64), np.int32)
    a[:, [0, 31, 32, 63]] = np.arange(1, 4)[:, None] << [0, 4, 8, 12]
    a = ~a if kind == "and" else a
    same(run(row_totals(kind, "i32", 64), a)["arg0"], spread(operation, a))


@pytest.mark.parametrize(
    ("kind", "operation"),
    [
        ("minnumf", np.fmin),
        ("maxnumf", np.fmax),
        ("minimumf", np.minimum),
        ("maximumf", np.maximum),
    ],
)
def test_float_kinds_and_nan(run, kind, operation):
    a = floats(3, 64)
    a[1, 37] = np.nan
    same(run(row_totals(kind, "f32", 64), a)["arg0"], spread(operation, a))


@pytest.mark.parametrize(
    ("element", "dtype"),
    [("i8", np.int8), ("i64", np.int64), ("index", np.int64), ("f16", np.float16), ("f64", float)],
)
def test_element_types(run, element, dtype):
    # Small whole floats add exactly in any order.
    a = (integers(128) % 15).astype(dtype) if element[0] == "f" else integers(128, dtype)
    same(run(row_totals("add", element, 128), a)["arg0"], spread(np.add, a))


@pytest.mark.parametrize(
    ("level", "size", "place", "shuffles"),
    [
        ("block", 32, "%i", True),
        ("block", 1024, "%i", True),
        ("warp", 32, "%i", True),
        ("warpgroup", 128, "%i", True),
        ("block", 1, "%i", False),
        ("block", 50, "%i", False),
        ("block", 1500, "%i", False),
        ("block", 64, "%mirror", False),
        ("warp", 64, "%i", False),
    ],
)
def test_groups_and_sizes(run, check, level, size, place, shuffles):
    program, a = row_totals("add", "i32", size, level, place), integers(size)
    same(run(program, a)["arg0"], spread(np.add, a))
    assert ("gpu.shuffle" in tools.heddle("map", run.source).stdout) == shuffles
    assert check.kinds(program) == set()


def test_in_order(run):
    a = floats(3, 64)
    expected = np.broadcast_to(np.cumsum(a, 1)[:, -1:], a.shape)
    same(run(row_totals("add", "f32", 64), a, flags=["--in-order"])["arg0"], expected)


def test_on_the_host(run):
    program = """func.func @main(%a: memref<50xi32>) -> i32 {
      %total = heddle.reduce <add> %a : memref<50xi32>
      return %total : i32
    }"""
    same(run(program, np.arange(50, dtype=np.int32))["result0"], np.int32(1225))


def test_in_a_serial_loop(run, check):
    """The slots through which warps exchange totals are reused in each round."""
    program = row_totals("add", "i32", 128).replace(BLOCKS, f"}} {BLOCKS}")
    program = program.replace("(%row) in (3) {", "(%b) in (1) { affine.for %row = 0 to 3 {")
    same(run(program, integers(128))["arg0"], spread(np.add, integers(128)))
    assert check.kinds(program) == set()


def through_rows(threads, reader="%i", start=0):
    """Each thread keeps a row of four in a buffer of the block, and another loop reads it."""
    data, rows = f"memref<2x{threads}x4xf32>", f"memref<{threads + 1}x4xf32>"
    return f"""func.func @main(%a: {data}) {{
      %c0 = arith.constant 0 : index
      %start = arith.constant {start} : index
      %zero = arith.constant dense<0.0> : vector<4xf32>
      scf.forall (%b) in (2) {{
        %rows = memref.alloc() : {rows}
        scf.forall (%i) in ({threads}) {{
          %v = vector.load %a[%b, %i, %c0] : {data}, vector<4xf32>
          %w = arith.subf %zero, %v : vector<4xf32>
          vector.store %w, %rows[%i, %c0] : {rows}, vector<4xf32>
        }} {THREADS}
        scf.forall (%i) in ({threads - 1}) {{
          %next = affine.apply affine_map<(i) -> (i + 1)>(%i)
          %v = vector.load %rows[{reader}, %start] : {rows}, vector<4xf32>
          vector.store %v, %a[%b, %i, %c0] : {data}, vector<4xf32>
        }} {THREADS}
      }} {BLOCKS}
      return
    }}"""


@pytest.mark.parametrize(
    ("threads", "reader", "start", "shift", "is_shared"),
    [
        pytest.param(64, "%i", 0, 0, False, id="own row"),
        pytest.param(64, "%next", 0, 4, True, id="next row"),
        pytest.param(64, "%i", 2, 2, True, id="vector runs into the next row"),
        pytest.param(1500, "%i", 0, 0, True, id="several rows for each thread"),
    ],
)
def test_rows_in_registers(run, threads, reader, start, shift, is_shared):
    a = floats(2, threads, 4)
    expected = a.reshape(2, -1).copy()
    expected[:, :-4] = -expected[:, shift : shift + 4 * (threads - 1)]
    same(run(through_rows(threads, reader, start), a)["arg0"], expected.reshape(a.shape))
    assert ("workgroup" in tools.heddle("map", run.source).stdout) == is_shared
