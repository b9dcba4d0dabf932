"""Each program of test/cases/graphs does what its `want` line says."""

import json
import math
import re

import numpy as np
import pytest
from running import close, floats, same

from scripts import tools
from scripts.cases import load_cases

CASES = {case.path.stem: case for case in load_cases("graphs")}


def launches(run, name, text=None):
    """The blocks and threads of each launch."""
    result = run.start(text or CASES[name].path.read_text(), *CASES[name].inputs)
    assert not result.stderr
    found = re.findall(r"grid (\d+) x 1 x 1, block (\d+) x 1 x 1\n", result.stdout)
    return [(int(blocks), int(threads)) for blocks, threads in found]


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"long_chain"}))
def test_check_passes(name):
    result = tools.heddle("check", CASES[name].path, *CASES[name].input_flags)
    assert "the results match" in result.stdout and " 0 launches" not in result.stdout
    assert not result.stderr


@pytest.mark.parametrize(
    ("name", "most_launches", "blocks", "threads"),
    [
        ("affine_parallel", 1, 1, 32),
        ("cumsum_long_rows", 2, 2, 32),
        ("few_tokens_matmul", 2, 48, 32),
        ("matmul_long_k", 2, 32, 32),
        ("max_with_unused_index", 2, 2, 32),
        ("padded_pool", 1, 1, 32),
        ("row_argmax", 1, 4, 32),
        ("whole_argmax", 4, 32, 32),
    ],
)
def test_work_is_spread(run, name, most_launches, blocks, threads):
    found = launches(run, name)
    assert len(found) <= most_launches and found[0][0] >= blocks and found[0][1] >= threads


def test_a_constant_needs_no_second_version():
    case = CASES["constant_bias"]
    assert tools.heddle("map", case.path, *case.input_flags).stdout.count("gpu.launch") == 1


def test_a_buffer_becomes_a_tensor_without_restrict(run):
    text = CASES["serial_cumsum"].path.read_text().replace("%out restrict", "%out")
    assert launches(run, "serial_cumsum", text)
    close(run(text, floats(8, 300))["result0"], floats(8, 300).cumsum(1))


def test_a_costly_table_is_computed_once():
    case = CASES["table_recomputed"]
    kernels = tools.heddle("map", case.path, *case.input_flags).stdout.split("gpu.launch")[1:]
    report = json.loads(tools.heddle("explain", case.path, "--json").stdout)["kernels"]
    assert ["powf" in kernel for kernel in kernels] == [True, False]
    assert (
        math.prod(report[0]["grid"] + report[0]["block"]) * report[0]["config"]["vector"] <= 65536
    )


def write_two_products(rows):
    """Of the first product, narrowed, the second takes `rows` of all 4 x 16."""
    return f"""
    !sums = tensor<4x16x64xf32>
    !halves = tensor<4x16x64xf16>
    !out = tensor<{rows}x64xf32>
    func.func @f(%a: !halves, %b: !halves, %w: tensor<4x64x64xf16>, %v: tensor<64x64xf16>,
                 %c: !sums, %d: !out) -> !out {{
      %sums = linalg.batch_matmul ins(%a, %w : !halves, tensor<4x64x64xf16>)
        outs(%c : !sums) -> !sums
      %narrow = linalg.copy ins(%sums : !sums) outs(%b : !halves) -> !halves
      %flat = tensor.collapse_shape %narrow [[0, 1], [2]] : !halves into tensor<64x64xf16>
      %some = tensor.extract_slice %flat[0, 0] [{rows}, 64] [1, 1]
        : tensor<64x64xf16> to tensor<{rows}x64xf16>
      %r = linalg.matmul ins(%some, %v : tensor<{rows}x64xf16>, tensor<64x64xf16>)
        outs(%d : !out) -> !out
      return %r : !out
    }}"""


@pytest.mark.on_device
@pytest.mark.parametrize(("rows", "operand"), [(64, "64x64xf16"), (40, "4x16x64xf16")])
def test_a_product_reads_anothers_narrowed_and_reshaped_result(run, rows, operand):
    random = np.random.default_rng(0)
    shapes = (4, 16, 64), (4, 64, 64), (64, 64)
    a, w, v = (random.integers(-3, 4, shape).astype(np.float16) for shape in shapes)
    c, d = np.full((4, 16, 64), 2048, np.float32), np.zeros((rows, 64), np.float32)
    narrow = (a.astype(np.float32) @ w + c).astype(np.float16).reshape(64, 64)[:rows]
    same(run(write_two_products(rows), a, a, w, v, c, d)["result0"], narrow.astype(np.float32) @ v)
    stage = tools.heddle("map", run.source, "--stop-after=partition").stdout
    assert re.findall(r"call @.* : \(memref<(\w+)>", stage)[1:] == [operand]


