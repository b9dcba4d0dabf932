"""Checks random loop nests, linalg graphs or tile programs, and shrinks those that fail."""

import argparse
import os
import shlex
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from fuzz.choices import Choices
from fuzz.generate import Program, build, draw, generate
from fuzz.graphs.generate import build as build_graph
from fuzz.graphs.generate import build_tiles
from fuzz.judge import Failure
from fuzz.necessity import try_without_each_barrier
from fuzz.running import judge_on, save_files
from fuzz.schedule import SABOTAGE
from fuzz.shrink import shrink
from scripts.tools import ROOT


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    add = parser.add_argument
    add("--count", type=int, default=300, help="programs to check (default 300)")
    add("--seed", type=int, default=0, help="seed of the first; the others follow (default 0)")
    add("--jobs", type=int, default=os.cpu_count(), help="checks at a time (default: one a core)")
    add("--shrink", type=int, default=1, metavar="N", help="failures to shrink (default 1)")
    add("--output-dir", type=Path, default=ROOT / "build" / "fuzz", help="for failing programs")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--graphs", action="store_true", help="make linalg graphs, and hold them to NumPy")
    mode("--tiles", action="store_true", help="the same, as tile programs in a block loop")
    mode("--without", choices=SABOTAGE, help="turn a safeguard off, so that checks should fail")
    mode("--necessity", action="store_true", help="report the share of barriers that are needed")
    add("--device", choices=["cpu", "cuda"], default="cpu", help="where they run")
    add("--print", action="store_true", help="print the programs and check nothing")
    options = parser.parse_args()
    if options.count < 1 or options.jobs < 1:
        parser.error("--count and --jobs must be at least 1")
    return options


def get_maker(options: argparse.Namespace) -> Callable[[Choices], Program]:
    if options.tiles:
        return build_tiles
    return build_graph if options.graphs else lambda root: build(root, options.without)


def make_program(seed: int, options: argparse.Namespace) -> Program:
    make = get_maker(options)
    return make(draw(seed, make))


def with_command(program: Program, path: Path) -> str:
    return f"// {shlex.join(['heddle', 'check', str(path), *program.flags])}\n{program.text}"


def save(program: Program, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if program.files:
        path.with_suffix("").mkdir(exist_ok=True)
        flags = [*save_files(program, path.with_suffix("")), f"--candidate={program.candidate}"]
        program = replace(program, flags=tuple(flags))
    path.write_text(with_command(program, path))


def report_necessity(seeds: range, pool: ThreadPoolExecutor) -> None:
    def measure(seed: int) -> list[bool]:
        program = generate(seed)
        return try_without_each_barrier(program.text, program.flags)

    barriers = [needed for results in pool.map(measure, seeds) for needed in results]
    share = f" ({sum(barriers) / len(barriers):.1%})" if barriers else ""
    print(
        f"{sum(barriers)} of {len(barriers)} barriers{share} in {len(seeds)} programs "
        "cannot be removed without a race"
    )


def find_failures(
    seeds: range, pool: ThreadPoolExecutor, options: argparse.Namespace
) -> dict[int, Failure]:
    def check(seed: int) -> Failure | None:
        program = make_program(seed, options)
        failure = judge_on(program, options.device)
        if failure:
            save(program, options.output_dir / f"{seed}.mlir")
        return failure

    failures = {}
    for seed, failure in zip(seeds, pool.map(check, seeds), strict=True):
        if failure:
            print(f"seed {seed}: {failure}", flush=True)
            failures[seed] = failure
    return failures


def main() -> int:
    options = parse_arguments()
    seeds = range(options.seed, options.seed + options.count)
    if options.print:
        programs = (with_command(make_program(s, options), Path(f"{s}.mlir")) for s in seeds)
        print("// -----\n".join(programs), end="")
        return 0
    pool = ThreadPoolExecutor(options.jobs)
    try:
        if options.necessity:
            report_necessity(seeds, pool)
            return 0
        failures = find_failures(seeds, pool, options)
    finally:
        # An interrupted run must not wait for the checks that have not started.
        pool.shutdown(cancel_futures=True)
    print(f"{len(seeds) - len(failures)} of {len(seeds)} programs pass", flush=True)
    for seed in list(failures)[: options.shrink]:
        make = get_maker(options)
        program, failure = shrink(draw(seed, make), make, failures[seed], options.device)
        path = options.output_dir / f"{seed}-shrunk.mlir"
        save(program, path)
        print(f"seed {seed} shrinks to {path}\n  {failure}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
