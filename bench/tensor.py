"""Products and attention on tensor cores beside Triton, at the same tile, without a GPU.

Both are compiled for sm_80 at the cases' `bench` shapes, and assembled by the same ptxas. Bank
conflicts are counted by `heddle check` in the same configuration, at the cases' small shapes.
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

CHIP = "sm_80"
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
    "tiles/flash_attention": {"tile": [128, 64], "warps": 4, "stages": 3},
    "tiles/matmul": {"tile": [128, 128, 32], "warps": 4, "stages": 3},
    "tiles/scheduled_matmul": {"tile": [128, 128, 32], "warps": 4, "stages": 3},
}


def _describe_peer(case: Case, config: dict[str, Any]) -> dict[str, Any] | None:
    inputs = full_inputs(case)
    first, second = shape_of(inputs[0]), shape_of(inputs[1])
    element = {"f16": "fp16"}.get(name := inputs[0].rpartition("x")[2], name)
    spec = dict(zip(["high", "wide", "deep"], config["tile"], strict=False))
    spec |= {"warps": config["warps"], "stages": config["stages"]}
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


def _assemble(ptx: Path) -> tuple[float, int]:
    """The instructions for each MMA in the main loop, and the bytes spilled."""
    cubin = ptx.with_suffix(".cubin")
    log = tools.run("ptxas", "--verbose", f"--gpu-name={CHIP}", ptx, "-o", cubin).stderr
    kernels = sass.parse(tools.run("nvdisasm", "--print-code", cubin).stdout).values()
    main = max(kernels, key=lambda code: sum(map(sass.matrices, code)))
    spills = sum(map(int, re.findall(r"(\d+) bytes spill stores", log)))
    # Loads count as a little work, so that the path cannot skip the fetch of the next tiles.
    path = sass.main_path(main, lambda one: sass.matrices(one) + sass.loads(one) / 2**16)
    return path.instructions / int(path.elements), spills


def _count_conflicts(case: Case, config: str, folder: Path) -> int:
    source = folder / "configured.mlir"
    if config:
        text = tools.heddle("map", case.path, *case.input_flags, "--stop-after=configure").stdout
        source.write_text(re.sub(r"#heddle\.config<[^>]*>", config, text))
    report = tools.heddle("check", source if config else case.path, *case.input_flags, "--json")
    return sum(kernel["bank_conflicts"] for kernel in json.loads(report.stdout)["kernels"])


def _compare(case: Case, folder: Path, runs: int) -> Iterator[Figure]:
    flags = [str(case.path), *tools.input_flags(*full_inputs(case)), f"--target={CHIP}"]
    ours, theirs = (folder / f"{case.name.replace('/', '-')}{end}.ptx" for end in ("", "-triton"))
    (cost,) = measure([tools.HEDDLE, "compile", *flags, "-o", ours], runs=runs)
    most = 2 if "attention" in case.name else 1
    yield Figure(f"{case}: seconds to PTX", cost.seconds, "whole process", most=most)
    each, spills = _assemble(ours)
    yield Figure(f"{case}: bytes spilled", spills, "by ptxas", most=0)

    written, config = "", BY_HAND.get(case.name)
    if not config:
        text = tools.heddle("map", *flags, "--stop-after=configure").stdout
        (written,) = re.findall(r"#heddle\.config<[^>]*>", text)
        config = {
            key: json.loads(value) for key, value in re.findall(r"(\w+) = (\[.*]|\d+)", written)
        }
    yield Figure(f"{case}: bank conflicts", _count_conflicts(case, written, folder), "all", most=0)

    spec = _describe_peer(case, config)
    if spec:
        theirs.write_text(tools.run(sys.executable, TRITON, json.dumps(spec)).stdout)
        peer = _assemble(theirs)[0]
        detail = f"{each:.2f} / {peer:.2f} at {config['tile']}"
        yield Figure(f"{case}: instructions for each MMA / Triton's", each / peer, detail, most=1.2)
    else:
        print(f"  {case}: instructions for each MMA: {each:.2f}, with no peer")


def run(folder: Path, runs: int) -> Iterator[Figure]:
    for case in load_cases("tensor", "tiles"):
        if case.name != "tiles/centred_rows":
            yield from _compare(case, folder, runs)
