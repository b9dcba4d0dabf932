"""Runs exported models, and holds their results to the expected ones.

Each folder has model.mlir, argN.npy and expectedN.npy. Given exactN.npy too, the same in f64, a
result matches if its error is at most four times that of expectedN.npy.
"""

import argparse
import json
import re
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scripts import tools

# Of the largest magnitude, where there is no exact result; by the narrowest type in the program.
TOLERANCES = {"bf16": 4e-2, "f16": 4e-3, "f32": 1e-5}


def write_safetensors(path: Path, tensors: Mapping[str, NDArray[np.generic]]) -> None:
    header, end = {}, 0
    for name, array in tensors.items():
        kind = array.dtype.kind
        dtype = "BOOL" if kind == "b" else f"{kind.upper()}{8 * array.itemsize}"
        span = [end, end := end + array.nbytes]
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": span}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for array in tensors.values():
            file.write(array.tobytes())


def move_to_weights(folder: Path, scratch: Path) -> list[tools.Argument]:
    """The model with all arguments but the first in a file of weights."""
    pattern = r"(?<=[(, ])%arg([1-9]\d*): tensor<[^>]*>"
    text = (folder / "model.mlir").read_text()
    arrays = {f"w{n}": np.load(folder / f"arg{n}.npy") for n in re.findall(pattern, text)}
    write_safetensors(scratch / "model.safetensors", arrays)
    (scratch / "model.mlir").write_text(re.sub(pattern, r'\g<0> {heddle.name = "w\1"}', text))
    return [scratch / "model.mlir", "--weights", scratch / "model.safetensors"]


def judge(folder: Path, device: str, weights: bool) -> bool:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        program = move_to_weights(folder, scratch) if weights else [folder / "model.mlir"]
        flags = ["--input-dir", str(folder), f"--device={device}", f"--output-dir={scratch}"]
        result = tools.heddle("run", *program, *flags, status=None, timeout=7200)
        print(result.stderr, end="")
        matches = result.returncode == 0
        with (folder / "model.mlir").open() as source:
            start = source.read(1 << 20)
        tolerance = next(v for k, v in TOLERANCES.items() if k == "f32" or f"x{k}>" in start)
        for path in sorted(folder.glob("expected*.npy")) if matches else []:
            expected = np.load(path).astype(np.float64)
            actual = np.load(scratch / path.name.replace("expected", "result"))
            exact = path.with_name(path.name.replace("expected", "exact"))
            truth = np.load(exact) if exact.exists() else expected
            allowed = 4 * abs(expected - truth) if exact.exists() else tolerance * abs(truth)
            error = abs(actual - truth).max() if actual.shape == truth.shape else np.inf
            print(f"{folder.name}: error {error:.2g}, of at most {allowed.max():.2g}", flush=True)
            matches &= bool(error <= allowed.max())
    return matches


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev models", description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--weights", action="store_true", help="pass them as .safetensors")
    options = parser.parse_args()
    if bare := [folder for folder in options.folders if not (folder / "expected0.npy").exists()]:
        parser.error(f"{bare[0]} has no expected0.npy")
    failed = [f.name for f in options.folders if not judge(f, options.device, options.weights)]
    print(f"FAILED: {', '.join(failed)}" if failed else f"PASSED: all {len(options.folders)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
