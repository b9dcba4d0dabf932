"""python -m bench [NAME...]: exits with 1 if a target is missed."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bench import backend, check, check_scale, growth, kernels, mapping, models, tensor
from bench.measure import Figure
from bench.suite import CASES

BENCHMARKS: dict[str, Callable[..., Iterator[Figure]]] = {
    "check": check.run,
    "check-scale": check_scale.run,
    "kernels": kernels.run,
    "tensor": tensor.run,
    "mapping": mapping.run,
    "models": models.run,
    "growth": growth.run,
    "pytorch": backend.run,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--runs", type=int, default=5, help="runs of each command (default 5)")
    parser.add_argument(
        "--program",
        action="append",
        choices=CASES,
        metavar="PROGRAM",
        help=f"limit `kernels` to this one (may be repeated): {', '.join(CASES)}",
    )
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="keep what is generated, such as PTX and SASS"
    )
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"unknown benchmark {min(unknown)!r}; choose from {', '.join(BENCHMARKS)}")
    if options.runs < 1:
        parser.error("--runs must be at least 1")

    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)

    benchmarks = dict(BENCHMARKS)
    benchmarks["kernels"] = partial(kernels.run, names=options.program or CASES)
    all_met = True
    for name in options.names or BENCHMARKS:
        print(f"{name}: median of {options.runs}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            for figure in benchmarks[name](options.keep or Path(folder), options.runs):
                print(f"  {figure}", flush=True)
                all_met &= figure.is_met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
