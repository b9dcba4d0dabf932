"""Heddle's automatic schedules beside upstream's best simple ones and tuned CUDA, without a GPU.

All three go from source to PTX for sm_90 at the full shapes, and then through the same ptxas.
Registers are the most that a kernel of the program takes; spills and local memory are bytes over
all its kernels. The widest load and the instructions per element (see `bench.sass`) are those of
the main kernel: the one that moves the most bytes, or in CUDA the one named after the program.
Sector efficiency and bank conflicts are counted by `heddle check` at the reduced shapes, where it
also verifies the results. It cannot run CUDA.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench import sass, upstream
from bench.measure import Figure, measure
from bench.suite import CASES, OVERLAPPING, cuda_source, full_inputs, reduced_inputs
from scripts import tools
from scripts.cases import Case
from scripts.tools import HEDDLE, Argument, input_flags

CHIP = "sm_90"
HEADINGS = [
    *("program", "version", "sectors", "conflicts", "registers", "spills", "local", "load bits"),
    *("main path", "per element", "/ CUDA", "to PTX"),
]
WIDTHS = [10, 8, 7, 9, 9, 6, 5, 9, 18, 11, 6, 7]

# What stands for an element: the one thing that no schedule can do more or less of.
MEASURES = {
    **dict.fromkeys(["bias_relu", "rms_norm", "saxpy", "softmax"], sass.stores),
    **dict.fromkeys(["layer_norm", "scan", "stencil", "transpose"], sass.stores),
    **dict.fromkeys(["argmax", "column_sum", "histogram", "row_sum"], sass.loads),
    **dict.fromkeys(["dot", "matmul", "matvec"], sass.products),
}


@dataclass(frozen=True)
class Counts:
    sector_efficiency: float
    bank_conflicts: int
    main_kernel: str


@dataclass(frozen=True)
class Version:
    counts: Counts | None
    registers: int
    spill_bytes: int
    local_bytes: int
    load_bits: int
    path: sass.MainPath
    seconds: float


@dataclass(frozen=True)
class Comparison:
    name: str
    ours: Version
    counts: Counts
    stock: Version | None
    cuda: Version
    # Whether our main kernel has the same block size and workgroup memory at both shapes.
    keeps_strategy: bool


def _count(program: Path, case: Case, *flags: Argument) -> Counts:
    inputs = input_flags(*reduced_inputs(case))
    report = tools.heddle("check", program, *inputs, f"--target={CHIP}", "--json", *flags).stdout
    kernels = json.loads(report)["kernels"]
    if not kernels:
        raise tools.ToolError(f"{program} launches no kernel")
    moved = sum(kernel["sectors_moved"] for kernel in kernels)
    needed = sum(kernel["sectors_moved"] * (kernel["sector_efficiency"] or 0) for kernel in kernels)
    if case.path.stem in OVERLAPPING:
        moved = sum(kernel["block_sectors"] for kernel in kernels)
        needed = sum(kernel["block_bytes"] for kernel in kernels) / 32
    conflicts = sum(kernel["bank_conflicts"] for kernel in kernels)
    return Counts(needed / moved, conflicts, max(kernels, key=lambda k: k["bytes_needed"])["name"])


def _assemble(name: str, ptx: Path, counts: Counts | None, seconds: float) -> Version:
    cubin = ptx.with_suffix(".cubin")
    log = tools.run("ptxas", "--verbose", f"--gpu-name={CHIP}", ptx, "-o", cubin).stderr
    listing = tools.run("nvdisasm", "--print-code", cubin).stdout
    ptx.with_suffix(".sass").write_text(listing)
    kernels = sass.parse(listing)
    main = counts.main_kernel if counts else name
    code = kernels[main] if len(kernels) > 1 else next(iter(kernels.values()))

    def reported(what: str) -> list[int]:
        return [int(number) for number in re.findall(rf"(\d+) {what}", log)]

    return Version(
        counts,
        max(reported("registers")),
        sum(reported("bytes spill stores")),
        sum(reported("bytes stack frame")),
        sass.widest_load_bits(code),
        sass.main_path(code, MEASURES[name]),
        seconds,
    )


def _compile(case: Case, inputs: Sequence[str]) -> list[Argument]:
    return [HEDDLE, "compile", case.path, *input_flags(*inputs), f"--target={CHIP}"]


def _strategy(ptx: str, kernel: str) -> list[str]:
    """The kernel's block size, and the sizes of its workgroup buffers."""
    text = ptx.partition(f".entry {kernel}(")[2].partition(".entry")[0]
    found = re.findall(r"\.(?:max|req)ntid ([\d, ]+)|\.shared \.align .*(\[\d*\])", text)
    return [block or buffer for block, buffer in found]


