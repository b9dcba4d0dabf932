"""Runs examples/transpose.mlir, verifies it against NumPy, and checks it for races."""

import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from scripts import tools

EXAMPLE = Path("examples/transpose.mlir")
# Not multiples of the tile size, so the edge tiles are partial.
ROWS, COLUMNS = 1000, 700


def show_heddle(*arguments: tools.Argument) -> None:
    words = [str(argument) for argument in arguments]
    print(f"\n$ heddle {shlex.join(words)}", flush=True)
    subprocess.run([tools.HEDDLE, *words], cwd=tools.ROOT, check=True)


def main() -> None:
    matrix = np.random.default_rng(0).standard_normal((ROWS, COLUMNS), dtype=np.float32)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "matrix.npy", matrix)
        inputs = tools.input_flags(folder / "matrix.npy", f"{COLUMNS}x{ROWS}xf32")
        show_heddle("run", EXAMPLE, *inputs, "--output-dir", folder)
        if not np.array_equal(np.load(folder / "arg1.npy"), matrix.T):
            sys.exit("The result differs from NumPy's transpose.")
        print(f"\nVerified: all {matrix.size:,} elements equal NumPy's transpose.")
        show_heddle("check", EXAMPLE, *inputs)


if __name__ == "__main__":
    main()
