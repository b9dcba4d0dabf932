"""Products and attention on tensor cores beside Triton, at the same tile, without a GPU.

Both are compiled for sm_80 and sm_90a at the cases' `bench` shapes, and assembled by the same
ptxas. Bank conflicts are counted by `heddle check` in the same configuration, at the cases' small
shapes.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench import sass
from bench.measure import Figure, measure
from bench.suite import full_inputs, shape_of
from scripts import tools
from scripts.cases import Case, load_cases

CHIPS = {"sm_80": 80, "sm_90a": 90}
TRITON = Path(__file__).with_name("programs") / "triton_kernels.py"
# Whether each operand of a product is dense along the sum.
PRODUCTS = {
    "tensor/batch_matmul": (False, False),
    "tensor/linear_gelu": (True, True),
    "tensor/matmul": (True, False),
    "tensor/matmul_i8": (True, True),
    "tensor/skinny_matmul": (True, True),
    "tiles/matmul": (True, False),
    "tiles/scheduled_matmul": (True, False),
}
# What Heddle makes of the tiles that these write by hand.
BY_HAND = {
    "tiles/flash_attention": [128, 64],
    "tiles/matmul": [128, 128, 32],
    "tiles/scheduled_matmul": [128, 128, 32],
}
BLOCKS_BY_HAND = {"sm_80": {"warps": 4, "stages": 3}, "sm_90a": {"warps": 8, "stages": 4}}


def _describe_peer(case: Case, config: dict[str, Any], chip: str) -> dict[str, Any] | None:
    inputs = full_inputs(case)
    first, second = shape_of(inputs[0]), shape_of(inputs[1])
    element = {"f16": "fp16"}.get(name := inputs[0].rpartition("x")[2], name)
    spec = dict(zip(["high", "wide", "deep"], config["tile"], strict=False))
    spec |= {"warps": config["warps"], "stages": config["stages"], "chip": CHIPS[chip]}
    spec["is_bulk"] = chip == "sm_90a"
    if "attention" in case.name:
        spec |= {"length": first[1], "head": first[2], "is_causal": "causal" in case.name}
        return spec | {"name": "attention", "types": [element] * 4}
    if case.name not in PRODUCTS:
        return None
    a_is_deep, b_is_deep = PRODUCTS[case.name]
    total = "i32" if element == "i8" else "fp32"
    spec |= {"m": first[-1 - a_is_deep], "k": first[-2 + a_is_deep], "n": second[-1 - b_is_deep]}
    spec |= {"a_is_deep": a_is_deep, "b_is_deep": b_is_deep, "total": total}
    return spec | {"name": "product", "types": [element, element, total]}


def _assemble(ptx: Path, chip: str) -> tuple[float, int, int]:
    """The instructions for each MMA in the main loop, the bytes spilled, and the C75 warnings."""
    cubin = ptx.with_suffix(".cubin")
    log = tools.run("ptxas", "--verbose", f"--gpu-name={chip}", ptx, "-o", cubin).stderr
    kernels = sass.parse(tools.run("nvdisasm", "--print-code", cubin).stdout).values()
    main = max(kernels, key=lambda code: sum(map(sass.matrices, code)))
    spills = sum(map(int, re.findall(r"(\d+) bytes spill stores", log)))
    # Loads count as a little work, so that the path cannot skip the fetch of the next tiles.
    path = sass.main_path(main, lambda one: sass.matrices(one) + sass.loads(one) / 2**16)
    return path.instructions / int(path.elements), spills, log.count("(C75")


def _count_conflicts(case: Case, config: str, folder: Path) -> int:
    source = folder / "configured.mlir"
    if config:
        text = tools.heddle("map", case.path, *case.input_flags, "--stop-after=configure").stdout
        source.write_text(re.sub(r"#heddle\.config<[^>]*>", config, text))
    report = tools.heddle("check", source if config else case.path, *case.input_flags, "--json")
    return sum(kernel["bank_conflicts"] for kernel in json.loads(report.stdout)["kernels"])


def _compare(case: Case, chip: str, folder: Path, runs: int) -> Iterator[Figure]:
    flags = [str(case.path), *tools.input_flags(*full_inputs(case)), f"--target={chip}"]
    ours, theirs, label = folder / "heddle.ptx", folder / "triton.ptx", f"{case}, {chip}"
    (cost,) = measure([tools.HEDDLE, "compile", *flags, "-o", ours], runs=runs)
    most = 1 if chip == "sm_80" and "attention" not in case.name else 2
    yield Figure(f"{label}: seconds to PTX", cost.seconds, "whole process", most=most)
    each, spills, warnings = _assemble(ours, chip)
    yield Figure(f"{label}: bytes spilled", spills, "by ptxas", most=0)

    written, config = "", {"tile": BY_HAND.get(case.name), **BLOCKS_BY_HAND[chip]}
    if case.name not in BY_HAND:
        text = tools.heddle("map", *flags, "--stop-after=configure").stdout
        (written,) = re.findall(r"#heddle\.config<[^>]*>", text)
        config = {
            key: json.loads(value) for key, value in re.findall(r"(\w+) = (\[.*]|\d+)", written)
        }
    if chip == "sm_80":
        conflicts = _count_conflicts(case, written, folder)
        yield Figure(f"{label}: bank conflicts", conflicts, "all", most=0)
    else:
        yield Figure(f"{label}: warnings of serialised wgmma", warnings, "by ptxas", most=0)

    spec = _describe_peer(case, config, chip)
    if spec:
        theirs.write_text(tools.run(sys.executable, TRITON, json.dumps(spec)).stdout)
        peer = _assemble(theirs, chip)[0]
        detail = f"{each:.2f} / {peer:.2f} at {config['tile']}"
        yield Figure(
            f"{label}: instructions for each MMA / Triton's", each / peer, detail, most=1.2
        )
    else:
        print(f"  {label}: instructions for each MMA: {each:.2f}, with no peer")


def run(folder: Path, runs: int) -> Iterator[Figure]:
    for chip in CHIPS:
        for case in load_cases("tensor", "tiles"):
            # Sixteen rows are too few for wgmma.
            if "centred" not in case.name and (chip == "sm_80" or "skinny" not in case.name):
                yield from _compare(case, chip, folder, runs)
