"""Random nests pass `heddle check`, and would not if the mapper were wrong."""

import shlex
import sys
from dataclasses import replace

import pytest

from fuzz.generate import draw, generate
from fuzz.graphs.generate import OPS, TILE_OPS, build_tiles
from fuzz.graphs.generate import build as build_graph
from fuzz.graphs.graph import LIMITS
from fuzz.judge import judge
from fuzz.necessity import try_without_each_barrier
from fuzz.running import judge_on
from fuzz.schedule import SABOTAGE
from fuzz.shrink import shrink
from scripts import tools
from scripts.cases import load_cases

SEEDS = range(300)
CHUNK = 10
LEVELS = ["block", "warpgroup", "warp", "thread", "lane", "global"]
FEATURES = {
    *(f"{level} {what}" for level in LEVELS for what in ("loop", "mask")),
    *(f"{what} in {level}" for level in [*LEVELS, "host", "launch"] for what in ("update", "load")),
    *(f"buffer in {level}" for level in [*LEVELS, "host", "launch"]),
    *(f"trips depend on {level}" for level in ("block", "warp", "thread")),
    *(f"{style} schedule" for style in ("no", "upstream", "heddle", "map_forall")),
    *(f"{handle} handle" for handle in ("function", "launch", "loop")),
    *(f"warp size {size}" for size in (16, 32, 64)),
    *(
        f"scf.{op} around a loop in {place}"
        for op in ("for", "if", "while")
        for place in ("host", "launch", "kernel")
    ),
    # Loops.
    *("trips from argument", "trips from dim", "empty loop", "empty at run time"),
    *("negative lower bound", "dynamic lower bound", "step", "dynamic step"),
    *("axes out of order", "ten dimensions", "partial warp"),
    *("more iterations than workers", "fewer iterations than workers"),
    *("block in block", "warp in warpgroup", "lane in warp", "thread in warp", "thread in thread"),
    # Launches.
    *("several kernels", "launch of one thread", "launch of several threads", "async launch"),
    *("sibling block loops", "code for each thread"),
    *("grid_dims", "block_dims", "warp_dims", "linear_dims", "--no-specialize"),
    # Code between levels.
    *("atomic result", "contended atomic", "call", "division", "vector.load", "vector.transfer"),
    *("linalg.fill", "linalg.copy", "linalg.generic", "memref.copy"),
    *("barrier by hand", "asynchronous copy", "matrix op"),
    # Buffers, and exchanges through them.
    *("alloc", "alloca", "dealloc", "workgroup space", "default space", "transposed tile"),
    *("dynamic buffer", "over 48 KiB", "buffers that must share bytes"),
    *("same owner", "reverse", "rotate", "neighbour"),
    *("subview", "expand_shape", "collapse_shape", "reinterpret_cast", "select", "ping-pong"),
}


def fuzz(*arguments, status=0, **env):
    env["PYTHONPATH"] = f"{tools.ROOT}:{tools.ROOT / 'test'}"
    return tools.run(sys.executable, "-m", "fuzz", *arguments, status=status, env=env).stdout


@pytest.mark.parametrize("first", SEEDS[::CHUNK])
def test_random_programs_pass(first, tmp_path):
    output = fuzz(
        "--seed", first, "--count", CHUNK, "--jobs=1", "--shrink=0", "--output-dir", tmp_path
    )
    assert output == f"{CHUNK} of {CHUNK} programs pass\n"


def test_every_feature_occurs():
    assert FEATURES - {feature for seed in SEEDS for feature in generate(seed).features} == set()


def test_a_seed_fixes_the_program():
    first, second = (fuzz("--print", "--count=50", PYTHONHASHSEED=salt) for salt in "12")
    assert first == second
    assert len({generate(seed).text for seed in range(50)}) == 50
    assert generate(7).text in first


@pytest.mark.parametrize("safeguard", ["guards", "barriers"])
def test_a_missing_safeguard_is_found_and_shrunk(safeguard, tmp_path):
    # Short programs shrink sooner.
    programs = {seed: generate(seed, safeguard) for seed in SEEDS}
    short = (seed for seed in SEEDS if 50 < programs[seed].text.count("\n") < 100)
    failures = ((seed, judge(programs[seed].text, programs[seed].flags)) for seed in short)
    seed = next(seed for seed, failure in failures if failure and "race" in failure.kinds)

    arguments = ("--without", safeguard, "--seed", seed, "--count=1", "--output-dir", tmp_path)
    assert "0 of 1 programs pass" in fuzz(*arguments, status=1)
    header, text = (tmp_path / f"{seed}-shrunk.mlir").read_text().split("\n", 1)
    assert text.count("\n") < programs[seed].text.count("\n")
    command = shlex.split(header.removeprefix("// heddle "))
    assert "error: race" in tools.heddle(*command, status=1).stderr
    assert judge(text.replace(SABOTAGE[safeguard], ""), command[2:]) is None


@pytest.mark.parametrize("case", load_cases("sync"))
def test_every_barrier_is_needed(case):
    needed = try_without_each_barrier(case.path.read_text(), case.input_flags)
    assert all(needed)
    assert needed or case.numbers("barriers") == [0]


@pytest.mark.on_device
@pytest.mark.parametrize("first", range(0, 100, CHUNK))
@pytest.mark.parametrize("kind", [[], ["--graphs"], ["--tiles"]], ids=["nests", "graphs", "tiles"])
def test_random_programs_run_on_the_device(kind, first, device, tmp_path):
    if device == "cpu" and not kind:
        pytest.skip("these are checked above")
    flags = ["--seed", first, "--count", CHUNK, "--jobs=1", "--shrink=0", f"--device={device}"]
    assert fuzz(*kind, *flags, "--output-dir", tmp_path) == f"{CHUNK} of {CHUNK} programs pass\n"


def test_every_kind_of_graph_occurs():
    features = {
        name for seed in range(100) for name in build_graph(draw(seed, build_graph)).features
    }
    assert {op.__name__ for op in OPS} | LIMITS.keys() | {"dynamic", "in place"} <= features


def test_every_kind_of_tile_op_occurs():
    programs = [build_tiles(draw(seed, build_tiles)) for seed in range(100)]
    assert {op.__name__ for op in TILE_OPS} <= {name for one in programs for name in one.features}


def test_a_wrong_graph_is_found_and_shrunk():
    def make(root):
        program = build_graph(root)
        return replace(program, text=program.text.replace("arith.addf", "arith.subf"))

    roots = (draw(seed, make) for seed in SEEDS)
    root = next(r for r in roots if len(r.lists["ops"]) == 4 and judge_on(make(r), "cpu"))
    before = make(root)
    program, failure = shrink(root, make, judge_on(before, "cpu"), "cpu")
    assert failure.kinds == {"mismatch"} and len(program.text) < len(before.text)