def _measure_upstream(name: str, folder: Path, runs: int) -> Version:
    case, stem = CASES[name], folder / f"{name}-upstream"
    mapped, lowered = stem.with_suffix(".reduced.mlir"), stem.with_suffix(".lowered.mlir")
    tools.run(*upstream.map_command(case, reduced_inputs(case), stem), "-o", mapped)
    counts = _count(mapped, case, "--reference", case.path)
    command = upstream.map_command(case, full_inputs(case), stem)
    (cost,) = measure([*command, *upstream.lowering_passes(CHIP), "-o", lowered], runs=runs)
    stem.with_suffix(".ptx").write_text(upstream.extract_ptx(lowered.read_text()))
    return _assemble(name, stem.with_suffix(".ptx"), counts, cost.seconds)


def compare(name: str, folder: Path, runs: int) -> Comparison:
    case, inputs = CASES[name], full_inputs(CASES[name])
    ours, cuda = folder / f"{name}-heddle.ptx", folder / f"{name}-cuda.ptx"
    counts = _count(case.path, case)
    our_cost, cuda_cost = measure(
        [*_compile(case, inputs), "-o", ours],
        ["nvcc", "-O3", f"-arch={CHIP}", "-ptx", *cuda_source(case, inputs), "-o", cuda],
        runs=runs,
    )
    reduced = tools.run(*_compile(case, reduced_inputs(case))).stdout
    return Comparison(
        name,
        _assemble(name, ours, counts, our_cost.seconds),
        counts,
        _measure_upstream(name, folder, runs) if name in upstream.SCHEDULES else None,
        _assemble(name, cuda, None, cuda_cost.seconds),
        _strategy(reduced, counts.main_kernel) == _strategy(ours.read_text(), counts.main_kernel),
    )


def _print_row(name: str, version: str, *cells: object) -> None:
    labels = [name.ljust(WIDTHS[0]), version.ljust(WIDTHS[1])]
    figures = [str(cell).rjust(width) for cell, width in zip(cells, WIDTHS[2:], strict=False)]
    print("", *labels, *figures, sep="  ", flush=True)


def _cells(version: Version, cuda: Version) -> list[object]:
    counts, path = version.counts, version.path
    bound = ">" if path.is_lower_bound else ""
    return [
        f"{counts.sector_efficiency:.1%}" if counts else "-",
        counts.bank_conflicts if counts else "-",
        version.registers,
        version.spill_bytes,
        version.local_bytes,
        version.load_bits,
        f"{'loop' if path.is_loop else 'kernel'} {path.instructions} / {path.elements:g}",
        f"{bound}{path.per_element:.2f}",
        f"{bound}{path.per_element / cuda.path.per_element:.2f}",
        f"{version.seconds:.2f} s",
    ]


def _figures(row: Comparison) -> Iterator[Figure]:
    name, ours, counts = row.name, row.ours, row.counts
    least = 85 if name == "stencil" else 95
    yield Figure("sector efficiency, %", 100 * counts.sector_efficiency, name, least=least)
    if name != "histogram":
        yield Figure("bank conflicts", counts.bank_conflicts, name, most=0)
    yield Figure("strategies changed by the reduced shape", not row.keeps_strategy, name, most=0)
    yield Figure("bytes of spills", ours.spill_bytes, name, most=0)
    yield Figure("bytes of local memory", ours.local_bytes, name, most=0)
    yield Figure("bits in the widest global load", ours.load_bits, name, least=128)
    ratio = ours.path.per_element / row.cuda.path.per_element
    detail = f"{name}, in one of several loops" if ours.path.is_lower_bound else name
    yield Figure("instructions per element, heddle / CUDA", ratio, detail, most=1.15)
    yield Figure("seconds to PTX", ours.seconds, name, most=2 if name == "matmul" else 0.5)


def summarize(figures: Iterable[Figure]) -> Iterator[Figure]:
    """For each target, every miss, or else the program that comes closest to one."""
    targets: dict[tuple[str, float, float], list[Figure]] = {}
    for figure in figures:
        targets.setdefault((figure.name, figure.least, figure.most), []).append(figure)
    for (_, least, _), group in sorted(targets.items()):
        worst: Callable[..., Figure] = min if least else max
        misses = [figure for figure in group if not figure.is_met]
        yield from misses or [worst(group, key=lambda figure: figure.value)]


def run(folder: Path, runs: int, names: Iterable[str] = CASES) -> Iterator[Figure]:
    _print_row(*HEADINGS)
    figures: list[Figure] = []
    for name in names:
        row = compare(name, folder, runs)
        _print_row(name, "heddle", *_cells(row.ours, row.cuda))
        _print_row("", "upstream", *(_cells(row.stock, row.cuda) if row.stock else ["none"]))
        _print_row("", "CUDA", *_cells(row.cuda, row.cuda))
        figures += _figures(row)
    yield from summarize(figures)
