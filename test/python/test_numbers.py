"""Every device rounds alike, and none of MLIR's faulty rewrites reaches a result."""

import math

import numpy as np
import pytest
from running import close, elementwise, floats, same

from scripts import tools

pytestmark = pytest.mark.on_device

UNARY = [
    "absf",
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "cbrt",
    "ceil",
    "cos",
    "cosh",
    "erf",
    "erfc",
    "exp",
    "exp2",
    "expm1",
    "floor",
    "log",
    "log10",
    "log1p",
    "log2",
    "round",
    "roundeven",
    "rsqrt",
    "sin",
    "sinh",
    "sqrt",
    "tan",
    "tanh",
    "trunc",
]
FORMULAS = {
    "absf": abs,
    "roundeven": round,
    "rsqrt": lambda x: x**-0.5,
    "round": lambda x: int(x + 0.5),
}


@pytest.mark.parametrize(
    ("element", "tolerance"), [("f64", 1e-14), ("f32", 1e-6), ("f16", 2e-3), ("bf16", 2e-2)]
)
def test_every_math_function(run, element, tolerance):
    type = f"tensor<8x{element}>"
    ops = [f"%{name} = math.{name} {'%y' if name == 'acosh' else '%x'} : {type}" for name in UNARY]
    ops += [f"%{name} = math.{name} %x, %y : {type}" for name in ("atan2", "powf", "copysign")]
    names = [op.split()[0] for op in ops]
    types = ", ".join([type] * len(names))
    program = f"""func.func @main(%x: {type}, %y: {type}) -> ({types}) {{
      {chr(10).join(ops)}
      return {", ".join(names)} : {types}
    }}"""
    x = (np.arange(1, 9) / 16 + 0.25).astype({"f64": "f8", "f16": "f2"}.get(element, "f4"))
    expected = [
        [FORMULAS.get(name, getattr(math, name, None))(float(v) + (name == "acosh")) for v in x]
        for name in UNARY
    ]
    wide = x.astype("f8")
    expected += [np.arctan2(wide, wide + 1), wide ** (wide + 1), wide]
    for flags in [], ["--in-order"]:
        results = run(program, x, x + 1, flags=flags)
        for number, values in enumerate(expected):
            close(results[f"result{number}"], np.array(values, "f8"), tolerance)


PRODUCT = "%p = arith.mulf %v, %v : f32\n%one = arith.constant 1.0 : f32\n"
NEAR_ONE = np.float32([1 + 2**-12, 1 + 3 * 2**-13])
ROUNDED, FUSED = NEAR_ONE * NEAR_ONE - 1, (NEAR_ONE.astype("f8") ** 2 - 1).astype("f4")


@pytest.mark.parametrize(
    ("ops", "flags", "expected"),
    [
        ("%r = arith.subf %p, %one : f32", [], FUSED),
        ("%r = arith.subf %one, %p : f32", [], -FUSED),
        ("%r = arith.subf %p, %one : f32", ["--no-fma"], ROUNDED),
        ("%d = arith.subf %p, %one : f32\n%r = arith.minimumf %d, %p : f32", [], ROUNDED),
    ],
)
def test_only_a_product_with_one_use_is_fused(run, ops, flags, expected):
    assert (FUSED != ROUNDED).all()
    same(run(elementwise(ops=PRODUCT + ops), NEAR_ONE, flags=flags)["arg0"], expected)


def test_check_rounds_as_run_does(run):
    run(elementwise(ops=PRODUCT + "%r = arith.subf %p, %one : f32"), NEAR_ONE)
    flags = ["-i", run.folder / "input0.npy", "--rtol=0", "--atol=0"]
    assert f"is {FUSED[0]:.9g}" in tools.heddle("check", run.source, *flags, status=1).stderr


def test_bf16_keeps_subnormals(run):
    tiny = np.float32([2.0**-130, -(2.0**-133)] * 32)
    same(run(elementwise("bf16", "%r = arith.addf %v, %v : bf16"), tiny)["arg0"], 2 * tiny)


