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


def _stencil(a: Array, b: Array) -> Array:
    b = b.copy()
    b[1:-1, 1:-1] = a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[1:-1, 1:-1]
    return b


FORMULAS: dict[str, Callable[..., Array]] = {
    "bias_relu": lambda x, bias, _out: np.maximum(x + bias, 0),
    "column_sum": lambda x, out: out + x.sum(axis=0),
    "dot": np.dot,
    "histogram": lambda values, bins: bins + np.bincount(values & 255, minlength=256),
    "matmul": lambda a, b, c: c + a @ b,
    "matvec": lambda a, x, y: y + a @ x,
    "rms_norm": _rms_norm,
    "row_sum": lambda x, out: out + x.sum(axis=1),
    "saxpy": lambda alpha, x, y: alpha * x + y,
    "softmax": _softmax,
    "stencil": _stencil,
    "transpose": lambda x, _out: x.T,
}


def make_input(value: str, random: np.random.Generator) -> Array:
    """Random data for `4x8xf32` or `4xi32`, and a float for `2.5`."""
    *sizes, element = value.split("x")
    shape = [int(size) for size in sizes]
    if element == "i32":
        return random.integers(-(2**30), 2**30, shape, dtype=np.int32)
    return random.random(shape, dtype=np.float32) * 2 - 1 if shape else float(element)


def evaluate(name: str, inputs: list[Array]) -> Array:
    """The program's output, with floats in double precision."""
    wide = [x.astype(np.float64) if np.asarray(x).dtype == np.float32 else x for x in inputs]
    return np.asarray(FORMULAS[name](*wide), order="C")


def find_difference(actual: Array, expected: Array) -> str | None:
    """Floats may differ by what f32 sums do in any order, which is less than TF32 does."""
    if actual.shape != expected.shape:
        return f"the shape is {actual.shape}, expected {expected.shape}"
    if expected.dtype.kind == "f":
        typical = np.sqrt(np.mean(np.square(expected)))
        matches = np.abs(actual - expected) <= 1e-4 * (np.abs(expected) + typical)
    else:
        matches = actual == expected
    if matches.all():
        return None
    index = int(np.argmin(matches))
    return f"element {index} is {actual.flat[index]}, expected {expected.flat[index]}"
