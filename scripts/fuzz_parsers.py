"""python -m scripts.fuzz_parsers BUILD_DIR: runs the libFuzzer targets of a sanitized build."""

import argparse
import io
import itertools
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from scripts import tools

VERSIONS = [(1, 0), (2, 0), (3, 0)]
DTYPES = ["?", "i1", "u1", "<i2", ">i4", "<i8", "<f2", "<f4", ">f4", "<f8"]
SHAPES = [(), (0,), (5,), (2, 0), (2, 3, 4)]
INPUTS = """true false 0 1 +7 -128 255 18446744073709551615 -9223372036854775808 2.5 -1e-3 0x1p4 inf
    nan f16 3x4xf32 0x4xf32 2x3x5xi8 9223372036854775807x4xf32 4x8xbf16 2xindex"""


def npy_seeds() -> Iterator[bytes]:
    for version, dtype, shape, fortran in itertools.product(VERSIONS, DTYPES, SHAPES, (0, 1)):
        array = np.arange(np.prod(shape)).astype(dtype).reshape(shape)
        file = io.BytesIO()
        np.lib.format.write_array(file, array.T if fortran else array, version)
        yield file.getvalue()


def fuzz(build: Path, name: str, seeds: Iterable[bytes], seconds: int) -> bool:
    """Whether the target found nothing. An input that fails is left in the build folder."""
    with tempfile.TemporaryDirectory() as corpus:
        for index, seed in enumerate(seeds):
            (Path(corpus) / str(index)).write_bytes(seed)
        result = tools.run(
            build / "bin" / f"heddle-fuzz-{name}",
            f"-max_total_time={seconds}",
            "-timeout=10",
            f"-artifact_prefix={build / name}-",
            corpus,
            status=None,
            timeout=seconds + 120,
        )
    # The last line counts the runs; a finding's report is longer.
    lines = result.stderr.splitlines()
    print(f"{name}:", "\n".join(lines[-100:] if result.returncode else lines[-1:]), flush=True)
    return result.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, metavar="BUILD_DIR")
    parser.add_argument("--seconds", type=int, default=60, help="for each target (default: 60)")
    options = parser.parse_args()
    # libFuzzer takes 0 for no limit.
    if options.seconds < 1:
        parser.error("--seconds must be at least 1")
    targets = {"Npy": npy_seeds(), "Inputs": map(str.encode, INPUTS.split())}
    passed = [fuzz(options.build, name, seeds, options.seconds) for name, seeds in targets.items()]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
