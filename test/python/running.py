"""Builds small programs, and runs them: on the CPU device, unless a test is `on_device`."""

import numpy as np

from scripts import tools

GLOBAL = "{mapping = [#heddle.global<x>]}"
THREADS = "{mapping = [#gpu.thread<x>]}"
BLOCKS = "{mapping = [#gpu.block<x>]}"


def floats(*shape, dtype=np.float32):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(dtype)


def elementwise(element="f32", ops="%r = arith.addf %v, %v : f32", scalar="", name="main"):
    """A program that replaces each element %v of a vector by %r."""
    return f"""func.func @{name}(%a: memref<?x{element}>{scalar}) {{
  %c0 = arith.constant 0 : index
  %n = memref.dim %a, %c0 : memref<?x{element}>
  scf.forall (%i) in (%n) {{
    %v = memref.load %a[%i] : memref<?x{element}>
    {ops}
    memref.store %r, %a[%i] : memref<?x{element}>
  }} {GLOBAL}
  return
}}
"""


def by_hand(ops, element="i32"):
    """The same as a launch of two blocks of 64 threads."""
    return f"""func.func @main(%a: memref<2x64x{element}>) {{
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c64 = arith.constant 64 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c2, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c64, %sy = %c1, %sz = %c1) {{
    %three = arith.constant 3 : i32
    %width = arith.constant 32 : i32
    %v = memref.load %a[%bx, %tx] : memref<2x64x{element}>
    {ops}
    memref.store %r, %a[%bx, %tx] : memref<2x64x{element}>
    gpu.terminator
  }}
  return
}}
"""


def schedule(*steps):
    """Each step is a transform op without its type; %f names the functions."""
    ops = "\n".join(f"{step} : (!transform.any_op) -> !transform.any_op" for step in steps)
    return f"""
    module attributes {{transform.with_named_sequence}} {{
      transform.named_sequence @__transform_main(%root: !transform.any_op {{transform.readonly}}) {{
        %f = transform.structured.match ops{{["func.func"]}} in %root
            : (!transform.any_op) -> !transform.any_op
        {ops}
        transform.yield
      }}
    }}"""


DOUBLE = elementwise()


class Runner:
    def __init__(self, folder, device="cpu"):
        self.device = device
        self.folder, self.source, self.out = folder, folder / "program.mlir", folder / "out"

    def start(self, program, *inputs, flags=(), status=0):
        if program is not None:
            self.source.write_bytes(program.encode())
        values = list(inputs)
        for index, value in enumerate(inputs):
            if isinstance(value, np.ndarray):
                values[index] = self.folder / f"input{index}.npy"
                np.save(values[index], value)
        device = "cpu" if "--in-order" in flags else self.device
        flags = [
            f"--device={device}",
            "--output-dir",
            self.out,
            *tools.input_flags(*values),
            *flags,
        ]
        self.result = tools.heddle("run", self.source, *flags, status=status)
        return self.result

    def __call__(self, program, *inputs, flags=()):
        """The arrays that the run wrote, by name."""
        self.start(program, *inputs, flags=flags)
        return {path.stem: np.load(path) for path in self.out.iterdir()}

    def refusal(self, program, *inputs, flags=()):
        messages = self.start(program, *inputs, flags=flags, status=2).stderr
        assert "internal fault" not in messages
        return messages


def same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def close(actual, expected, tolerance=1e-4):
    """Floats may differ by a share of the largest; NaNs and infinities must agree."""
    assert actual.shape == np.shape(expected)
    if actual.dtype.kind != "f":
        return np.testing.assert_array_equal(actual, expected)
    largest = np.abs(np.nan_to_num(expected, posinf=0, neginf=0)).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * largest)