@pytest.mark.parametrize(
    ("element", "fraction", "bias", "count", "overflow"),
    [
        ("f8E4M3FN", 3, 7, 127, np.nan),
        ("f8E5M2", 2, 15, 124, np.inf),
        ("f8E4M3FNUZ", 3, 8, 128, np.nan),
    ],
)
def test_floats_of_eight_bits(run, element, fraction, bias, count, overflow):
    """Each value stays, and each point between two goes to the nearer or else the even one."""
    exponents, digits = np.divmod(np.arange(count + 1), 2**fraction)
    grid = np.ldexp(digits / 2**fraction + (exponents > 0), np.maximum(exponents, 1) - bias).astype(
        "f4"
    )
    middles = (grid[:-1] + grid[1:]) / 2
    given = np.concatenate(
        [grid, middles, np.nextafter(middles, 0), np.nextafter(middles, np.inf), [np.nan, np.inf]],
        dtype="f4",
    )
    grid[-1] = overflow
    expected = np.concatenate(
        [grid, grid[(np.arange(count) + 1) // 2 * 2], grid[:-1], grid[1:], [np.nan, overflow]],
        dtype="f4",
    )
    ops = f"""%s = arith.truncf %v : f32 to {element}
    %m = arith.negf %s : {element}
    %r = arith.extf %m : {element} to f32"""
    same(run(elementwise(ops=ops), given)["arg0"], -expected)
    same(run(elementwise(element, f"%r = arith.negf %v : {element}"), grid)["arg0"], -grid)


def test_complex_arrays(run):
    values = floats(50, 2).view(np.complex64)[:, 0]
    program = elementwise("complex<f32>", "%r = complex.mul %v, %v : complex<f32>")
    close(run(program, values)["arg0"].view("f4"), (values * values).view("f4"), 1e-6)


@pytest.mark.parametrize("flags", [[], ["--in-order"]])
class TestUpstreamFaults:
    def test_a_diagonal_copy_stays(self, run, flags):
        program = """#d = affine_map<(i) -> (i, i)>
        !t = tensor<4x4xf32>
        func.func @main(%a: !t, %b: !t) -> !t {
          %r = linalg.generic {indexing_maps = [#d, #d], iterator_types = ["parallel"]}
              ins(%a : !t) outs(%b : !t) {
          ^bb0(%x: f32, %old: f32):
            linalg.yield %x : f32
          } -> !t
          return %r : !t
        }"""
        a, b = floats(4, 4), floats(4, 4) + 5
        same(run(program, a, b, flags=flags)["result0"], np.where(np.eye(4), a, b))

    def test_atan2_of_zeros(self, run, flags):
        ops = """%y = arith.constant 0.0 : f32
        %x = arith.constant -0.0 : f32
        %r = math.atan2 %y, %x : f32"""
        same(run(elementwise(ops=ops), floats(2), flags=flags)["arg0"], np.full(2, np.pi, "f4"))

    def test_a_narrowing_cast_stays(self, run, flags):
        ops = "%s = arith.index_cast %v : index to i8\n%r = arith.index_cast %s : i8 to index"
        same(
            run(elementwise("index", ops), np.int64([300, 130]), flags=flags)["arg0"],
            np.int64([44, -126]),
        )

    def test_padding_is_inserted_with_strides(self, run, flags):
        program = """func.func @main(%a: tensor<2xf32>) -> tensor<8xf32> {
          %zero = arith.constant 0.0 : f32
          %e = tensor.empty() : tensor<8xf32>
          %f = linalg.fill ins(%zero : f32) outs(%e : tensor<8xf32>) -> tensor<8xf32>
          %p = tensor.pad %a low[1] high[1] {
          ^bb0(%i: index):
            tensor.yield %zero : f32
          } : tensor<2xf32> to tensor<4xf32>
          %r = tensor.insert_slice %p into %f[0] [4] [2] : tensor<4xf32> into tensor<8xf32>
          return %r : tensor<8xf32>
        }"""
        same(
            run(program, np.float32([1, 2]), flags=flags)["result0"],
            np.float32([0, 0, 1, 0, 2, 0, 0, 0]),
        )


def test_no_reassociate_keeps_the_order(run):
    program = """func.func @main(%a: tensor<3000xf32>, %s: tensor<f32>) -> tensor<f32> {
      %r = linalg.reduce { arith.addf } ins(%a : tensor<3000xf32>) outs(%s : tensor<f32>)
          dimensions = [0]
      return %r : tensor<f32>
    }"""
    values = floats(3000)
    in_order = np.cumsum(np.concatenate([np.float32([100]), values]))[-1]
    assert run(program, values, 100, flags=["--no-reassociate"])["result0"] == in_order
    assert run(program, values, 100)["result0"] != in_order
