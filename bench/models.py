"""Whole models beside IREE, without a GPU: what each compiler makes of them, and in what time."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from bench import graphs
from bench.drivers import PROGRAMS, build_idle_driver
from bench.kit.models import MODELS, read_model
from bench.measure import Figure, measure
from bench.suite import CASES
from scripts import tools
from scripts.tools import HEDDLE, Argument

IREE = Path(sys.executable).with_name("iree-compile")
# Counted once, on the CPU, since the benchmarks do not install PyTorch.
INDUCTOR_KERNELS = {"minilm": 63, "resnet18": 39, "distilgpt2": 58, "gpt2": 111}
INDUCTOR_KERNELS |= {"smollm2": 575, "vit": 143, "whisper": 167}


def _compile(source: Path, *flags: Argument) -> list[Argument]:
    """To an object, since IREE too compiles the host's side."""
    output = source.with_suffix(".o")
    return [HEDDLE, "compile", source, *flags, "--emit=object", "--symbol=model", "-o", output]


def _list_arguments(source: str) -> list[tuple[str, str]]:
    """The type of each, and its attributes."""
    signature = source.partition("func.func @main(")[2].partition(") ->")[0]
    return re.findall(r"%\w+: tensor<([^>]*)>( {[^}]*})?", signature)


def _adapt_for_iree(text: str) -> str:
    """IREE takes no buffers, so it gets its own op for the one cumulative sum that has them."""
    loop = re.compile(
        r"%\w+ = bufferization.to_buffer (%\w+) : (\S+) to .*\n *(%\w+) = (.*: (\S+))\n.*\n"
        r" *(%\w+) = bufferization.to_tensor .*\n(?s:.*?)\n    }\n"
    )
    scan = r"""\3 = \4
    %sums = tensor.empty() : \2
    \6, %last = iree_linalg_ext.scan dimension(1) inclusive(true)
        ins(\1 : \2) outs(%sums, \3 : \2, \5) {
    ^bb0(%before: i64, %term: i64):
      %sum = arith.addi %before, %term : i64
      iree_linalg_ext.yield %sum : i64
    } -> \2, \5
"""
    return loop.sub(scan, re.sub(r" {heddle\.name[^}]*}", "", text))


def _count_launches(source: Path, flags: list[str]) -> tuple[int, int]:
    """Those that start a kernel's work, and those that only add up a split sum."""
    text = tools.heddle("map", source, *flags, "--stop-after=configure").stdout
    calls = re.findall(r"call @(\w+)", text)
    split = set(re.findall(r"private @(\w+).* splits = (?!1\b)", text))
    return len(calls), sum(call in split for call in calls)


def _time_warm_call(code: Path, is_input: list[bool], runs: int) -> float:
    """In microseconds. Nothing follows the addresses, which are all far apart."""
    folder = code.parent
    addresses = [
        f"(void *)(((uintptr_t){n + 1} << 48) + {'turn * 256' if moves else 0})"
        for n, moves in enumerate(is_input)
    ]
    (folder / "call.h").write_text(
        f'#include "{code.with_suffix(".h").name}"\n#define RESULT model_result0\n'
        f"#define CALL() model({', '.join(addresses)}, &result, NULL)\n"
    )
    sources: list[tools.Argument] = [
        "-xc",
        PROGRAMS / "warm_call.c",
        "-xnone",
        code,
        tools.RUNTIME_LIBRARY,
    ]
    includes: list[tools.Argument] = ["-I", folder, "-I", tools.RUNTIME_INCLUDE]
    tools.run("g++", "-O2", *includes, *sources, "-pthread", "-ldl", "-o", folder / "warm")
    env = build_idle_driver(folder)
    times = sorted(float(tools.run(folder / "warm", env=env).stdout) for _ in range(runs))
    return times[runs // 2]


def _compare(name: str, folder: Path, runs: int) -> Iterator[Figure]:
    source, plain, report = (folder / f"{name}{end}" for end in (".mlir", "-iree.mlir", ".json"))
    text = read_model(name)
    source.write_text(text)
    plain.write_text(_adapt_for_iree(text))
    arguments = _list_arguments(text)
    flags = tools.input_flags(*(type for type, _ in arguments))
    peer: list[Argument] = [
        IREE,
        plain,
        "--iree-hal-target-device=cuda",
        "--iree-cuda-target=sm_80",
    ]
    peer += ["--iree-scheduling-dump-statistics-format=json", "-o", folder / "iree.vmfb"]
    peer += [f"--iree-scheduling-dump-statistics-file={report}"]
    ours, theirs = measure(_compile(source, *flags), peer, runs=runs)
    totals = json.loads(report.read_text())["stream-aggregate"]

    def ratio(what: str, a: float, b: float, most: float, remark: str = "") -> Figure:
        return Figure(f"{name}: {what} / IREE's", a / b, f"{a:.4g} / {b:.4g}{remark}", most=most)

    code = source.with_suffix(".o")
    kernels = code.read_bytes().count(b".entry ")
    yield ratio("distinct kernels", kernels, totals["executable"]["executable-count"], 1.5)
    launches, seconds = _count_launches(source, flags)
    dispatches = totals["execution"]["dispatch-count"]
    yield ratio("launches", launches, dispatches, 1, f"; {seconds} more for split sums")
    fewest = min(dispatches, INDUCTOR_KERNELS[name])
    detail = f"{launches} / {fewest}"
    yield Figure(
        f"{name}: launches / the fewer of those and Inductor's", launches / fewest, detail, most=1
    )
    yield ratio("CPU seconds", ours.cpu_seconds, theirs.cpu_seconds, 0.5)
    llvm = tools.heddle("compile", source, *flags, "--device=cpu", "--emit=llvm").stdout
    (workspace,) = re.findall(r"call ptr @heddleBegin\(.*, i64 (\d+)\)", llvm)
    transient = totals["execution"]["transient-memory-size"]
    yield ratio("MiB of workspace", int(workspace) / 2**20, transient / 2**20, 1)
    warm = _time_warm_call(code, [not attributes for _, attributes in arguments], runs)
    yield Figure(f"{name}: microseconds of a warm call", warm, "idle driver", most=20)


def run(folder: Path, runs: int) -> Iterator[Figure]:
    for name in MODELS:
        yield from _compare(name, folder, runs)

    few, many, one = (folder / f"{name}.mlir" for name in ("few", "many", "one"))
    few.write_text(graphs.layers(12))
    many.write_text(graphs.layers(120))
    small, large = measure(_compile(few), _compile(many), runs=runs)
    detail = f"{large.cpu_seconds:.2f} s / {small.cpu_seconds:.2f} s"
    yield Figure("120 layers / 12", large.cpu_seconds / small.cpu_seconds, detail, most=3)

    one.write_text(CASES["transpose"].path.read_text())
    tools.run(*_compile(one, *tools.input_flags("256x256xf32", "256x256xf32")))
    warm = _time_warm_call(one.with_suffix(".o"), [True, True], runs)
    yield Figure("one kernel: microseconds of a warm call", warm, "idle driver", most=2)
