"""What each timed program computes, in NumPy, apart from any compiler."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np

# NumPy's array types cannot be subscripted on Python 3.8.
Array = Any


def _softmax(x: Array, _out: Array) -> Array:
    powers = np.exp(x - x.max(axis=1, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axis=1, keepdims=True)


def _rms_norm(x: Array, weight: Array, _out: Array) -> Array:
    mean = (x * x).sum(axis=1, keepdims=True) / max(x.shape[1], 1)
    return x / np.sqrt(mean + 1e-6) * weight


def _layer_norm(x: Array, weight: Array, bias: Array, _out: Array) -> Array:
    count = max(x.shape[1], 1)
    gaps = x - x.sum(axis=1, keepdims=True) / count
    return gaps / np.sqrt((gaps * gaps).sum(axis=1, keepdims=True) / count + 1e-5) * weight + bias


def _stencil(a: Array, b: Array) -> Array:
    b = b.copy()
    b[1:-1, 1:-1] = a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[1:-1, 1:-1]
    return b


FORMULAS: dict[str, Callable[..., Array]] = {
    "argmax": lambda x, out: x.argmax(axis=1).astype(out.dtype) if x.shape[1] else out,
    "bias_relu": lambda x, bias, _out: np.maximum(x + bias, 0),
    "column_sum": lambda x, out: out + x.sum(axis=0),
    "dot": np.dot,
    "histogram": lambda values, bins: bins + np.bincount(values & 255, minlength=256),
    "layer_norm": _layer_norm,
    "matmul": lambda a, b, c: c + a @ b,
    "matvec": lambda a, x, y: y + a @ x,
    "rms_norm": _rms_norm,
    "row_sum": lambda x, out: out + x.sum(axis=1),
    "saxpy": lambda alpha, x, y: alpha * x + y,
    "scan": lambda x, _out: x.cumsum(axis=1),
    "softmax": _softmax,
    "stencil": _stencil,
    "transpose": lambda x, _out: x.T,
}


# What sums in f32 do in any order, which is less than TF32 does; or a few roundings.
TOLERANCES = {"f32": 1e-4, "f16": 4e-3, "bf16": 3e-2}


def split_row(row: str) -> tuple[str, str]:
    """The program and the element type, of `softmax` or `softmax.f16`."""
    name, _, element = row.partition(".")
    return name, element or "f32"


def encode(array: Array, element: str) -> Array:
    """NumPy has no bf16, so its values travel as f32, and are cut to their bits here."""
    if array.dtype.kind == "i":
        return array
    if element == "bf16":
        return (np.asarray(array, np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return np.asarray(array, np.float16) if element == "f16" else array


def decode(array: Array) -> Array:
    return (array.astype(np.uint32) << 16).view(np.float32) if array.dtype == np.uint16 else array


def make_input(value: str, random: np.random.Generator) -> Array:
    """Random data for `4x8xf32` or `4xi32`, and a float for `2.5`."""
    *sizes, element = value.split("x")
    shape = [int(size) for size in sizes]
    if element == "i32":
        return random.integers(-(2**30), 2**30, shape, dtype=np.int32)
    if not shape:
        return float(element)
    return decode(encode(random.random(shape, dtype=np.float32) * 2 - 1, element))


def evaluate(name: str, inputs: list[Array]) -> Array:
    """The program's output, with floats in double precision."""
    wide = [x.astype(np.float64) if np.ndim(x) and x.dtype.kind == "f" else x for x in inputs]
    return np.asarray(FORMULAS[name](*wide), order="C")


def find_difference(actual: Array, expected: Array, element: str = "f32") -> str | None:
    if actual.shape != expected.shape:
        return f"the shape is {actual.shape}, expected {expected.shape}"
    if expected.dtype.kind == "f":
        expected = expected.astype(np.float64, copy=False)
        typical = np.sqrt(np.mean(np.square(expected)))
        matches = np.abs(actual - expected) <= TOLERANCES[element] * (np.abs(expected) + typical)
    else:
        matches = actual == expected
    if matches.all():
        return None
    index = int(np.argmin(matches))
    return f"element {index} is {actual.flat[index]}, expected {expected.flat[index]}"