@pytest.mark.on_device
@pytest.mark.parametrize("is_reused", [False, True])
def test_a_view_of_a_buffer_is_read_in_place_unless_that_changes(run, is_reused):
    reuse = "linalg.fill ins(%zero : f32) outs(%buffer : memref<64xf32>)" if is_reused else ""
    source = f"""
    !wide = tensor<4x64xf32>
    func.func @f(%a: memref<64xf32>, %i: index, %b: !wide) -> !wide {{
      %zero = arith.constant 0.0 : f32
      %buffer = memref.alloc() : memref<64xf32>
      linalg.copy ins(%a : memref<64xf32>) outs(%buffer : memref<64xf32>)
      memref.store %zero, %buffer[%i] : memref<64xf32>
      %row = bufferization.to_tensor %buffer restrict : memref<64xf32> to tensor<64xf32>
      %empty = tensor.empty() : !wide
      %rows = linalg.broadcast ins(%row : tensor<64xf32>) outs(%empty : !wide) dimensions = [0]
      {reuse}
      %flat = tensor.collapse_shape %rows [[0, 1]] : !wide into tensor<256xf32>
      %tall = tensor.expand_shape %flat [[0, 1]] output_shape [64, 4]
        : tensor<256xf32> into tensor<64x4xf32>
      %r = linalg.transpose ins(%tall : tensor<64x4xf32>) outs(%b : !wide) permutation = [1, 0]
      return %r : !wide
    }}"""
    a = floats(64)
    rows = np.tile(np.where(np.arange(64) == 5, 0, a), 4)
    same(run(source, a, 5, floats(4, 64))["result0"], rows.reshape(64, 4).T)
    stage = tools.heddle("map", run.source, "--stop-after=partition").stdout
    assert bool(re.search(r"call @.*4x64xf32>.*call @.*4x64xf32>", stage, re.DOTALL)) == is_reused


def test_a_long_chain(tmp_path):
    source = tmp_path / "chain.mlir"
    unroll = "--pass-pipeline=builtin.module(func.func(affine-loop-unroll{unroll-factor=-1}))"
    tools.run(tools.HEDDLE.with_name("heddle-opt"), CASES["long_chain"].path, unroll, "-o", source)
    assert source.read_text().count("linalg.generic") == 4000
    assert "the results match" in tools.heddle("check", source).stdout


@pytest.mark.on_device
def test_argmax_stops_at_a_nan_as_its_body_does(run):
    values = floats(262144)
    values[[500, 70000, 90000, 100000]] = 2, 2, np.nan, 3
    results = run(CASES["whole_argmax"].path.read_text(), values)
    assert np.isnan(results["result0"]) and results["result1"] == 500


@pytest.mark.on_device
def test_argmax_keeps_the_first_of_two_zeros(run):
    values = -abs(floats(4, 32768)) - 1
    values[0, [9, 20000]], values[1, [9, 20000]], values[2] = (-0.0, 0.0), (0.0, -0.0), np.nan
    results = run(CASES["row_argmax"].path.read_text(), values)
    same(results["result1"], np.int32([9, 9, 0, values[3].argmax()]))
    assert (
        results["result0"].tobytes() == np.float32([-0.0, 0.0, -np.inf, values[3].max()]).tobytes()
    )


def scatter(update):
    return f"""func.func @main(%at: memref<300xindex>, %x: memref<300x40xf32>,
                           %out: memref<7x40xf32>) {{
      affine.for %i = 0 to 300 {{
        affine.for %j = 0 to 40 {{
          %row = affine.load %at[%i] : memref<300xindex>
          %v = affine.load %x[%i, %j] : memref<300x40xf32>
          {update}
        }}
      }}
      return
    }}"""


def update_at(place):
    return f"""%c0 = arith.constant 0 : index
    %old = memref.load %out[{place}] : memref<7x40xf32>
    %new = arith.addf %old, %v : f32
    memref.store %new, %out[{place}] : memref<7x40xf32>"""


ROWS, TERMS = np.random.default_rng(0).integers(0, 7, 300), np.round(floats(300, 40) * 9)


@pytest.mark.on_device
@pytest.mark.parametrize(
    "update",
    [
        "memref.store %v, %out[%row, %j] : memref<7x40xf32>",
        update_at("%row, %j"),
        update_at("%row, %c0"),
    ],
    ids=["last write wins", "adds by columns", "adds by atomics"],
)
def test_a_scatter(run, update):
    inputs = ROWS, TERMS, np.zeros((7, 40), "f4")
    expected = run(scatter(update), *inputs, flags=["--in-order"])["arg2"]
    same(run(None, *inputs)["arg2"], expected)
    assert "launch:" in run.result.stdout and not run.result.stderr


