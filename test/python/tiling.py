"""The cases that run as tile programs, at any sizes, and what NumPy makes of them."""

import json
import math
import re
from pathlib import Path

import numpy as np
from running import close

from scripts import tools
from scripts.cases import load_cases

CASES = {case.name: case for case in load_cases("tensor", "tiles")}
CONFIG = re.compile(r'#heddle\.config<strategy = "(?:contraction|attention)"[^>]*>')
PROGRAM_DIR = Path(__file__).with_name("programs")


def attend(q, k, v, scale, hidden=None):
    scores = q @ k.mT * scale
    if hidden is not None:
        scores = np.where(hidden, -np.inf, scores)
    with np.errstate(invalid="ignore"):
        powers = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
        return powers / powers.sum(-1, keepdims=True) @ v


def attend_causally(q, k, v):
    return attend(q, k, v, 1 / 8, np.arange(k.shape[1]) > np.arange(q.shape[1])[:, None])


def convolve(x, filters):
    padded, (high, wide) = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), x.shape[1:3]
    places = [(i, j) for i in range(3) for j in range(3)]
    sums = sum(padded[:, i : i + high, j : j + wide] @ filters[:, i, j].T for i, j in places)
    return np.maximum(sums, 0)


def linear_gelu(x, w, bias):
    sums = x @ w.T + bias
    return sums / 2 * (1 + np.vectorize(math.erf, otypes=[float])(sums / 2**0.5))


# The shapes of the arguments for three sizes, and the result.
PROGRAMS = {
    "tensor/attention": (
        lambda m, n, _: [(2, m, 128), (2, n, 128), (2, n, 128)],
        lambda q, k, v: attend(q, k, v, 128**-0.5),
    ),
    "tensor/batch_matmul": (
        lambda m, n, k: [(3, k, m), (3, k, n), (3, m, n)],
        lambda a, b, c: c + a.mT @ b,
    ),
    "tensor/causal_attention": (
        lambda m, n, _: [(2, m, 64), (2, n, 64), (2, n, 64)],
        attend_causally,
    ),
    "tensor/convolution": (lambda m, n, k: [(2, m % 16, 7, k), (n, 3, 3, k)], convolve),
    "tensor/linear_gelu": (lambda m, n, k: [(m, k), (n, k), (n,)], linear_gelu),
    "tensor/matmul": (lambda m, n, k: [(m, k), (k, n)], np.matmul),
    "tensor/matmul_i8": (lambda m, n, k: [(m, k), (n, k), (m, n)], lambda x, w, y: y + x @ w.T),
    "tensor/skinny_matmul": (
        lambda m, n, k: [(m % 17, 9 * k), (n, 9 * k), (m % 17, n)],
        lambda x, w, y: y + x @ w.T,
    ),
    "tiles/scheduled_matmul": (lambda m, n, k: [(m, k), (k, n), (m, n)], lambda a, b, c: c + a @ b),
    # These three slice fixed tiles.
    "tiles/centred_rows": (
        lambda m, *_: [(m % 7 * 8, 256), (256, m % 7 * 8)],
        lambda x, _: (x - x.sum(1, keepdims=True)).T,
    ),
    "tiles/flash_attention": (
        lambda m, n, _: [
            (2, size, 64) for size in (m % 3 * 128, *[n % 4 * 64 + 64] * 2, m % 3 * 128)
        ],
        lambda q, k, v, _: attend(q, k, v, 1),
    ),
    "tiles/matmul": (
        lambda m, n, k: [
            (m % 3 * 128, k % 5 * 32),
            (k % 5 * 32, n % 3 * 128),
            (m % 3 * 128, n % 3 * 128),
        ],
        lambda a, b, _: a @ b,
    ),
}
SIZES = [(136, 200, 72), (131, 67, 37), (1, 1, 1), (0, 5, 7), (19, 0, 8), (17, 13, 0)]


def make_arrays(case, shapes):
    """Multiples of an eighth, which every type holds exactly."""
    arrays = []
    for number, (value, shape) in enumerate(zip(case.inputs, shapes, strict=True)):
        element, whole = (
            value.rpartition("x")[2],
            np.random.default_rng(number).integers(-8, 9, shape),
        )
        type_ = {"f16": np.float16, "i8": np.int8, "i32": np.int32}.get(element, np.float32)
        arrays.append((whole * 15 if "i" in element else whole / 8).astype(type_))
    return arrays


def configure(path, inputs, config, flags=()):
    """The program, specialised to `inputs`, with `config` for each of its tile programs."""
    flags = [*tools.input_flags(*inputs), *flags, "--stop-after=configure"]
    return CONFIG.sub(config, tools.heddle("map", path, *flags).stdout)


def verify(run, name, sizes, flags=(), config=None):
    shapes, formula = PROGRAMS[name]
    case = CASES[name]
    arrays = make_arrays(case, shapes(*sizes))
    program = case.path.read_text()
    if config:
        inputs = [
            "x".join([*map(str, array.shape), value.rpartition("x")[2]])
            for array, value in zip(arrays, case.inputs, strict=True)
        ]
        program = configure(case.path, inputs, config, flags)
    outputs = run(program, *arrays, flags=flags)
    actual = outputs.get("result0", outputs.get(f"arg{len(arrays) - 1}"))
    expected = formula(*(array.astype(np.float64) for array in arrays))
    close(actual, expected, 1e-2 if "result0" in outputs else 1e-6)
    assert not run.result.stderr


def explain(path, *flags):
    return json.loads(tools.heddle("explain", path, *flags, "--json").stdout)["kernels"]
