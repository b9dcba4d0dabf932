"""Calls programs from Python on the CPU device, and compares what they give with NumPy."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from calling import SAXPY, SOFTMAX, add, identity, random
from numpy.testing import assert_allclose, assert_array_equal

from scripts import tools

pytestmark = pytest.mark.links


def test_tensors_give_a_result_and_compile_once_for_each_shape(heddle):
    kernel = heddle.compile(SOFTMAX, device="cpu")
    assert (kernel.entry, kernel.device, kernel.compilations) == ("softmax", "cpu", 0)
    for seed, (shape, count) in enumerate([((3, 70), 1), ((70, 3), 2), ((3, 70), 2)]):
        x = random(*shape, seed=seed)
        assert_allclose(kernel(x), np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
        assert kernel.compilations == count


def test_memrefs_change_in_place_and_scalars_stay_parameters(heddle):
    kernel = heddle.compile(SAXPY, device="cpu")
    x, y = random(1000), random(1000, seed=1)
    for alpha in (2.5, -1, np.float64(0.25)):
        expected = alpha * x + y
        assert kernel(alpha, x, y) is None
        assert_allclose(y, expected, atol=1e-6)
    assert_array_equal(x, random(1000))
    assert kernel.compilations == 1


def test_static_shapes_compile_at_once(heddle):
    kernel = heddle.compile(add(shape="5x"), device="cpu")
    assert kernel.compilations == 1
    a, b = random(5), random(5, seed=1)
    result = kernel(a, b)
    assert_array_equal(result, random(5) + b)
    assert_array_equal(a, random(5))
    assert result.flags.writeable and kernel.compilations == 1


@pytest.mark.parametrize(
    ("element", "dtype"),
    [
        ("i1", bool),
        ("i8", np.int8),
        ("i16", np.int16),
        ("i32", np.int32),
        ("i64", np.int64),
        ("index", np.int64),
        ("f16", np.float16),
        ("f64", np.float64),
    ],
)
def test_element_types(heddle, element, dtype):
    op = {"i1": "arith.ori"}.get(element, "arith.addf" if element[0] == "f" else "arith.addi")
    scale = {"i1": 2, "f16": 100, "f64": 100}.get(element) or np.iinfo(dtype).max
    a, b = (np.trunc(random(37, seed=seed) * float(scale)).astype(dtype) for seed in (0, 1))
    result = heddle.compile(add(element, op), device="cpu")(a, b)
    assert_array_equal(result, a + b, strict=True)


def test_bf16_travels_as_float32_and_rounds_to_even(heddle):
    a = np.float32([1.5, 257, 259, -3, np.inf, np.nan])
    result = heddle.compile(add("bf16"), device="cpu")(a, a)
    assert_array_equal(result, 2 * np.float32([1.5, 256, 260, -3, np.inf, np.nan]), strict=True)


def test_signless_integers_take_unsigned_arrays(heddle):
    a = np.uint8([200, 100, 3])
    result = heddle.compile(add("i8", "arith.addi"), device="cpu")(a, a)
    assert_array_equal(result.view(np.uint8), a + a)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1, 1)], ids=str)
def test_empty_and_zero_dimensional_arrays(heddle, shape):
    a = random(*shape)
    result = heddle.compile(add(shape="?x" * len(shape)), device="cpu")(a, a)
    assert_array_equal(result, a + a, strict=True)


SCALARS = {
    "i1": True,
    "i8": -128,
    "i16": -2,
    "i32": 2**31 - 1,
    "i64": -(2**63),
    "index": 2**40,
    "f16": -1.5,
    "bf16": -2.5,
    "f32": float(np.float32(0.1)),
    "f64": 0.1,
}


def test_scalars_of_every_type_come_back_in_a_tuple(heddle):
    arguments = ", ".join(f"%{type}: {type}" for type in SCALARS)
    types, values = (", ".join(prefix + type for type in reversed(SCALARS)) for prefix in ("", "%"))
    source = f"func.func @f({arguments}) -> ({types}) {{ return {values} : {types} }}"
    results = heddle.compile(source, device="cpu")(*SCALARS.values())
    assert results == tuple(reversed(SCALARS.values()))
    assert list(map(type, results)) == list(map(type, reversed(SCALARS.values())))


def test_programs_with_the_same_code_keep_their_own_types(heddle):
    signed, unsigned = (heddle.compile(identity(type), device="cpu") for type in ("si8", "ui8"))
    assert (signed(-56), unsigned(200)) == (-56, 200)


def test_results_that_are_views_repeats_or_constants(heddle):
    source = """
    !view = memref<3x2xf32, strided<[12, 2], offset: 7>>
    memref.global "private" constant @table : memref<3xi32> = dense<[4, 5, 6]>
    func.func @f(%a: memref<6x6xf32>) -> (!view, !view, memref<6x6xf32>, memref<3xi32>) {
      %new = memref.alloc() : memref<6x6xf32>
      linalg.add ins(%a, %a : memref<6x6xf32>, memref<6x6xf32>) outs(%new : memref<6x6xf32>)
      %of_a = memref.subview %a[1, 1] [3, 2] [2, 2] : memref<6x6xf32> to !view
      %of_new = memref.subview %new[1, 1] [3, 2] [2, 2] : memref<6x6xf32> to !view
      %table = memref.get_global @table : memref<3xi32>
      return %of_a, %of_new, %new, %table : !view, !view, memref<6x6xf32>, memref<3xi32>
    }"""
    a = random(6, 6)
    expected = a[1::2, 1:4:2], 2 * a[1::2, 1:4:2], 2 * a, np.int32([4, 5, 6])
    for result, wanted in zip(heddle.compile(source, device="cpu")(a), expected, strict=True):
        assert_array_equal(result, wanted, strict=True)


def test_writes_through_calls_views_and_choices_reach_the_caller(heddle):
    source = """
    !row = memref<2xf32, strided<[1], offset: 1>>
    func.func private @fill(%row: !row, %v: f32) {
      linalg.fill ins(%v : f32) outs(%row : !row)
      return
    }
    func.func @f(%a: memref<4xf32>, %b: memref<4xf32>, %first: i1, %v: f32) {
      %chosen = arith.select %first, %a, %b : memref<4xf32>
      %row = memref.subview %chosen[1] [2] [1] : memref<4xf32> to !row
      call @fill(%row, %v) : (!row, f32) -> ()
      return
    }"""
    kernel = heddle.compile(source, device="cpu")
    a, b = np.zeros((2, 4), np.float32)
    kernel(a, b, True, 3)
    kernel(a, b, np.False_, 4)
    assert_array_equal([a, b], [[0, 3, 3, 0], [0, 4, 4, 0]])


def test_bytecode_with_a_chosen_entry(heddle, tmp_path):
    path = tmp_path / "two é.mlirbc"
    tools.run(tools.MLIR_OPT, "--emit-bytecode", "-o", path, stdin=add() + identity("f32"))
    a = random(9)
    assert_array_equal(heddle.compile(path.read_bytes(), entry="add", device="cpu")(a, a), a + a)
    assert heddle.compile(path, entry="same", device="cpu")(1.5) == 1.5
    with pytest.raises(heddle.CompileError, match="add, same"):
        heddle.compile(path)


def test_schedule_given_apart_is_applied(heddle):
    program, module, rest = (
        (tools.ROOT / "examples" / "transpose.mlir").read_text().partition("module attributes")
    )
    schedule = module + rest.replace("[32, 8]", "[16, 2]")
    a, b = random(40, 70), np.zeros((70, 40), np.float32)
    heddle.compile(program, schedule=schedule, device="cpu")(a, b)
    assert_array_equal(b, a.T)
    assert heddle.explain(program, schedule=schedule)["kernels"][0]["block"] == [16, 2, 1]


def test_threads_share_one_compilation(heddle):
    kernel = heddle.compile(add(), device="cpu")
    arrays = [random(5000, seed=seed) for seed in range(16)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(kernel, arrays, arrays))
    assert_array_equal(results, 2 * np.array(arrays))
    assert kernel.compilations == 1


def test_explain_counts_when_given_inputs(heddle):
    (kernel,) = heddle.explain(SAXPY, 2.0, random(1024), "1024xf32")["kernels"]
    assert kernel["file"] == str(SAXPY)
    assert kernel["counts"]["sectors_moved"] == 3 * random(1024).nbytes // 32


def test_check_takes_arrays_as_a_call_does(heddle):
    report = heddle.check(SOFTMAX, random(9, 40).T[::-1], target="gfx942")
    assert (report["findings"], report["launches"]) == ([], 1)
    unsigned = np.uint8([200, 100])
    assert heddle.check(add("i8", "arith.addi"), unsigned, unsigned)["launches"] == 1


def test_module_runs_the_command():
    env = {"PYTHONPATH": str(tools.BUILD_DIR / "python")}
    result = tools.run(sys.executable, "-m", "heddle", "--version", env=env)
    assert result.stdout == tools.heddle("--version").stdout