@pytest.mark.parametrize(
    ("update", "flags"),
    [
        ("memref.store %v, %out[%row, %row] : memref<7x40xf32>", []),
        (update_at("%row, %j"), ["--no-specialize"]),
        (update_at("%row, %c0"), ["--no-reassociate"]),
    ],
    ids=["dependent", "may overlap", "ordered"],
)
def test_a_loop_that_stays_on_the_host_is_warned_of(run, update, flags):
    result = run.start(scatter(update), ROWS, TERMS, "7x40xf32", flags=flags)
    assert "not proved independent" in result.stderr and "launch:" not in result.stdout


def window(index, types, output="i", source="%a", before=""):
    """Adds up `source[index]` over j; the second operand only gives j its size."""
    a, x, w, out = (f"tensor<{shape}xf32>" for shape in types.split())
    maps = ", ".join(f"affine_map<(i, j) -> ({at})>" for at in [index, "j", output])
    return f"""func.func @main(%a: {a}, %w: {w}, %out: {out}) -> {out} {{
      {before.format(a, x)}
      %r = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel", "reduction"]}}
          ins({source}, %w : {x}, {w}) outs(%out : {out}) {{
      ^bb0(%v: f32, %unused: f32, %sum: f32):
        %next = arith.addf %v, %sum : f32
        linalg.yield %next : f32
      }} -> {out}
      return %r : {out}
    }}"""


COLLAPSE = "%c = tensor.collapse_shape %a [[0, 1]] : {} into {}"


@pytest.mark.parametrize(
    ("program", "shapes"),
    [
        (window("i * 7 + j", "? ? 7 1"), "10 7 1"),
        (window("i + j", "? ? 1 ?"), "100 1 40"),
        (window("i + j", "100 100 ? 1"), "100 40 1"),
        (window("i * 4 + j", "?x4 ? 4 ?", source="%c", before=COLLAPSE), "100x4 4 40"),
        (window("i", "40 40 1 100", output="i + j"), "40 1 100"),
    ],
)
def test_a_window_that_becomes_one_loop_keeps_its_size(check, program, shapes):
    flags = tools.input_flags(*(f"{shape}xf32" for shape in shapes.split()))
    report = check.report(program, *flags, "--no-specialize")
    assert report["compared"] and not report["findings"]


@pytest.mark.parametrize(("element", "space"), [("i48", ""), ("i32", ", 3")])
def test_a_loop_that_no_kernel_can_take_still_runs(run, element, space):
    type = f"memref<8x{element}{space}>"
    program = f"""func.func @main(%at: memref<100xindex>) -> i64 {{
      %zero = arith.constant 0 : {element}
      %one = arith.constant 1 : {element}
      %bins = memref.alloc() : {type}
      affine.store %zero, %bins[0] : {type}
      affine.for %i = 0 to 100 {{
        %k = affine.load %at[%i] : memref<100xindex>
        %old = memref.load %bins[%k] : {type}
        %new = arith.addi %old, %one : {element}
        memref.store %new, %bins[%k] : {type}
      }}
      %count = affine.load %bins[0] : {type}
      %r = arith.extui %count : {element} to i64
      return %r : i64
    }}"""
    assert run(program, np.zeros(100, np.int64))["result0"] == 100


def test_explain_summarises_the_kernels(tmp_path):
    source, page = tmp_path / "products.mlir", tmp_path / "page.html"
    names = "%a: !m, %b: tensor<64x16xf32>, %c: tensor<64x16xf32>, %d: tensor<16x64xf32>"
    source.write_text(f"""!m = tensor<64x64xf32>
    func.func @main({names}) -> (!m, tensor<64x16xf32>) {{
      %p = linalg.matmul ins(%a, %b : !m, tensor<64x16xf32>)
          outs(%c : tensor<64x16xf32>) -> tensor<64x16xf32>
      %q = linalg.matmul ins(%p, %d : tensor<64x16xf32>, tensor<16x64xf32>) outs(%a : !m) -> !m
      %r = linalg.softmax dimension(1) ins(%q : !m) outs(%q : !m) -> !m
      return %r, %p : !m, tensor<64x16xf32>
    }}""")
    first = json.loads(tools.heddle("explain", source, "--json").stdout)["kernels"][0]
    assert (first["bytes"], first["operations"]) == (4 * (64 * 64 + 3 * 64 * 16), 2 * 64 * 64 * 16)
    text = tools.heddle("explain", source, "--html", page).stdout
    assert re.search(r"products.mlir:3 +1 +28,672 \(\d+%\) +131,072 .*contraction", text)
    assert "<td>28,672 (" in page.read_text()
