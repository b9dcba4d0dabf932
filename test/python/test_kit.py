"""The GPU kit's script must notice every way in which a case can go wrong."""

import json
import re
import shutil
import sys

import numpy as np
import pytest

from bench.kit.build import Setup, write_kit
from bench.kit.device import MANIFEST, SYMBOL
from bench.kit.run import SANITIZER_TOOLS, TOGETHER
from scripts.cases import CASES_DIR, read_case
from scripts.tools import run

pytestmark = pytest.mark.links

# Integer buffers, a scalar argument, and a returned tensor.
INTEGERS, SCALAR, TENSOR = NAMES = [
    "effects/block_level_atomic",
    "loops/bounds_and_steps",
    "effects/tiled_linalg_matmul",
]


@pytest.fixture(scope="module")
def pristine_kit(tmp_path_factory):
    kit = tmp_path_factory.mktemp("pristine") / "kit"
    write_kit(kit, [read_case(CASES_DIR / f"{name}.mlir") for name in NAMES], Setup("cpu"))
    return kit


@pytest.fixture
def kit(pristine_kit, tmp_path):
    return shutil.copytree(pristine_kit, tmp_path / "moved kit")


def run_kit(kit, *flags, status):
    """The table's cells by row. `-E -S` hides NumPy and this repository from the script."""
    output = run(sys.executable, "-E", "-S", kit / "run.py", *flags, status=status).stdout
    assert re.match(r"device: \S", output)
    rows = (re.split(r"  +", line) for line in output.splitlines())
    return {label: cells for label, *cells in rows if cells and label != "case"}


def only_failure(name, verdict):
    return {**{other: ["ok"] for other in NAMES}, name: [verdict], TOGETHER: [verdict]}


def replace_case(kit, name, body):
    source = f"#include <stdlib.h>\n#include <unistd.h>\nint {SYMBOL}(void) {{ {body} }}"
    run("gcc", "-shared", "-fPIC", "-xc", "-", "-o", kit / name / "case.so", stdin=source)


def test_passes_after_moving(kit):
    assert run_kit(kit, status=0) == {row: ["ok"] for row in [*NAMES, TOGETHER]}


@pytest.mark.parametrize(
    ("name", "output", "dtype", "change"),
    [
        (INTEGERS, "arg1", np.int32, 1),
        (SCALAR, "arg0", np.float32, 0.001),
        (TENSOR, "result0", np.float32, np.nan),
    ],
)
def test_corrupt_expectation_fails(kit, name, output, dtype, change):
    file = kit / name / f"expected-{output}.bin"
    values = np.fromfile(file, dtype)
    values[-1] += change
    values.tofile(file)
    assert run_kit(kit, status=1) == only_failure(name, "wrong")


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ("return 0;", "wrong"),
        ("return 1;", "error"),
        ("abort();", "crashed"),
        ("for (;;) pause();", "hung"),
    ],
)
def test_survives_a_bad_case(kit, body, verdict):
    replace_case(kit, INTEGERS, body)
    assert run_kit(kit, "--case-seconds=3", status=1) == only_failure(INTEGERS, verdict)


def test_cases_left_at_the_deadline_fail(kit):
    replace_case(kit, INTEGERS, "for (;;) pause();")
    table = run_kit(kit, "--seconds=5", "--case-seconds=500", status=1)
    assert table == {row: ["no time"] for row in [*NAMES, TOGETHER]}


def test_sanitizer_goes_case_by_case_only_after_a_failure(kit, tmp_path):
    sanitizer, calls = tmp_path / "compute-sanitizer", tmp_path / "calls"
    sanitizer.write_text(
        f"""#!/bin/sh
        tool=$2 status=$4
        shift 4
        echo "$tool" >> '{calls}'
        "$@" || exit
        case "$tool $*" in racecheck*{SCALAR}*) exit "$status" ;; esac
        """
    )
    sanitizer.chmod(0o755)

    table = run_kit(kit, "--sanitizer", sanitizer, status=1)

    assert table[INTEGERS] == table[TENSOR] == ["ok"] * 4
    assert table[SCALAR] == ["ok", "ok", "flagged", "ok"]
    counts = [calls.read_text().split().count(tool) for tool in SANITIZER_TOOLS]
    assert counts == [1, 1 + len(NAMES), 1]


def test_missing_driver_is_explained(kit, without_driver):
    manifest = json.loads((kit / MANIFEST).read_text())
    (kit / MANIFEST).write_text(json.dumps({**manifest, "device": "cuda"}))
    result = run(sys.executable, kit / "run.py", env=without_driver, status=2)
    assert "no CUDA driver" in result.stderr
